"""One application through a table-driven scorecard, without NumPy's fixed costs.

Every table here is a copy of one that the batch path compiled. Whatever the tables do not
settle, errors included, is left to that path.
"""

from bisect import bisect_right
from collections.abc import Callable
from math import exp, isfinite

import numpy as np

from scorestream.pmml.expressions import Input
from scorestream.pmml.inputs import InputField
from scorestream.pmml.scope import Scope
from scorestream.pmml.scorecard import Scorecard
from scorestream.pmml.steps import Steps, probes
from scorestream.pmml.values import Strings
from scorestream.scoring.features import Record
from scorestream.scoring.reasons import DECIMALS, rounded
from scorestream.scoring.results import DECLINE, OUTCOMES, Reason, Result
from scorestream.scoring.row_steps import Cell, RowFunction, Step, write_function
from scorestream.scoring.scorer import Scorer

Meaning = tuple[float | None, str | None, str | None]
"""The bad probability, grade and outcome of a score."""

_PER_POINT = 10.0**DECIMALS
_REMEMBERED = 10_000


class RowScorer:
    """Scores one application. Use `compile_rows` to make one."""

    def __init__(self, scorer: Scorer, card: Scorecard) -> None:
        engine = scorer.engine
        self._scorer, self._card, self._strings = scorer, card, engine.document.names.strings
        self._ranker = scorer.rankers[0] if scorer.rankers else None
        self._sharing = bool(self._ranker and self._ranker.sharing)
        self._reasons: list[Reason] = [Reason("", None, None)]
        self._rule_outcomes = [0]
        steps = [*self._rule_steps(), *self._card_steps()]
        read = {step.field for step in steps}
        steps += [
            self._step(f, Steps([], [0], 0), lambda *_: (0.0, 0))
            for f in engine.document.inputs
            if f not in read
        ]
        self._parts = [(reason.code, reason.text, reason.points) for reason in self._reasons]
        bands = engine.bands
        self._edges = bands.edges.tolist()
        self._verdicts = [
            ((*bands.grades, None)[grade], (*OUTCOMES, None)[outcome])
            for grade, outcome in zip(
                bands.grade_indexes.tolist(), bands.outcomes.tolist(), strict=True
            )
        ]
        self._offset, self._factor = engine.scale.offset, engine.scale.factor
        self._count = scorer.config.policy.max_reasons if scorer.width else 0
        self._own = {field.name for field in engine.document.inputs}
        self._blank = dict.fromkeys(engine.lines)
        self._exact_or_foreign = set(engine.lines)
        self._meanings: dict[float, Meaning] = {}
        self._rule_ranks = len(self._rule_outcomes)
        self.score = write_function(card.initial, steps, self._decide, self._score_incomplete)
        """Returns an application's result, or None if the batch path must decide."""

    def _decide(self, total: float, found: list[int]) -> Result | None:
        if not (meaning := self._meanings.get(total) or self._meaning(total)):
            return None
        probability, grade, outcome = meaning
        reasons = None
        if count := self._count:
            found.sort()
            if self._sharing or (found and found[0] < self._rule_ranks):
                reasons, outcome = self._combine(found, outcome)
            elif count == 4 <= len(found):
                # The usual number, spelt out because a loop takes a tenth of the whole call.
                table = self._reasons
                reasons = [table[found[0]], table[found[1]], table[found[2]], table[found[3]]]
            else:
                reasons, table = [], self._reasons
                for rank in found[:count]:
                    reasons.append(table[rank])
            if not reasons and outcome == OUTCOMES[DECLINE]:
                return None
        return Result(total, total, probability, grade, outcome, reasons)

    def _meaning(self, total: float) -> Meaning | None:
        if not isfinite(total):
            return None
        probability = None
        if self._factor:
            probability = 1 / (1 + exp(min((total - self._offset) / self._factor, 709)))
        meaning = probability, *self._verdicts[bisect_right(self._edges, total)]
        # A card with whole points has few totals.
        if total.is_integer() and len(self._meanings) < _REMEMBERED:
            self._meanings[total] = meaning
        return meaning

    def _score_incomplete(self, features: Record) -> Result | None:
        if not self._exact_or_foreign.issuperset(features):
            names = self._scorer.engine.reader.names
            if aliases := names.aliases(features):
                features = names.renamed(features, aliases)
            elif len(self._exact_or_foreign) < _REMEMBERED:
                self._exact_or_foreign.update(features)
        if self._own.isdisjoint(features):
            return None
        return self.score({**self._blank, **features})

    def _combine(self, found: list[int], outcome: str | None) -> tuple[list[Reason], str | None]:
        """Put fired rules first, and sum the shortfalls of each code."""
        rules: dict[str, Reason] = {}
        totals: dict[str, float] = {}
        texts: dict[str, str | None] = {}
        for rank in found:
            code, text, points = self._parts[rank]
            if points is None:
                rules[code] = self._reasons[rank]
                worst = max(OUTCOMES.index(outcome or OUTCOMES[0]), self._rule_outcomes[rank])
                outcome = OUTCOMES[worst]
            elif code in totals:
                totals[code] += points
            else:
                totals[code], texts[code] = points, text
        costs = {code: round(total * _PER_POINT) for code, total in totals.items() if total > 0}
        reasons = list(rules.values())
        for code in sorted(costs, key=costs.__getitem__, reverse=True)[: self._count]:
            if costs[code] and code not in rules:
                reasons.append(Reason(code, texts[code], costs[code] / _PER_POINT))
        return reasons[: max(self._count, len(rules))], outcome

    def _step(self, field: InputField, steps: Steps, cell: Callable[[int, bool], Cell]) -> Step:
        return Step(field, self._strings, steps, cell)

    def _rule_steps(self) -> list[Step]:
        table, result = self._scorer.table, []
        for rule in self._scorer.engine.rules:
            points = probes(rule.test.values)
            holds = (
                rule.test.evaluate(Scope(len(points), Strings(), {rule.field: points}), True) == 1
            )
            steps = Steps.of(points, holds * len(self._reasons))
            self._reasons.append(Reason(*table.entries[table.index[rule.code]], None))
            self._rule_outcomes.append(rule.outcome)
            result.append(self._step(rule.field, steps, lambda rank, _: (0.0, rank)))
        return result

    def _card_steps(self) -> list[Step]:
        points, ranks = self._card.points.tolist(), self._add_reasons()

        def cell(attribute: int, missing: bool) -> Cell:
            return points[attribute], ranks[attribute] + missing if attribute in ranks else 0

        fallback = self._scorer.engine.document.inputs[0]
        return [
            self._step(c.operands[0].field if c.operands else fallback, steps, cell)  # type: ignore[attr-defined]
            for c, steps in zip(self._card.characteristics, self._card.steps, strict=True)
        ]

    def _add_reasons(self) -> dict[int, int]:
        """Number two reasons for each attribute: for a value, and for a missing one."""
        if self._ranker is None or self._ranker.shortfalls is None:
            return {}
        ranker, table, ranks = self._ranker, self._scorer.table, {}
        order = np.flatnonzero(ranker.entries >= 0) if self._sharing else ranker.ranked[:-1]
        costs = self._ranker.shortfalls if self._sharing else rounded(self._ranker.shortfalls)
        for attribute in order.tolist():
            ranks[attribute], entry = len(self._reasons), int(ranker.entries[attribute])
            for worded in (entry, table.if_missing[entry]):
                self._reasons.append(Reason(*table.entries[worded], float(costs[attribute])))
        return ranks


@np.errstate(all="ignore")
def compile_rows(scorer: Scorer) -> RowFunction:
    """Return a function that scores what it can of single applications, and else gives None."""
    engine, card = scorer.engine, scorer.engine.document.model
    codes = [rule.code for rule in engine.rules]
    if (
        isinstance(card, Scorecard)
        and engine.document.inputs
        and not (card.formulas or card.target or engine.scale.linear)
        and engine.scale.output == "points"
        and all(
            c.steps and all(isinstance(o, Input) for o in c.operands) for c in card.characteristics
        )
        and not any(ranker.sharing and ranker.worded_if_missing for ranker in scorer.rankers)
        and len(set(codes)) == len(codes)
    ):
        return RowScorer(scorer, card).score
    return lambda features: None
