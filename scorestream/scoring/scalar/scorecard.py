"""One application through a scorecard, without NumPy's fixed costs.

Every table here is a copy of one that the batch path compiled. Whatever the tables do not
settle, errors included, is left to that path.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from math import isfinite, isnan

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.expressions import Input
from scorestream.pmml.inputs import InputField
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.models.scorecard import Characteristic, Scorecard
from scorestream.pmml.models.segmentation import Segmentation
from scorestream.pmml.step_functions import Steps, probes
from scorestream.pmml.values import Strings
from scorestream.scoring.inputs.records import Record
from scorestream.scoring.reasons.ranking import DECIMALS, rounded
from scorestream.scoring.results import DECLINE, OUTCOMES, Reason, Result
from scorestream.scoring.scalar.formulas import Computed
from scorestream.scoring.scalar.lookup import (
    Cell,
    Completer,
    RowFunction,
    Step,
    undecided,
    write_function,
)
from scorestream.scoring.scalar.segments import segmented
from scorestream.scoring.scorer import Scorer

Meaning = tuple[float | None, str | None, str | None]
"""The bad probability, grade and outcome of a score."""

_PER_POINT = 10.0**DECIMALS
_REMEMBERED = 10_000


class _FormulaRank(int):
    """The rank of a formula's cell, which alone knows what it cost."""

    cost: float


class RowScorer:
    """Scores one application. Use `compile_rows` to make one."""

    def __init__(self, scorer: Scorer, card: Scorecard, completer: Completer) -> None:
        engine = scorer.engine
        self._scorer, self._card, self._strings = scorer, card, engine.document.names.strings
        self._ranker = next((r for r in scorer.rankers if r.group[0].part.source is card), None)
        self._summing = bool(self._ranker and (self._ranker.sharing or card.formulas))
        """Whether the order of reasons is known only once an application's costs are."""
        self._if_missing: set[int] = set()
        self._reasons: list[Reason] = [Reason("", None, None)]
        self._rule_outcomes = [0]
        steps = [*self._rule_steps(), *self._card_steps()]
        read = {step.field for step in steps if isinstance(step, Step)}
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
        self._meanings: dict[float, Meaning] = {}
        self._rule_ranks = len(self._rule_outcomes)
        self.score = write_function(card.initial, steps, self._decide, completer)
        """Returns an application's result, or None if the batch path must decide."""

    def _decide(self, total: float, found: list[int]) -> Result | None:
        if not (meaning := self._meanings.get(total) or self._meaning(total)):
            return None
        probability, grade, outcome = meaning
        reasons = None
        if count := self._count:
            found.sort()
            if self._summing or (found and found[0] < self._rule_ranks):
                reasons, outcome = self._combine(found, outcome)
            elif count == 4 <= len(found):
                # The usual number, spelt out because a loop takes a tenth of the whole call.
                table = self._reasons
                reasons = [table[found[0]], table[found[1]], table[found[2]], table[found[3]]]
            else:
                reasons, table = [], self._reasons
                for rank in found[:count] if len(found) > count else found:
                    reasons.append(table[rank])
            if not reasons and outcome == OUTCOMES[DECLINE]:
                return None
        return Result(total, total, probability, grade, outcome, reasons)

    def _meaning(self, total: float) -> Meaning | None:
        if not isfinite(total):
            return None
        probability = None
        if self._factor:
            # NumPy's exp, as in a batch: the standard library's can differ in the last bit.
            probability = 1 / (1 + float(np.exp(min((total - self._offset) / self._factor, 709))))
        meaning = probability, *self._verdicts[bisect_right(self._edges, total)]
        # A card with whole points has few totals.
        if total.is_integer() and len(self._meanings) < _REMEMBERED:
            self._meanings[total] = meaning
        return meaning

    def _combine(self, found: list[int], outcome: str | None) -> tuple[list[Reason], str | None]:
        """Put fired rules first, and sum the shortfalls of each code."""
        rules: dict[str, Reason] = {}
        totals: dict[str, float] = {}
        texts: dict[str, str | None] = {}
        parts, if_missing = self._parts, self._if_missing
        for rank in found:
            code, text, points = parts[rank]
            if points is None:
                rules[code] = self._reasons[rank]
                worst = max(OUTCOMES.index(outcome or OUTCOMES[0]), self._rule_outcomes[rank])
                outcome = OUTCOMES[worst]
                continue
            if type(rank) is _FormulaRank:
                points = rank.cost
            totals[code] = totals[code] + points if code in totals else points
            # A code is worded as missing only if all that cost points under it was missing.
            if points > 0.0 and (rank not in if_missing or code not in texts):
                texts[code] = text
        costs = {code: round(total * _PER_POINT) for code, total in totals.items() if total > 0.0}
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
                rule.test.evaluate(
                    EvaluationContext(len(points), Strings(), {rule.field: points}), True
                )
                == 1
            )
            steps = Steps.of(points, holds * len(self._reasons))
            self._reasons.append(Reason(*table.entries[table.index[rule.code]], None))
            self._rule_outcomes.append(rule.outcome)
            result.append(self._step(rule.field, steps, lambda rank, _: (0.0, rank)))
        return result

    def _card_steps(self) -> list[Step | Callable[[Record], Cell]]:
        card, ranks = self._card, self._add_reasons()
        points = card.points.tolist()

        def cell(attribute: int, missing: bool) -> Cell:
            return points[attribute], ranks[attribute] + missing if attribute in ranks else 0

        def computed_cell(first: int, position: int, earned: float, missing: bool) -> Cell:
            listed, rank = cell(first + position, missing)
            if self._ranker and rank and isnan(listed):
                rank = _FormulaRank(rank)
                rank.cost = float(self._ranker.cost(first + position, earned))
            return earned, rank

        document = self._scorer.engine.document
        return [
            self._step(field, steps, cell)
            if (field := _tabled_field(c))
            else Computed(c, document, partial(computed_cell, first)).find
            for c, steps, first in zip(card.characteristics, card.steps, card.firsts, strict=True)
        ]

    def _add_reasons(self) -> dict[int, int]:
        """Number two reasons for each attribute: for a value, and for a missing one."""
        if self._ranker is None:
            return {}
        ranker, table, ranks = self._ranker, self._scorer.table, {}
        order = np.flatnonzero(ranker.entries >= 0) if self._summing else ranker.ranked[:-1]
        costs = ranker.cost(slice(None), self._card.points)
        costs = costs if self._summing else rounded(costs)
        for attribute in order.tolist():
            ranks[attribute], entry = len(self._reasons), int(ranker.entries[attribute])
            self._if_missing.add(ranks[attribute] + 1)
            for worded in (entry, table.if_missing[entry]):
                self._reasons.append(Reason(*table.entries[worded], float(costs[attribute])))
        return ranks


def _tabled_field(characteristic: Characteristic) -> InputField | None:
    """Return the one input whose value gives the points from a table, if there is one."""
    match characteristic.operands:
        case [Input() as only] if not any(a.formula for a in characteristic.attributes):
            return only.field
    return None


@np.errstate(all="ignore")
def compile_rows(scorer: Scorer) -> RowFunction:
    """Return a function that scores what it can of single applications, and else gives None."""
    engine, completer = scorer.engine, Completer(scorer.engine)
    codes = [rule.code for rule in engine.rules]
    in_points = engine.scale.output == "points" and not engine.scale.linear
    if not (in_points and engine.document.inputs and len(set(codes)) == len(codes)):
        return undecided

    def compile_model(model: Predictor) -> RowFunction:
        if isinstance(model, Scorecard) and not model.target:
            return RowScorer(scorer, model, completer).score
        if isinstance(model, Segmentation) and model.method == "selectFirst" and not model.target:
            return segmented(model, engine.document, completer, compile_model)
        return undecided

    return compile_model(engine.document.model)
