"""A version that is more than one card: formulas, other cards and an offer make one decision."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.inputs import INVALID, MISSING
from scorestream.pmml.values import Column, Mask
from scorestream.scoring.card import Card
from scorestream.scoring.config import Config
from scorestream.scoring.description import Input
from scorestream.scoring.inputs.arrow import Batch, find_columns
from scorestream.scoring.inputs.records import Features, Record
from scorestream.scoring.policy.formulas import PolicyFormulas
from scorestream.scoring.policy.inputs import CombinedInputs, States, describe_field
from scorestream.scoring.policy.reasons import CombinedReasons, Ranked, Wordings
from scorestream.scoring.policy.scope import OWN_CARD
from scorestream.scoring.policy.verdicts import UNKNOWN, reach_verdict
from scorestream.scoring.reasons.wording import ReasonTable
from scorestream.scoring.results import (
    APPROVE,
    COUNTEROFFER,
    MISSING_INFORMATION,
    Result,
    Scores,
    to_results,
)
from scorestream.scoring.tally import Tally

# A batch is decided in chunks, so that the formulas' memory stays flat however long it is.
_CHUNK_ROWS = 8192
_CACHED_VERDICTS = 4096


class Evidence(NamedTuple):
    """All that a batch is decided on."""

    scores: dict[str, Scores]
    """By card, the version's own first."""
    thin: dict[str, Mask]
    features: Features
    """The fields that the formulas read."""
    lines: Column
    """The formulas' results."""


class _ResolvedVerdict(NamedTuple):
    """A verdict, with its causes looked up."""

    outcome: int
    causes: dict[str, Ranked]
    cards: tuple[int, ...]
    keeps_reasons: bool
    """Whether the reasons are just those of the version's own card."""


class LendingPolicy:
    """Scores as a `Card` does. It never changes, and threads may share it."""

    def __init__(
        self,
        card: Card,
        others: "Mapping[str, Card | LendingPolicy]",
        formulas: PolicyFormulas,
        config: Config,
    ) -> None:
        """`card` has none of the rules: `formulas` holds them all."""
        self.card = card
        self.others = others
        self.formulas = formulas
        self.grades = card.grades
        self._cards: dict[str, Card | LendingPolicy] = {OWN_CARD: card, **others}
        self._combined = CombinedInputs(
            card.inputs,
            *(other.inputs for other in others.values()),
            list(map(describe_field, formulas.fields)),
        )
        self.inputs: tuple[Input, ...] = self._combined.inputs
        self.names = self._combined.names
        self.rule_wordings = _rule_wordings(formulas, config)
        other_wordings = {name: wordings_of(other) for name, other in others.items()}
        self.reasons = CombinedReasons(wordings_of(card), self.rule_wordings, other_wordings)
        self.reason_table = self.reasons.entries
        self._most_reasons = config.policy.max_reasons
        self.owed_reasons: int = len(self.rule_wordings.codes) + sum(
            map(_owed_reasons, self._cards.values())
        )
        """The most reasons that one application can be owed whatever `max_reasons` says."""
        self.reason_width = max(self._most_reasons, card.reason_width, self.owed_reasons)
        self._plan_for = lru_cache(_CACHED_VERDICTS)(self._make_plan)

    def prepare(self) -> None:
        """Do now the slow work that the first application would otherwise wait for."""
        for card in self._cards.values():
            card.prepare()
        self.formulas.program.prepare()

    def score(self, features: Record) -> Result:
        """Score one application. Raises InvalidApplication if it cannot be scored."""
        result = self.results(self.score_records([features]))[0]
        if isinstance(result, InvalidApplication):
            raise InvalidApplication(*result.args)
        return result

    def score_records(
        self, records: Sequence[Record], keys: Collection[str] | None = None, outputs: bool = False
    ) -> Scores:
        """Score decoded JSON objects. `keys` is the union of their names, if it is at hand."""
        starts = range(0, len(records) or 1, _CHUNK_ROWS)
        chunks = (records[start : start + _CHUNK_ROWS] for start in starts)
        return Scores.concatenate([self.decide(self.read(c, keys, outputs)) for c in chunks])

    def score_batch(self, batch: Batch, outputs: bool = False) -> Scores:
        """Score Arrow columns of any type. Each field that the version uses must have one."""
        find_columns(self.names, batch.schema.names, self._combined.required)
        starts = range(0, batch.num_rows or 1, _CHUNK_ROWS)
        chunks = (batch.slice(start, _CHUNK_ROWS) for start in starts)
        return Scores.concatenate([self.decide(self.read_batch(c, outputs)) for c in chunks])

    def read(
        self, records: Sequence[Record], keys: Collection[str] | None = None, outputs: bool = False
    ) -> Evidence:
        """Run the cards and the formulas on decoded JSON objects."""
        scores = {}
        for name, card in self._cards.items():
            wants_outputs = outputs and name == OWN_CARD
            scores[name] = card.score_records(records, keys, wants_outputs)
            if any(error.code == "no_features" for error in scores[name].errors.values()):
                completed = [self.as_sent_to(card, record) for record in records]
                scores[name] = card.score_records(completed, None, wants_outputs)
        return self._evidence(scores, self.formulas.program.read_records(records, keys))

    def read_batch(self, batch: Batch, outputs: bool = False) -> Evidence:
        """Run the cards and the formulas on Arrow columns."""
        scores = {
            name: card.score_batch(batch, outputs and name == OWN_CARD)
            for name, card in self._cards.items()
        }
        return self._evidence(scores, self.formulas.program.read_batch(batch))

    def as_sent_to(self, card: "Card | LendingPolicy", record: Record) -> Record:
        """Return a record that a card will score, if it has any field of the version.

        An application that lacks all of one card's fields has thin data, and is no error.
        """
        first = card.inputs[0].name if card.inputs else None
        meant = set(map(self.names.meaning, record)) - {None}
        if first is None or not meant or first in map(card.names.meaning, record):
            return record
        return {**record, first: None}

    def decide(self, evidence: Evidence) -> Scores:
        """Return the decisions on a batch."""
        own, *others = evidence.scores.values()
        plans = list(map(self._plan_for, self._patterns(evidence)))
        scores = replace(
            own,
            outcome=np.array([plan.outcome for plan in plans], np.int8),
            states=self.states(evidence),
            errors=dict(evidence.features.errors),
            cards=dict(zip(self.others, others, strict=True)) or None,
        )
        scores.reasons, scores.reason_points = self._rank(plans, [own, *others])
        if self.formulas.offer:
            scores.offer = [None] * len(plans)
            rows = [
                row for row, plan in enumerate(plans) if plan.outcome in (APPROVE, COUNTEROFFER)
            ]
            offers = self.formulas.offers(evidence.lines, evidence.features, rows)
            for row, terms in zip(rows, offers, strict=True):
                scores.offer[row] = terms
        for part in (*reversed(others), own):
            scores.errors |= part.errors
        if scores.errors:
            scores.clear(list(scores.errors))
        return scores

    def states(self, evidence: Evidence) -> States:
        """Return whether each input of the version was valid, missing or invalid in each row."""
        cards = [scores.states for scores in evidence.scores.values() if scores.states is not None]
        return self._combined.states([*cards, evidence.features.states.T])

    def results(self, scores: Scores) -> list[Result | InvalidApplication]:
        """Return each row's result, or its error."""
        return to_results(scores, self.grades, self.reason_table)

    def tally(self, scores: Scores) -> Tally:
        """Count the decisions, and each card's results over its own frozen bins."""
        if scores.states is None or scores.reasons is None:
            raise ValueError("only scores that the model itself returned can be tallied")
        entries = scores.reasons[scores.reasons >= 0]
        return msgspec.structs.replace(
            self.card.tally(_for_card(self.card, scores)),
            missing=(scores.states == MISSING).sum(axis=0).tolist(),
            invalid=(scores.states == INVALID).sum(axis=0).tolist(),
            reasons=np.bincount(entries, minlength=len(self.reason_table)).tolist(),
            cards={
                name: self.others[name].tally(part) for name, part in (scores.cards or {}).items()
            },
        )

    def unsent(self, feature_names: Iterable[str]) -> list[str]:
        """Return the fields that the version uses and that none of these names means."""
        sent = set(map(self.names.meaning, feature_names))
        return [name for name in self._combined.required if name not in sent]

    def same_inputs(self, a: Record, b: Record) -> bool:
        """Whether two applications give the same value to each of the version's inputs."""
        readers = (*self._cards.values(), self.formulas.program.reader)
        return all(reader.same_inputs(a, b) for reader in readers)

    def _evidence(self, scores: dict[str, Scores], features: Features) -> Evidence:
        thin = {name: card_of(card).thin(scores[name]) for name, card in self._cards.items()}
        return Evidence(scores, thin, features, self.formulas.evaluate(features, scores, thin))

    def _patterns(self, evidence: Evidence) -> list[bytes]:
        """Return all that each row's verdict depends on, a byte for each fact."""
        count = self.formulas.condition_count
        facts = np.empty((count + len(self._cards) + 1, evidence.lines.shape[1]), np.int8)
        facts[:count] = np.fmin(evidence.lines[:count], UNKNOWN)
        facts[count:-1] = [scores.outcome for scores in evidence.scores.values()]
        facts[-1] = evidence.thin[OWN_CARD]
        patterns: list[bytes] = np.frombuffer(facts.tobytes("F"), f"V{len(facts)}").tolist()
        return patterns

    def _make_plan(self, pattern: bytes) -> _ResolvedVerdict:
        facts = np.frombuffer(pattern, np.int8).tolist()
        count = self.formulas.condition_count
        outcome, causes, cards = reach_verdict(
            self.formulas.rules,
            self.formulas.offer,
            conditions=facts[:count],
            outcomes=facts[count:-1],
            thin=bool(facts[-1]),
        )
        keeps_reasons = not causes and cards == (0,)
        return _ResolvedVerdict(outcome, self.reasons.of_causes(causes), cards, keeps_reasons)

    def _rank(
        self, plans: Sequence[_ResolvedVerdict], cards: Sequence[Scores]
    ) -> tuple[NDArray[np.int32], Column]:
        """Return each row's entries of the reason table, and their points."""
        entries = np.full((len(plans), self.reason_width), -1, np.int32)
        points = np.full(entries.shape, np.nan)
        own = cards[0]
        if own.reasons is not None:
            entries[:, : own.reasons.shape[1]] = own.reasons
            points[:, : own.reasons.shape[1]] = own.reason_points
        rows = [row for row, plan in enumerate(plans) if not plan.keeps_reasons]
        if not rows:
            return entries, points
        rankings = [self.reasons.rankings(card, scores, rows) for card, scores in enumerate(cards)]
        merged = [
            self.reasons.merge(
                plans[row].causes,
                [rankings[card](place) for card in plans[row].cards],
                self._most_reasons,
            )
            for place, row in enumerate(rows)
        ]
        entries[rows] = -1
        points[rows] = np.nan
        starts = (row * self.reason_width for row in rows)
        cells = [
            cell
            for start, reasons in zip(starts, merged, strict=True)
            for cell in range(start, start + len(reasons))
        ]
        entries.put(cells, [entry for reasons in merged for entry, _ in reasons])
        points.put(cells, [cost for reasons in merged for _, cost in reasons])
        return entries, points


def card_of(scorer: Card | LendingPolicy) -> Card:
    """Return a version's own card."""
    return scorer if isinstance(scorer, Card) else scorer.card


def wordings_of(scorer: Card | LendingPolicy) -> Wordings:
    """Return the wording of every reason that a version can give."""
    return scorer.scorer.table if isinstance(scorer, Card) else scorer.reasons


def _rule_wordings(formulas: PolicyFormulas, config: Config) -> ReasonTable:
    """Return the table of the policy's own codes. One that can be unknown has wording for that."""
    codes = [rule.code for rule in formulas.rules]
    doubtful = [rule.code for rule in formulas.rules if rule.refers_if_unknown]
    if formulas.offer and formulas.offer.code:
        codes.append(formulas.offer.code)
        doubtful.append(formulas.offer.code)
    return ReasonTable([*codes, MISSING_INFORMATION], config, dict.fromkeys(doubtful, ()))


def _owed_reasons(scorer: Card | LendingPolicy) -> int:
    if isinstance(scorer, LendingPolicy):
        return scorer.owed_reasons
    return len({rule.code for rule in scorer.config.policy.rules}) + 1


def _for_card(card: Card, scores: Scores) -> Scores:
    """Return the decisions with only the inputs that the card knows, and with no reasons."""
    assert scores.states is not None
    no_reasons = np.full((len(scores), card.reason_width), -1, np.int32)
    return replace(
        scores,
        states=scores.states[:, : len(card.inputs)],
        reasons=no_reasons if card.reason_width else None,
    )
