"""Ranking reasons by the points that each code cost against the baselines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.native.maths import Real, clip, rint, without_noise
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Flag, Integer, Variable
from scorestream.scoring.config import Config
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.factors import FactorGroup
from scorestream.scoring.engine.recording import FactorRecorder
from scorestream.scoring.reasons.cases import CASES, Cases
from scorestream.scoring.reasons.rescaling import emit_rescaling
from scorestream.scoring.reasons.wording import ReasonTable

LARGEST_SHORTFALL = 1e290
"""Any greater one is given as this, so that rounding it cannot overflow."""


class Places(NamedTuple):
    """Where reasons go: entries of the reason table and their points, which hold -1 and NaN."""

    entries: Integers
    points: Numbers
    start: Integer | int
    stop: int


class _Lines(NamedTuple):
    """The factors that the row met, and what each cost it."""

    start: Integer
    stop: Integer
    shortfalls: Numbers


class Ranker:
    """Ranks the factors of whichever alternative scored a row.

    Attributes are numbered across the model. A field counts as a characteristic with one attribute,
    and each characteristic has one more number, just before its own, for a row that matches none.
    """

    def __init__(
        self,
        engine: CompiledModel,
        factor_groups: Sequence[FactorGroup],
        baselines: Mapping[str, float],
        table: ReasonTable,
        config: Config,
    ) -> None:
        """`factor_groups` are those that give reasons."""
        self._engine = engine
        self._table = table
        self._longest = max(
            (sum(len(s.factors) for s in g) for g in engine.alternatives), default=0
        )
        self._factor_groups = set(factor_groups)
        self._cases = Cases(engine, config)
        self._baselines = [baselines.get(factor.name, 0.0) for factor in engine.factors]
        self._costs = [group.cost for group in engine.factor_groups for _ in group.factors]
        self._entries: list[int] = []
        self._firsts: list[int] = []
        for factor in engine.factors:
            self._firsts.append(len(self._entries) + 1)
            self._entries += [-1, *(table.index.get(code, -1) for code in factor.codes)]
        self._has_attributes = [factor.characteristic is not None for factor in engine.factors]
        by_case = zip(range(len(table.entries)), table.if_special, table.if_missing, strict=True)
        self._worded = [*[-1] * CASES, *(entry for entries in by_case for entry in entries)]
        """For no entry and then for each, the entry to give in each case."""
        self._shares_codes = any(_shares_codes(alternative) for alternative in engine.alternatives)

    def emit_shortfalls(self, context: EvaluationContext, recorded: FactorRecorder) -> _Lines:
        """Emit what each factor that the row met cost it."""
        code = context.code
        alternatives = self._engine.alternatives
        alternative_number = recorded.alternative[0] + 1
        starts = [0, *(alternative[0].first if alternative else 0 for alternative in alternatives)]
        stops = [
            0,
            *(
                alternative[-1].first + len(alternative[-1].factors) if alternative else 0
                for alternative in alternatives
            ),
        ]
        start = Integers.constant(code, starts)[alternative_number]
        stop = Integers.constant(code, stops)[alternative_number]
        shortfalls = Numbers.temporary(code, len(self._costs))
        baselines = Numbers.constant(code, self._baselines)
        costs = Numbers.constant(code, self._costs)
        may_skip = any(len(alternative) > 1 for alternative in alternatives)
        with code.loop(stop, start=start) as line:
            shortfall = (baselines[line] - recorded.points[line]) * costs[line]
            ran = recorded.bins[line] >= 0 if may_skip else code.flag(True)
            shortfalls[line] = ran.choose(shortfall, 0.0)
        for number, alternative in enumerate(alternatives, 1):
            if alternative and alternative[0] in self._factor_groups:
                emit_rescaling(
                    context,
                    self._engine,
                    alternative,
                    alternative_number.equals(number),
                    shortfalls,
                )
        return _Lines(start, stop, shortfalls)

    def emit_ranking(
        self,
        context: EvaluationContext,
        recorded: FactorRecorder,
        places: Places,
        given: Mapping[str, Flag],
    ) -> None:
        """Fill the places, the costliest first, leaving out codes that are already `given`."""
        code = context.code
        lines = self.emit_shortfalls(context, recorded)
        entries = Integers.constant(code, self._entries or [-1])
        if self._shares_codes:
            lines, cases = self._emit_merging(context, recorded, lines, entries)
        for reason, holds in given.items():
            if (entry := self._table.index[reason]) in self._entries:
                with code.when(holds), code.loop(lines.stop, start=lines.start) as line:
                    has_code = entries[self._attribute(recorded, line)].equals(entry)
                    lines.shortfalls[line] = has_code.choose(0.0, lines.shortfalls[line])
        order = _emit_order(lines, self._longest, min(places.stop, self._longest))
        worded = Integers.constant(code, self._worded)
        start = code.integer(places.start)
        stop = start + self._longest
        with code.loop(
            (stop < places.stop).choose_integer(stop, places.stop), start=start
        ) as place:
            found = order[place - start]
            is_costly = found >= 0
            line = is_costly.choose_integer(found, 0)
            attribute = self._attribute(recorded, line)
            case = (
                cases[line]
                if self._shares_codes
                else self._cases.emit(context.kernel, line, attribute)
            )
            index = is_costly.choose_integer((entries[attribute] + 1) * CASES + case, 0)
            places.entries[place] = worded[index]
            places.points[place] = is_costly.choose(rounded(lines.shortfalls[line]), np.nan)

    def _attribute(self, recorded: FactorRecorder, line: Integer) -> Integer:
        """Emit the number of the attribute that a factor fired."""
        first = Integers.constant(line.code, self._firsts)[line]
        found = recorded.bins[line]
        if all(self._has_attributes):
            return first + found
        has_attributes = Integers.constant(line.code, self._has_attributes)[line].differs(0)
        return first + (has_attributes | (found < 0)).choose_integer(found, 0)

    def _emit_merging(
        self, context: EvaluationContext, recorded: FactorRecorder, lines: _Lines, entries: Integers
    ) -> tuple[_Lines, Integers]:
        """Give the whole cost of each code to the first factor that fired it.

        Its case is the most ordinary among the factors that cost points under it.
        """
        code = context.code
        leaders = Integers.temporary(code, len(self._table.entries) + 1)
        totals = Numbers.temporary(code, len(self._firsts))
        cases = Integers.temporary(code, len(self._firsts))
        with code.loop(lines.stop - lines.start) as from_end:
            line = lines.stop - from_end - 1
            leaders[entries[self._attribute(recorded, line)] + 1] = line
            totals[line] = 0.0
            cases[line] = CASES - 1
        with code.loop(lines.stop, start=lines.start) as line:
            attribute = self._attribute(recorded, line)
            leader = leaders[entries[attribute] + 1]
            totals[leader] += lines.shortfalls[line]
            case = self._cases.emit(context.kernel, line, attribute)
            is_plainer = (lines.shortfalls[line] > 0) & (case < cases[leader])
            cases[leader] = is_plainer.choose_integer(case, cases[leader])
        return lines._replace(shortfalls=totals), cases


def _emit_order(lines: _Lines, longest: int, count: int) -> Integers:
    """Emit the `count` lines that cost most, then -1 for any more. The earlier wins a tie.

    Each line gets a key: the bits of its rounded shortfall, which are in the same order as the
    number, with the last few replaced by a countdown of its position. Each key then sinks through
    the greatest ones so far, which takes no jump.
    """
    code = lines.start.code
    countdown = 2 ** longest.bit_length() - 1
    greatest = [Variable(code.integer(0)) for _ in range(count)]
    with code.loop(lines.stop, *greatest, start=lines.start) as line:
        cost = rint(clip(lines.shortfalls[line], -np.inf, LARGEST_SHORTFALL) * 1e9)
        key = (cost > 0).choose_integer((cost.bits() | countdown) - (line - lines.start), 0)
        for held in greatest:
            rises = key > held.value
            sinking = rises.choose_integer(held.value, key)
            held.value = rises.choose_integer(key, held.value)
            key = sinking
    order = Integers.temporary(code, count)
    for place, held in enumerate(greatest):
        found = lines.start + countdown - (held.value & countdown)
        order[place] = (held.value > 0).choose_integer(found, -1)
    return order


def rounded(shortfalls: Real) -> Real:
    """Return shortfalls as reasons show them."""
    return without_noise(clip(shortfalls, -np.inf, LARGEST_SHORTFALL))


def _shares_codes(alternative: Sequence[FactorGroup]) -> bool:
    uses = Counter(code for s in alternative for factor in s.factors for code in set(factor.codes))
    return any(count > 1 for count in uses.values())
