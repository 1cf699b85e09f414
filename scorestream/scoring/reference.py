"""The counts that a version keeps of its sample, and how much of them outlives an edit."""

import hashlib
import operator
from collections.abc import Callable, Iterator
from functools import reduce
from os import PathLike
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.additive import Source
from scorestream.pmml.models.regression import Regression
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.scoring import frames
from scorestream.scoring.config import Reference, RuleCount
from scorestream.scoring.inputs.arrow import Batch, find_columns
from scorestream.scoring.model import Model
from scorestream.scoring.policy.scope import OWN_CARD
from scorestream.scoring.reasons.cut_off_baselines import steady
from scorestream.scoring.results import Scores
from scorestream.scoring.tally import Tally
from scorestream.tables import TableOptions, read_table

_FRAME_ROWS = 16_384


class SampleRows(NamedTuple):
    """A run of the sample's rows, with a column for each input of the version."""

    batch: Batch
    faults: dict[int, InvalidApplication]
    """The rows that could not be read."""

    def marked(self, scores: Scores) -> Scores:
        """Return the scores with the rows that could not be read as errors."""
        scores.errors |= self.faults
        scores.clear(list(self.faults))
        return scores


class SampleTable:
    """A sample in a file or a frame, read afresh for each pass."""

    def __init__(self, model: Model, source: frames.SampleSource, reading: TableOptions) -> None:
        names = [item.name for item in model.inputs]
        self._runs: Callable[[], Iterator[SampleRows]]
        if isinstance(source, str | PathLike):
            file = read_table(source, expected=names, **reading)
            inputs = [item for item in model.inputs if file.find(item.name)]
            present = [item.name for item in inputs]
            numeric = [item.name for item in inputs if item.numeric]
            self._runs = lambda: (
                SampleRows(rows.data, rows.faults)
                for rows in file.rows(present, numeric, inputs=inputs, skip_captions=True)
            )
        else:
            frame = frames.to_arrow(source, model.names)
            present = list(find_columns(model.names, frame.column_names, ()))
            starts = range(0, frame.num_rows, _FRAME_ROWS)
            self._runs = lambda: (SampleRows(frame.slice(at, _FRAME_ROWS), {}) for at in starts)
        self.absent = [i.name for i in model.inputs if i.used and i.name not in present]
        """The inputs that the version uses and that have no column. They are read as missing."""

    def __iter__(self) -> Iterator[SampleRows]:
        for rows in self._runs():
            batch = rows.batch
            for name in self.absent:
                batch = batch.append_column(name, pa.nulls(batch.num_rows))
            yield rows._replace(batch=batch)


def count_card(model: Model, sample: SampleTable) -> Tally:
    """Return the tally of the version's own card, laid out as the version's tallies are."""
    card = model.card
    tallies = (card.tally(rows.marked(card.score_batch(rows.batch))) for rows in sample)
    tally = _total(tallies)
    return tally if model.plain else _without_decisions(tally, model)


def count_decisions(model: Model, sample: SampleTable, reference: Reference) -> Reference:
    """Return the reference with the counts of the whole decision, and of each rule.

    A sample need not have the inputs of the other cards. Outcomes are then not counted.
    """
    policy = model.as_policy
    rules = policy.formulas.rules
    read = {model.names.meaning(field.name) or "": None for field in policy.formulas.fields}
    lacking = tuple(name for name in read if name in sample.absent)
    confirmed = tuple(name for name in read if name not in lacking)
    fired = np.zeros(len(rules), int)
    unknown = np.zeros(len(rules), int)
    tallies = []
    first_error = None
    for rows in sample:
        evidence = policy.read_batch(rows.batch)
        own = rows.marked(evidence.scores[OWN_CARD])
        scored = ~np.isnan(own.score)
        scored[list(evidence.features.errors)] = False
        fired += (evidence.lines[: len(rules), scored] == 1).sum(axis=1)
        unknown += np.isnan(evidence.lines[: len(rules), scored]).sum(axis=1)
        scores = own if model.plain else policy.decide(evidence)
        first_error = first_error or next(iter(scores.errors.values()), None)
        tallies.append(replace(model.tally(scores), cards={}))
    counts = tuple(
        RuleCount(rule.code, rule.condition, int(fired[at]), int(unknown[at]))
        for at, rule in enumerate(rules)
    )
    reference = replace(reference, rules=counts, lacking=lacking, confirmed=confirmed)
    if any(card.names.meaning(name) for card in model.cards.values() for name in sample.absent):
        return reference
    tally = _total(iter(tallies))
    if not tally.volume:
        raise ScorestreamError(f"no row of the sample can be decided: {first_error}")
    return replace(reference, tally=tally)


def still_valid(reference: Reference, model: Model) -> Reference:
    """Return what still holds of an exported reference, whose model.toml may have been edited."""
    tally = reference.tally
    if tally and reference.policy_digest != policy_digest(model):
        tally = _without_decisions(tally, model)
        lacking = tuple(name for name in reference.lacking if model.names.meaning(name))
        reference = replace(reference, tally=tally, rules=(), lacking=lacking)
    if (
        tally is None
        or _shape(tally) != _shape(model.empty_tally())
        or reference.model_digest != model_digest(model)
    ):
        raise ScorestreamError(
            "model.toml [reference] was counted under another model or scale; "
            "give a --sample, or remove the [reference] sections"
        )
    return reference


def model_digest(model: Model) -> str:
    """Return a digest of the bins, points and scale of the version's own card."""
    bins = [[(item.label, item.points) for item in each.bins] for each in model.characteristics]
    numbers = [_numbers(part.source) for part in model.card.engine.parts]
    return _digest(bins, numbers, model.config.scaling)


def policy_digest(model: Model) -> str:
    """Return a digest of all else on which the sample's outcomes and reasons depend."""
    config = model.config
    parts: list[object] = [config.baselines, config.policy, [c for c, _ in model.reason_table]]
    if not model.plain:
        cards = {name: card.definition.digest for name, card in model.cards.items()}
        parts += [config.values, config.offer, config.grades, cards]
    if config.fields.special_codes:
        parts.append(config.fields.special_codes)
    return _digest(*parts)


def _total(tallies: Iterator[Tally]) -> Tally:
    tally = reduce(operator.add, tallies)
    return replace(tally, score_sum=steady(tally.score_sum))


def _without_decisions(tally: Tally, model: Model) -> Tally:
    """Return a tally with zeros for outcomes, reasons, and inputs that the PMML does not have."""
    empty = model.empty_tally()
    own = len(model.card.engine.document.inputs)
    return replace(
        tally,
        outcomes=empty.outcomes,
        reasons=empty.reasons,
        missing=tally.missing[:own] + empty.missing[own:],
        invalid=tally.invalid[:own] + empty.invalid[own:],
    )


def _shape(tally: Tally) -> list[int]:
    counts = tally.outcomes, tally.scores, tally.missing, tally.invalid, tally.reasons
    return [len(line) for line in (*counts, *tally.characteristics)]


def _numbers(source: Source) -> list[float]:
    if isinstance(source, Regression):
        return [source.intercept, *(term.coefficient for term in source.terms)]
    return [source.initial] if isinstance(source, Scorecard) else source.values.tolist()


def _digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]
