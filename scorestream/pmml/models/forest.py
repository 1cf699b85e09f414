"""One tree or many, walked by a loop over one table, so that the code is short for any number."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.evaluation import EvaluationContext, Trace
from scorestream.pmml.expressions import Expression
from scorestream.pmml.models.base import Combined, Predictor
from scorestream.pmml.models.pooling import Pooling
from scorestream.pmml.models.trees import BRANCHES, Tree
from scorestream.pmml.native.memory import Integers, Members, Numbers, RecordArray
from scorestream.pmml.native.registers import Integer, Number, Single, Variable
from scorestream.pmml.predicates import Compound, Test
from scorestream.pmml.xml import Element

_STATE = np.dtype([("threshold", "f8"), ("column", "i4"), ("branches", "i4", BRANCHES)])


class Forest(Predictor):
    """A weighted sum, average or vote of trees. States are numbered across all of them."""

    def __init__(
        self,
        element: Element,
        trees: Sequence[Tree],
        weights: Sequence[float],
        pooling: Pooling,
        classes: tuple[str, ...],
    ) -> None:
        super().__init__(element)
        self.pooling = pooling
        self.classes = classes
        self.is_xgboost = any(
            model.get("algorithmName", "").startswith("XGBoost")
            for model in (element, *element.iterancestors())
        )
        self.has_record_counts = all(tree.has_record_counts for tree in trees)
        states = [state for tree in trees for state in tree.states]
        sizes = [len(tree.states) for tree in trees]
        self._weights = weights
        self.starts = np.cumsum([0, *sizes])
        """Each tree's first state, and then the number of states."""
        self.roots = self.starts[:-1] + [tree.root for tree in trees]
        self.is_test = np.array([state.column is not None for state in states])
        self.nodes = np.array([state.node for state in states], np.int32)
        self.records = np.array([state.records for state in states])
        self._votes = np.array([state.vote for state in states])
        self._leaves = self._votes if pooling.votes else np.array([state.value for state in states])
        scale = sum(weights) if pooling.averages else 1.0
        self.values = self._leaves * np.repeat([weight / scale for weight in weights], sizes)
        """What each leaf adds to the result, if no tree abstains. NaN for any other state."""
        distinct: dict[Hashable, tuple[int, Expression]] = {}
        self.table = np.zeros(len(states), _STATE)
        self.table["threshold"] = [state.threshold for state in states]
        self.table["branches"] = [state.branches for state in states]
        self.table["branches"] += np.repeat(self.starts[:-1], sizes)[:, None]
        self.table["column"][self.is_test] = [
            distinct.setdefault(_identity(state.column), (len(distinct), state.column))[0]
            for state in states
            if state.column is not None
        ]
        self.columns = [column for _, column in distinct.values()]
        """The fields that are compared with thresholds, and the other predicates."""
        self.inputs = frozenset().union(*{column.inputs for column in self.columns})
        self.chained = any(column.chained for column in self.columns)

    def combine(self, context: EvaluationContext) -> Combined:
        code = context.code
        columns = Numbers.temporary(code, max(1, len(self.columns)))
        for position, column in enumerate(self.columns):
            columns[position] = column.emit(context, True)
        leaves = self.walk(columns)
        context.on_trace(self, Trace(columns=columns, leaves=leaves))
        if self.pooling.allows_abstention:
            return Combined(self.pooling.without_abstainers(*self.poll(leaves)))
        total = self._sum_singles(leaves) if self.single else self._sum(leaves)
        if self.classes and len(self.roots) == 1:
            return Combined(total, Numbers.constant(code, self._votes)[leaves[0]])
        return Combined(total)

    def walk(self, columns: Numbers, on_step: Callable[[Integer], None] | None = None) -> Integers:
        """Emit the walk of every tree, and return the leaf at which each ends.

        All trees take their first step, then all their second, so that the processor can overlap
        them. `on_step` emits code for each step, given the number of its branch. A tree that has
        reached a leaf may take more steps, along the leaf's own branches.
        """
        code = columns.address.code
        table = RecordArray.constant(code, self.table)
        roots = Integers.constant(code, self.roots)
        turns = Integers.constant(code, self._turns)
        reached = Integers.temporary(code, len(self.roots))
        with code.loop(len(self.roots)) as tree:
            reached[tree] = roots[tree]
        with code.loop(len(self._turns)) as turn:
            tree = turns[turn]
            number = reached[tree]
            state = table[number]
            side = choose_side(state, columns)
            reached[tree] = state.integers("branches")[side]
            if on_step is not None:
                on_step(number * BRANCHES + side)
        return reached

    def poll(self, leaves: Integers) -> tuple[Number, Number, Number]:
        """Emit the weighted total, and the weights of the trees with and without a prediction."""
        code = leaves.address.code
        values = Numbers.constant(code, self._leaves)
        weights = Numbers.constant(code, self._weights)
        total, present, absent = (Variable(code.number(0)) for _ in range(3))
        with code.loop(len(self.roots), total, present, absent) as tree:
            value = values[leaves[tree]]
            weight = weights[tree]
            total.value += value.or_else(0.0) * weight
            present.value += value.is_missing().choose(0.0, weight)
            absent.value += value.is_missing().choose(weight, 0.0)
        return total.value, present.value, absent.value

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Limits on the result."""
        if self.pooling.allows_abstention and self.pooling.averages:
            return float(np.fmin.reduce(self._leaves)), float(np.fmax.reduce(self._leaves))
        least = 0.0 if self.pooling.allows_abstention else math.nan
        lows = np.fmin(np.fmin.reduceat(self.values, self.starts[:-1]), least)
        highs = np.fmax(np.fmax.reduceat(self.values, self.starts[:-1]), least)
        return float(lows.sum()), float(highs.sum())

    def _sum(self, leaves: Integers) -> Number:
        code = leaves.address.code
        total = Variable(code.number(0))
        with code.loop(len(self.roots), total) as tree:
            total.value += Numbers.constant(code, self.values)[leaves[tree]]
        return total.value

    def _sum_singles(self, leaves: Integers) -> Number:
        code = leaves.address.code
        total = Variable(Single.of(code.number(0)))
        with code.loop(len(self.roots), total) as tree:
            total.value += Single.of(Numbers.constant(code, self.values)[leaves[tree]])
        return total.value.to_number()

    @cached_property
    def _turns(self) -> NDArray[np.intp]:
        """Which tree takes each step. A tree has as many as its longest path."""
        heights = [0] * len(self.table)
        tests = np.flatnonzero(self.is_test)
        for state, ends in zip(tests.tolist(), self.table["branches"][tests].tolist(), strict=True):
            heights[state] = 1 + max(map(heights.__getitem__, ends))
        depths = np.array(heights)[self.roots]
        trees = np.repeat(np.arange(len(depths)), depths)
        levels = np.arange(len(trees)) - np.repeat(np.cumsum(depths) - depths, depths)
        return trees[np.argsort(levels, kind="stable")]


def choose_side(state: Members, columns: Numbers) -> Integer:
    """Emit which of a state's branches the row takes."""
    value = columns[state.integer("column")]
    return (value >= state.number("threshold")).count() + value.is_missing().count() * 2


def _identity(column: Expression) -> Hashable:
    """Equal for the same test made in different nodes, so that it is evaluated once."""
    if isinstance(column, Test):
        return column.operand, column.operator, tuple(column.values)
    if isinstance(column, Compound):
        return column.operator, tuple(map(_identity, column.operands))
    return column
