"""Ranking reasons by the points that each code cost against the baselines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.native.maths import clip, without_noise
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Integer, Variable
from scorestream.scoring.config import Config
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import Section
from scorestream.scoring.engine.recording import FactorRecorder
from scorestream.scoring.reasons.cases import CASES, Cases
from scorestream.scoring.reasons.rescaling import emit_rescaling
from scorestream.scoring.reasons.wording import ReasonTable

_LARGEST_ROUNDED = 1e290


class Ranking(NamedTuple):
    """A row's reasons, the costliest first: entries of the reason table, and their points.

    Unused places hold -1 and NaN.
    """

    entries: Integers
    points: Numbers


class _Lines(NamedTuple):
    """The factors that the row met, and what each cost it."""

    start: Integer
    stop: Integer
    shortfalls: Numbers


class Ranker:
    """Ranks the factors of whichever group of sections scored a row.

    Attributes are numbered across the model. A field counts as a characteristic with one attribute,
    and each characteristic has one more number, just before its own, for a row that matches none.
    """

    def __init__(
        self,
        engine: CompiledModel,
        sections: Sequence[Section],
        baselines: Mapping[str, float],
        table: ReasonTable,
        config: Config,
    ) -> None:
        """`sections` are those that give reasons."""
        self._engine = engine
        self._sections = set(sections)
        self._cases = Cases(engine, config)
        self._baselines = [baselines.get(factor.name, 0.0) for factor in engine.factors]
        self._costs = [section.cost for section in engine.sections for _ in section.factors]
        self._entries: list[int] = []
        self._firsts: list[int] = []
        for factor in engine.factors:
            self._firsts.append(len(self._entries) + 1)
            self._entries += [-1, *(table.index.get(code, -1) for code in factor.codes)]
        self._has_attributes = [factor.characteristic is not None for factor in engine.factors]
        by_case = zip(range(len(table.entries)), table.if_special, table.if_missing, strict=True)
        self._worded = [*[-1] * CASES, *(entry for entries in by_case for entry in entries)]
        """For no entry and then for each, the entry to give in each case."""
        self._shares_codes = any(_shares_codes(group) for group in engine.groups)

    def emit_shortfalls(
        self, context: EvaluationContext, recorded: FactorRecorder, shortfalls: Numbers
    ) -> _Lines:
        """Emit what each factor that the row met cost it, into an array for all factors."""
        code = context.code
        groups = self._engine.groups
        place = recorded.group[0] + 1
        starts = [0, *(group[0].first if group else 0 for group in groups)]
        stops = [0, *(group[-1].first + len(group[-1].factors) if group else 0 for group in groups)]
        start = Integers.constant(code, starts)[place]
        stop = Integers.constant(code, stops)[place]
        baselines = Numbers.constant(code, self._baselines)
        costs = Numbers.constant(code, self._costs)
        may_skip = any(len(group) > 1 for group in groups)
        with code.loop(stop, start=start) as line:
            shortfall = (baselines[line] - recorded.points[line]) * costs[line]
            ran = recorded.bins[line] >= 0 if may_skip else code.flag(True)
            shortfalls[line] = ran.choose(shortfall, 0.0)
        for number, group in enumerate(groups):
            if group and group[0] in self._sections:
                emit_rescaling(context, self._engine, group, place.equals(number + 1), shortfalls)
        return _Lines(start, stop, shortfalls)

    def emit_ranking(
        self, context: EvaluationContext, recorded: FactorRecorder, count: int
    ) -> Ranking:
        """Emit the first `count` reasons. The earlier factor wins a tie."""
        code = context.code
        size = len(self._firsts)
        lines = self.emit_shortfalls(context, recorded, Numbers.temporary(code, size))
        # One more line stands for no factor, and has no entry and no cost.
        costs = Numbers.temporary(code, size + 1)
        attributes = Integers.temporary(code, size + 1)
        costs[size] = 0.0
        attributes[size] = 0
        firsts = Integers.constant(code, self._firsts)
        has_attributes = Integers.constant(code, self._has_attributes)
        with code.loop(lines.stop, start=lines.start) as line:
            found = recorded.bins[line]
            is_counted = has_attributes[line].differs(0) | (found < 0)
            attributes[line] = firsts[line] + is_counted.choose_integer(found, 0)
        entries = Integers.constant(code, self._entries or [-1])
        shortfalls = lines.shortfalls
        cases = None
        if self._shares_codes:
            shortfalls, cases = self._emit_merging(context, lines, attributes, entries)
        with code.loop(lines.stop, start=lines.start) as line:
            cost = without_noise(clip(shortfalls[line], -np.inf, _LARGEST_ROUNDED))
            costs[line] = (cost > 0).choose(cost, 0.0)
        ranking = Ranking(Integers.temporary(code, count), Numbers.temporary(code, count))
        worded = Integers.constant(code, self._worded)
        with code.loop(count) as place:
            line = _emit_costliest(costs, lines, size)
            attribute = attributes[line]
            case = cases[line] if cases else self._cases.emit(context.kernel, line, attribute)
            ranking.entries[place] = worded[(entries[attribute] + 1) * CASES + case]
            ranking.points[place] = (costs[line] > 0).choose(costs[line], np.nan)
            costs[line] = 0.0
        return ranking

    def _emit_merging(
        self, context: EvaluationContext, lines: _Lines, attributes: Integers, entries: Integers
    ) -> tuple[Numbers, Integers]:
        """Give the whole cost of each code to the first factor that fired it.

        Its case is the most ordinary among the factors that cost points under it.
        """
        code = context.code
        size = len(self._firsts)
        leaders = Integers.temporary(code, len(self._worded) // CASES)
        totals = Numbers.temporary(code, size)
        cases = Integers.temporary(code, size + 1)
        cases[size] = 0
        with code.loop(lines.stop - lines.start) as from_end:
            line = lines.stop - from_end - 1
            leaders[entries[attributes[line]] + 1] = line
            totals[line] = 0.0
            cases[line] = CASES - 1
        with code.loop(lines.stop, start=lines.start) as line:
            leader = leaders[entries[attributes[line]] + 1]
            totals[leader] += lines.shortfalls[line]
            case = self._cases.emit(context.kernel, line, attributes[line])
            is_plainer = (lines.shortfalls[line] > 0) & (case < cases[leader])
            cases[leader] = is_plainer.choose_integer(case, cases[leader])
        return totals, cases


def _emit_costliest(costs: Numbers, lines: _Lines, none: int) -> Integer:
    """Emit the first line that has the greatest cost, or `none` if nothing cost points."""
    code = costs.address.code
    bits = Integers(costs.address)
    most = Variable(code.integer(0))
    found = Variable(code.integer(none))
    with code.loop(lines.stop, most, found, start=lines.start) as line:
        # The bits of numbers that are not negative are in the same order, and compare sooner.
        cost = bits[line]
        is_more = cost > most.value
        most.value = is_more.choose_integer(cost, most.value)
        found.value = is_more.choose_integer(line, found.value)
    return found.value


def _shares_codes(group: Sequence[Section]) -> bool:
    uses = Counter(code for s in group for factor in s.factors for code in set(factor.codes))
    return any(count > 1 for count in uses.values())
