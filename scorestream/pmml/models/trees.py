"""TreeModels, compiled to one table of states so that all trees take each step together."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Trace
from scorestream.pmml.expressions import Expression
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.predicates import (
    ORDERINGS,
    PREDICATES,
    Always,
    Predicate,
    Test,
    read_predicate,
)
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.values import Column
from scorestream.pmml.xml import Children, Element, refuse

# A state has three branches: below its threshold, at or above it, and missing.
_BRANCHES = 3
# Walks taken together. More would fall out of the processor's cache.
_WALKS = 32_768
_STRATEGIES = ("none", "defaultChild", "lastPrediction", "nullPrediction")


class State(NamedTuple):
    """A test of a column against a threshold or, with no column, a leaf."""

    column: Expression | None
    threshold: float
    branches: tuple[int, int, int]
    value: float


class Tree:
    """One TreeModel's states. A branch always leads to an earlier state, or a leaf to itself."""

    def __init__(self, element: Element, root: Element, names: SymbolTable) -> None:
        if element.get("functionName") != "regression":
            raise refuse(element, "only regression trees are implemented")
        self._names = names
        self._if_missing = xml.choice(element, "missingValueStrategy", _STRATEGIES, "none")
        no_child = ("returnNullPrediction", "returnLastPrediction")
        strategy = xml.choice(element, "noTrueChildStrategy", no_child, no_child[0])
        self._keeps_last = strategy == "returnLastPrediction"
        self.states: list[State] = []
        self._null = self._leaf(math.nan)
        predicate, inside = self._node(root)
        self.root = self._test(predicate, inside, self._null, self._null)

    def _node(self, element: Element) -> tuple[Predicate, int]:
        """Return a node's predicate, and the state that a row enters when it holds."""
        children = Children(element, *PREDICATES, "Node", "ScoreDistribution")
        predicate = read_predicate(children.one(*PREDICATES), self._names)
        nodes = children.all("Node")
        score = xml.number(element, "score", math.nan)
        if not nodes:
            return predicate, self._leaf(score)
        read = list(map(self._node, nodes))
        uses_own = self._keeps_last or self._if_missing == "lastPrediction"
        own = self._leaf(score) if uses_own else self._null
        unknown = {"lastPrediction": own, "nullPrediction": self._null}.get(self._if_missing)
        if self._if_missing == "defaultChild":
            ids = [node.get("id") for node in nodes]
            default = element.get("defaultChild", "")
            unknown = read[ids.index(default)][1] if default in ids else self._null
        state = own if self._keeps_last else self._null
        for condition, inside in reversed(read):
            state = self._test(condition, inside, state, state if unknown is None else unknown)
        return predicate, state

    def _test(self, predicate: Predicate, true: int, false: int, unknown: int) -> int:
        if isinstance(predicate, Always):
            return true if predicate.holds else false
        column: Expression = predicate
        threshold = 0.5
        ordering = isinstance(predicate, Test) and predicate.operator in ORDERINGS
        if isinstance(predicate, Test) and ordering and math.isfinite(predicate.values[0]):
            column, threshold = predicate.operand, predicate.values[0]
            if predicate.operator in ("lessOrEqual", "greaterThan"):
                threshold = math.nextafter(threshold, math.inf)
            if predicate.operator.startswith("less"):
                true, false = false, true
        self.states.append(State(column, threshold, (false, true, unknown), math.nan))
        return len(self.states) - 1

    def _leaf(self, value: float) -> int:
        number = len(self.states)
        self.states.append(State(None, 0.0, (number, number, number), value))
        return number


class Forest(Predictor):
    """A weighted sum of trees."""

    def __init__(self, element: Element, trees: Sequence[Tree], weights: Sequence[float]) -> None:
        super().__init__(element)
        states = [state for tree in trees for state in tree.states]
        sizes = [len(tree.states) for tree in trees]
        self._starts = np.cumsum([0, *sizes])[:-1]
        self._roots = self._starts + [tree.root for tree in trees]
        branches = np.array([state.branches for state in states], np.intp)
        self._next = (branches + np.repeat(self._starts, sizes)[:, None]).ravel()
        self._thresholds = np.array([state.threshold for state in states])
        self.values = np.array([state.value for state in states]) * np.repeat(weights, sizes)
        self._is_test = np.array([state.column is not None for state in states])
        distinct = {_identity(s.column): s.column for s in states if s.column is not None}
        self.columns = list(distinct.values())
        lines = {identity: line for line, identity in enumerate(distinct)}
        self._lines = np.array([lines[_identity(s.column)] if s.column else 0 for s in states])
        self.sources = list({column.inputs: None for column in self.columns})
        """The sets of inputs that the trees test. A trace has a line for each."""
        numbers = {source: number for number, source in enumerate(self.sources)}
        self._sources = np.array([numbers[c.inputs] for c in self.columns] or [0])[self._lines]
        self.inputs = frozenset().union(*self.sources)
        self.chained = any(column.chained for column in self.columns)
        self.mean = math.nan
        """The sum's mean in the sample."""
        self._gains: Column | None = None

    def combine(self, scope: EvaluationContext) -> Column:
        size = scope.size
        values = np.zeros((max(1, len(self.columns)), size))
        for line, column in enumerate(self.columns):
            values[line] = column.evaluate(scope, True)
        total: NDArray[Any] = np.zeros(size, np.float32 if self.single else np.float64)
        points = np.zeros(len(self.sources) * size)
        for states in self._starts_of_walks(size):
            for at, branches, rows in self._walk(values, states.reshape(-1)):
                if self._gains is not None:
                    cells = self._sources.take(at) * size + rows
                    np.add.at(points, cells, self._gains.take(branches))
            for leaves in self.values.take(states).astype(total.dtype):
                total += leaves
        scope.traces[self] = Trace(scope.rows, points.reshape(len(self.sources), size), values)
        return total.astype(np.float64)

    def count_branches(self, values: Column) -> NDArray[np.int64]:
        """Count how often each test's branches are taken. `values` is a trace's detail."""
        counts = np.zeros(len(self._next), np.int64)
        for states in self._starts_of_walks(values.shape[1]):
            for _, branches, _ in self._walk(values, states.reshape(-1)):
                np.add.at(counts, branches, 1)
        return counts.compress(np.repeat(self._is_test, _BRANCHES))

    def calibrate(self, counts: Sequence[int]) -> None:
        """Credit each test, from now on, with the change that it makes to the expected sum.

        A state's expectation is the mean over the sample's rows that reached it, or if none did,
        over its branches. Raises ValueError if the counts are not from these trees.
        """
        tests = np.flatnonzero(self._is_test)
        weights = np.array(counts, float).reshape(len(tests), _BRANCHES).tolist()
        following = self._next.reshape(-1, _BRANCHES)
        means = self.values.tolist()
        for state, ends, taken in zip(
            tests.tolist(), following[tests].tolist(), weights, strict=True
        ):
            known = [
                (means[e], n) for e, n in zip(ends, taken, strict=True) if means[e] == means[e]
            ]
            if not (reached := sum(count for _, count in known)):
                known, reached = [(mean, 1.0) for mean, _ in known], len(known)
            if reached:
                means[state] = sum(mean * count for mean, count in known) / reached
        expected = np.array(means)
        self.mean = float(expected[self._roots].sum())
        self._gains = (expected[following] - expected[:, None]).ravel()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Limits on the sum."""
        lows, highs = (f.reduceat(self.values, self._starts) for f in (np.fmin, np.fmax))
        return float(lows.sum()), float(highs.sum())

    def _starts_of_walks(self, size: int) -> Iterator[Indexes]:
        step = max(1, _WALKS // max(1, size))
        for first in range(0, len(self._roots), step):
            yield np.repeat(self._roots[first : first + step, None], size, axis=1)

    def _walk(self, values: Column, states: Indexes) -> Iterator[tuple[Indexes, Indexes, Indexes]]:
        """Move the states to their leaves, yielding each step's states, branches and rows."""
        size = values.shape[1]
        walks = np.flatnonzero(self._is_test.take(states))
        at, rows = states.take(walks), walks % max(1, size)
        while len(at):
            tested = values.take(self._lines.take(at) * size + rows)
            side = (tested >= self._thresholds.take(at)).view(np.uint8)
            side += np.isnan(tested).view(np.uint8) * np.uint8(2)
            branches = at * _BRANCHES + side
            yield at, branches, rows
            at = self._next.take(branches)
            going = self._is_test.take(at)
            # A leaf leads to itself, so finished walks are only dropped once they are many.
            if np.count_nonzero(going) < 0.7 * len(at):
                states[walks] = at
                kept = np.flatnonzero(going)
                walks, at, rows = walks.take(kept), at.take(kept), rows.take(kept)


def _identity(column: Expression) -> object:
    """Equal for the same test made in different nodes, so that it is evaluated once."""
    if isinstance(column, Test):
        return column.operand, column.operator, tuple(column.values)
    return column
