"""Step functions of one field, compiled by asking the plain evaluator about every step."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.values import Column

Indexes = NDArray[np.intp]

# Up to this many edges, comparing with all of them beats a binary search, which mispredicts.
_FEW_EDGES = 24
_CACHED_VALUES = 2**14


class Steps(NamedTuple):
    """A result for each stretch between edges, and one for a missing value."""

    edges: list[float]
    """Where each stretch but the first begins."""
    results: list[int]
    missing: int

    @classmethod
    def of(cls, points: Column, results: Indexes) -> "Steps":
        """Return the steps that give these results at the points from `probes`."""
        changes = np.flatnonzero(results[1:-1] != results[:-2]) + 1
        first, missing = int(results[0]), int(results[-1])
        return cls(points[changes].tolist(), [first, *results[changes].tolist()], missing)


def probes(literals: Iterable[float]) -> Column:
    """Return where each stretch begins in which no comparison with these can change, then NaN."""
    starts = {start for value in literals for start in (value, math.nextafter(value, math.inf))}
    return np.array([*sorted(starts | {-math.inf}), math.nan])


class StepTable:
    """Several step functions, looked up together so that a small batch costs few calls."""

    def __init__(self, functions: Sequence[Steps]) -> None:
        self._many = [
            (line, np.array(steps.edges))
            for line, steps in enumerate(functions)
            if len(steps.edges) > _FEW_EDGES
        ]
        few = [steps.edges if len(steps.edges) <= _FEW_EDGES else [] for steps in functions]
        self._edges = np.full((max(map(len, few), default=0), len(few), 1), np.nan)
        for line, edges in enumerate(few):
            self._edges[: len(edges), line, 0] = edges
        results = [[steps.missing, *steps.results] for steps in functions]
        self._results = np.array([result for line in results for result in line], np.intp)
        self._offsets = np.cumsum([0, *map(len, results)])[:-1, None]

    def lookup(self, values: Sequence[Column] | Column) -> Indexes:
        """Return each function's result for its own line of values."""
        size = len(values[0]) if len(values) else 0
        results = np.empty((len(values), size), np.intp)
        step = max(1, _CACHED_VALUES // max(1, size))
        for first in range(0, len(values), step):
            lines = slice(first, first + step)
            block = np.array(values[lines]) if step > 1 else values[first][None]
            present = (block == block).view(np.uint8)
            passed = np.add.reduce((block >= self._edges[:, lines]).view(np.uint8), 0, np.uint8)
            cells = np.add(passed + present, self._offsets[lines], dtype=np.intp)
            for line, edges in self._many:
                if 0 <= (at := line - first) < step:
                    cells[at] += edges.searchsorted(block[at], "right") * present[at]
            # Every cell is in range, and "wrap" is NumPy's quickest mode.
            self._results.take(cells, out=results[lines], mode="wrap")
        return results


def stretches(edges: Column, values: Column) -> Indexes:
    """Return how many of the sorted edges each value has reached."""
    if len(edges) > _FEW_EDGES:
        return edges.searchsorted(values, "right")
    reached: Indexes = np.add.reduce((values >= edges[:, None]).view(np.uint8), 0, np.uint8)
    return reached.astype(np.intp)
