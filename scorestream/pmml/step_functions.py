"""Step functions of one value, which generated code looks up in a table without a jump."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Integer, Number
from scorestream.pmml.values import Column

Indexes = NDArray[np.intp]

_LANES = 8


class Steps(NamedTuple):
    """A result for each interval between edges, and one for a missing value."""

    edges: list[float]
    """Where each interval but the first begins."""
    results: list[Any]
    """Whole numbers for `integer`, or any for `number`."""
    missing: float

    @classmethod
    def of(cls, points: Column, results: NDArray[Any]) -> "Steps":
        """Return the steps that give these results at the points from `probes`."""
        changes = np.flatnonzero(results[1:-1] != results[:-2]) + 1
        first, missing = results[[0, -1]].tolist()
        return cls(points[changes].tolist(), [first, *results[changes].tolist()], missing)

    @classmethod
    def exact(cls, results: Mapping[float, float], default: float, missing: float) -> "Steps":
        """Return the steps that give each listed value its result, and any other the default."""
        points = probes(results)
        listed = [results.get(point, default) for point in points[:-1].tolist()]
        return cls.of(points, np.array([*listed, missing]))

    def number(self, value: Number) -> Number:
        """Emit the result for a value."""
        table = Numbers.constant(value.code, [self.missing, *self.results])
        return table[interval_index(self.edges, value)]

    def integer(self, value: Number) -> Integer:
        """Emit the result for a value."""
        table = Integers.constant(value.code, [int(self.missing), *self.results])
        return table[interval_index(self.edges, value)]


def probes(literals: Iterable[float]) -> Column:
    """Return where each interval begins in which no comparison with these can change, then NaN."""
    starts = {start for value in literals for start in (value, math.nextafter(value, math.inf))}
    return np.array([*sorted(starts | {-math.inf}), math.nan])


def interval_index(edges: Sequence[float], value: Number) -> Integer:
    """Emit 0 for a missing value, or else 1 more than the number of edges that it has reached.

    Halving finds a block of edges, which are then compared all at once.
    """
    code = value.code
    size = max(2, 2 ** len(edges).bit_length())
    # No value reaches NaN, and NaN reaches no edge.
    table = Numbers.constant(code, [-math.inf, *edges, *[math.nan] * (size - len(edges) - 1)])
    if size <= _LANES:
        return (value >= Numbers(table.address, size)[0]).count()
    first = code.integer(0)
    while size > _LANES:
        size //= 2
        middle = first + size
        first = (value >= table[middle]).choose_integer(middle, first)
    return first + (value >= Numbers(table.address + first * 8, _LANES)[0]).count()
