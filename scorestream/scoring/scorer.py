"""A resolved version: features in, columns of decisions out."""

import math
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.step_functions import stretches
from scorestream.pmml.values import Column, Mask, Strings
from scorestream.scoring.config import Config, Reference
from scorestream.scoring.engine.compiled import CompiledModel, Evaluation
from scorestream.scoring.engine.drift_bins import Binning
from scorestream.scoring.engine.score_range import baseline_scores
from scorestream.scoring.inputs.records import Features
from scorestream.scoring.reasons.baselines import in_force
from scorestream.scoring.reasons.ranking import Ranker, Ranking, lead_with_rules, rank
from scorestream.scoring.reasons.wording import ReasonTable
from scorestream.scoring.results import DECLINE, Scores

_ARROW_TYPES = {"integer": pa.int64(), "boolean": pa.bool_()}


class Scorer:
    """Adds outcomes, grades, reasons and bins to what the engine computes."""

    def __init__(self, engine: CompiledModel, config: Config) -> None:
        self.engine, self.config = engine, config
        reference = config.reference or Reference()
        self.baselines = in_force(engine, config.baselines)
        if config.baselines and engine.forests:
            calibrate(engine, reference.branch_counts)
        groups = [[s for s in g if s.factors[0].name in self.baselines] for g in engine.groups]
        groups = [g for g, whole in zip(groups, engine.groups, strict=True) if g and g == whole]
        self.factors = [factor for group in groups for s in group for factor in s.factors]
        """Those that can be reasons."""
        rule_codes = list(dict.fromkeys(rule.code for rule in engine.rules))
        codes = [code for factor in self.factors for code in factor.codes]
        self.table = ReasonTable([*rule_codes, *codes], config)
        self.rankers = [Ranker(engine, group, self.baselines, self.table) for group in groups]
        self.width = max(config.policy.max_reasons, len(rule_codes)) if self.table.codes else 0
        self.binning = Binning(engine, reference.field_edges)
        self._worded = np.array([*(text is not None for _, text in self.table.entries), False])
        self._rules_repeat_codes = not set(rule_codes).isdisjoint(codes)

    @cached_property
    def declined_at_baselines(self) -> float | None:
        """The score of an applicant at every baseline, if that would be declined."""
        scores = baseline_scores(self.engine, self.baselines)
        return next((s for s in scores if self.engine.bands.outcome(s) == DECLINE), None)

    @cached_property
    def unworded(self) -> list[str]:
        """The codes that could be given as a reason, and have no wording."""
        citable = {rule.code for rule in self.engine.rules}
        for ranker in self.rankers:
            entries = ranker.entries
            if ranker.shortfalls is not None:
                entries = entries[ranker.ranked]
            citable |= {self.table.entries[entry][0] for entry in entries.tolist() if entry >= 0}
        return [
            c for c in self.table.codes if c in citable and not self._worded[self.table.index[c]]
        ]

    @cached_property
    def promises_reasons(self) -> bool:
        """Whether the version owes, and in principle has, a worded reason for every decline."""
        if self.engine.bands.decline is None or not self.config.policy.notices:
            return False
        return bool(self.rankers) and not self.unworded and self.declined_at_baselines is None

    def score(self, features: Features, outputs: bool = False) -> Scores:
        """Return the decisions. NumPy's warnings must be off."""
        engine, evaluation = self.engine, self.engine.evaluate(features)
        band = stretches(engine.bands.edges, evaluation.score)
        scores = Scores(
            evaluation.score.copy(),
            evaluation.raw.copy(),
            engine.scale.bad_probability(evaluation.raw).copy(),
            engine.bands.outcomes.take(band),
            engine.bands.grade_indexes.take(band),
            None,
            None,
            self.binning.bins(evaluation).T,
            features.states[: len(engine.inputs)].T,
            evaluation.errors,
        )
        if self.width:
            self._add_reasons(scores, evaluation)
        if outputs:
            scores.outputs = self._outputs(evaluation)
        if scores.errors:
            _clear(scores, list(scores.errors))
        return scores

    def offer_reason_codes(self, evaluation: Evaluation) -> None:
        """Let reasonCode Output fields be evaluated. As in the standard, the last is repeated."""
        strings = evaluation.scope.strings

        @cache
        def ranked(count: int) -> Column:
            entries = rank(self.rankers, evaluation, count)[0].T
            for place in range(1, count):
                np.copyto(entries[place], entries[place - 1], where=entries[place] < 0)
            codes = [*(strings.code(code) for code, _ in self.table.entries), math.nan]
            return np.array(codes).take(entries)

        def at_rank(place: int) -> Column:
            place = max(1, min(place, len(self.factors)))
            found: Column = ranked(max(place, self.config.policy.max_reasons))[place - 1]
            return found

        evaluation.scope.reason_codes = at_rank

    def _add_reasons(self, scores: Scores, evaluation: Evaluation) -> None:
        fired: dict[int, Mask] = {}
        for rule in self.engine.rules:
            holds = rule.test.evaluate(evaluation.scope, True) == 1
            scores.outcome[holds] = np.maximum(scores.outcome[holds], rule.outcome)
            entry = self.table.index[rule.code]
            fired[entry] = holds | fired.get(entry, False)
        ranking = rank(self.rankers, evaluation, self.config.policy.max_reasons)
        if fired:
            if self._rules_repeat_codes:
                self._drop_repeats(ranking, fired)
            ranking = lead_with_rules(ranking, fired, self.width)
        scores.reasons, scores.reason_points = ranking
        if self.promises_reasons:
            unexplained = (scores.outcome == DECLINE) & ~self._worded.take(ranking[0][:, 0])
            for row in np.flatnonzero(unexplained).tolist():
                problem = "the score is a decline, but nothing in the application cost points"
                error = InvalidApplication("unexplained_decline", None, problem)
                scores.errors.setdefault(row, error)

    def _drop_repeats(self, ranking: Ranking, fired: Mapping[int, Mask]) -> None:
        entries = ranking[0]
        for entry, holds in fired.items():
            same = (entries == entry) | (entries == self.table.if_missing[entry])
            entries[same & holds[:, None]] = -1

    def _outputs(self, evaluation: Evaluation) -> "dict[str, pa.Array[Any]]":
        self.offer_reason_codes(evaluation)
        scope, result = evaluation.scope, {}
        for name, field in self.engine.document.model.outputs.items():
            # An output that is undefined is null: asking for outputs never changes a decision.
            values = field.evaluate(scope, False).copy()
            values[list(evaluation.errors)] = np.nan
            result[name] = _to_arrow(values, field.type, scope.strings)
        # It refers back to the scope, which would keep the batch in memory until a collection.
        scope.reason_codes = None
        return result


def calibrate(engine: CompiledModel, branch_counts: list[list[int]]) -> None:
    """Tell the model's trees how the sample went through them."""
    try:
        for forest, counts in zip(engine.forests, branch_counts, strict=True):
            forest.calibrate(counts)
    except ValueError:
        raise ScorestreamError("the reasons of a tree model need a sample; give --sample") from None


def _clear(scores: Scores, rows: list[int]) -> None:
    for numbers in (scores.score, scores.raw_score, scores.bad_probability, scores.reason_points):
        if numbers is not None:
            numbers[rows] = np.nan
    for indexes in (scores.outcome, scores.grade, scores.reasons, scores.bins):
        if indexes is not None:
            indexes[rows] = -1


def _to_arrow(values: Column, data_type: str, strings: Strings) -> "pa.Array[Any]":
    if data_type == "string":
        coded = pa.array(values, mask=~np.isfinite(values)).dictionary_encode()
        texts = [strings.plain(code, data_type) for code in coded.dictionary.to_numpy().tolist()]
        return pa.DictionaryArray.from_arrays(coded.indices, pa.array(texts, pa.string()))
    largest = 2.0**63 if data_type == "integer" else np.inf
    numbers = pa.array(values, mask=~(np.abs(values) < largest))
    return numbers.cast(_ARROW_TYPES.get(data_type, pa.float64()), safe=False)
