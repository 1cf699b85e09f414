"""Exact TreeSHAP: the Shapley values of trees, as XGBoost and LightGBM compute them.

Take a leaf of value v, and a field that its path tests. Let `share` be the part of the records that
pass those tests, and `passes` be 1 if the row passes them all, or else 0. With

    factor(t) = share * (1 - t) + passes * t

the leaf gives that field v * (passes - share) times the integral, from 0 to 1, of the product of
the path's other fields' factors. That is a polynomial, so Gauss-Legendre quadrature on half as many
points as the path has fields is exact. The products are shared down each tree and their sums back
up it, so a row costs two visits to each edge, and memory is linear in the size of the trees.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.pmml.evaluation import Trace
from scorestream.pmml.expressions import Expression
from scorestream.pmml.models.forest import Forest, choose_side
from scorestream.pmml.native.memory import Integers, Numbers, RecordArray
from scorestream.pmml.native.registers import Integer, Number
from scorestream.pmml.predicates import Compound, Test
from scorestream.scoring.engine.tree_credit import TreeCredit

# A branch that no record took would make a factor zero, and factors are divided by.
_LEAST_SHARE = 1e-100
_MOST_EDGES_PER_STATE = 8

_EDGE = np.dtype(
    [
        ("share", "f8"),  # Of all the tests of this field on the path so far.
        ("value", "f8"),  # Of the leaf that it leads to, or else 0.
        ("split", "i4"),  # The first state of the split that it leaves.
        ("target", "i4"),  # The state that it leads to.
        ("parent", "i4"),  # These two are edges. A tree's first edge stands for none.
        ("previous", "i4"),  # The nearest one above that tests the same field.
        ("line", "i8"),
    ]
)


class _Edge(NamedTuple):
    """A way out of a split. A split is a run of one Node's states that test the same field."""

    share: float
    value: float
    split: int
    target: int
    parent: int
    previous: int
    line: int


class TreeShap(TreeCredit):
    """Weighs branches by the PMML's recordCounts if it has them all, and else by the sample."""

    def __init__(self, forest: Forest) -> None:
        tested = [_tested_fields(column) for column in forest.columns]
        sources = [frozenset().union(*(field.inputs for field in fields)) for fields in tested]
        super().__init__(forest, sources)
        numbers: dict[Hashable, int] = {}
        players = [numbers.setdefault(fields, len(numbers)) for fields in tested]
        self._players = np.array(players or [0])[forest.table["column"]]
        branches = forest.table["branches"]
        self._stays = (
            forest.is_test[:, None]
            & (forest.nodes[branches] == forest.nodes[:, None])
            & (self._players[branches] == self._players[:, None])
        )
        """Whether each branch stays within its split."""
        self._counts: Sequence[int] | None = None
        self._edges = np.empty(0, _EDGE)
        self._starts = [0]
        self._lanes = 2

    @property
    def work(self) -> int:
        """How many edges a row visits, each counted once for every four quadrature points."""
        return len(self._edges) * max(1, self._lanes // 4)

    def calibrate(self, counts: Sequence[int]) -> None:
        if self.is_calibrated and counts == self._counts:
            return
        forest = self.forest
        weights = None if forest.has_record_counts else self.by_state(counts).tolist()
        unfolder = _Unfolder(forest, self._stays.tolist(), weights)
        players = self._players.tolist()
        lines = self.state_lines.tolist()
        trees = [unfolder.edges(root, players, lines) for root in forest.roots.tolist()]
        self._edges = np.concatenate(trees)
        self._starts = np.cumsum([0, *map(len, trees)]).tolist()
        points = max(2, math.ceil(unfolder.most_fields / 2))
        self._lanes = 2 ** (points - 1).bit_length()
        self._counts = counts
        self.mean = unfolder.mean

    def emit(self, trace: Trace, points: Numbers) -> None:
        assert trace.columns is not None
        assert trace.leaves is not None
        code = points.address.code
        forest = self.forest
        abscissas, weights = np.polynomial.legendre.leggauss(self._lanes)
        t = Numbers.constant(code, (abscissas + 1) / 2, self._lanes)[0]
        totals = Numbers.temporary(code, len(self.sources), self._lanes)
        with code.loop(len(self.sources)) as line:
            totals[line] = 0.0
        with code.loop(len(forest.roots)) as tree:
            # A tree that abstains is no part of the result.
            value = Numbers.constant(code, forest.values)[trace.leaves[tree]]
            with code.when(~value.is_missing()):
                self._emit_tree(tree, self._emit_exits(tree, trace.columns), t, totals)
        scale = code.number(1)
        if forest.pooling.allows_abstention and forest.pooling.averages:
            _, present, absent = forest.poll(trace.leaves)
            scale = (present + absent) / present
        with code.loop(len(self.sources)) as line:
            at_points = Numbers(totals.address + line * (8 * self._lanes))
            terms = (at_points[k] * (weight / 2) for k, weight in enumerate(weights.tolist()))
            points[line] = sum(terms, code.number(0)) * scale

    def _emit_exits(self, tree: Integer, columns: Numbers) -> Integers:
        """Emit, for every test of a tree, the state at which the row would leave its split."""
        code = tree.code
        forest = self.forest
        tests = np.flatnonzero(forest.is_test)
        firsts = Integers.constant(code, tests.searchsorted(forest.starts))
        stays = Integers.constant(code, self._stays.ravel())
        table = RecordArray.constant(code, forest.table)
        exits = Integers.temporary(code, len(forest.table))
        with code.loop(firsts[tree + 1], start=firsts[tree]) as position:
            number = Integers.constant(code, tests)[position]
            side = choose_side(table[number], columns)
            following = table[number].integers("branches")[side]
            within = stays[number * 3 + side].differs(0)
            exits[number] = within.choose_integer(exits[following], following)
        return exits

    def _emit_tree(self, tree: Integer, exits: Integers, t: Number, totals: Numbers) -> None:
        code = tree.code
        size = int(np.diff(self._starts).max())
        passes = Numbers.temporary(code, size)
        products, inverses, gains, sums = (
            Numbers.temporary(code, size, self._lanes) for _ in range(4)
        )
        passes[0] = products[0] = inverses[0] = 1.0
        gains[0] = sums[0] = 0.0
        starts = Integers.constant(code, self._starts)
        first = starts[tree]
        count = starts[tree + 1] - first
        edges = RecordArray.constant(code, self._edges).starting_at(first)
        rest = 1 - t
        with code.loop(count, start=1) as at:
            edge = edges[at]
            previous = edge.integer("previous")
            share = edge.number("share")
            taken = exits[edge.integer("split")].equals(edge.integer("target"))
            passes[at] = passed = taken.count().to_number() * passes[previous]
            factor = share * rest + passed * t
            # This edge's factor takes the place of the last one for the same field.
            products[at] = product = products[edge.integer("parent")] * (
                factor * inverses[previous]
            )
            inverses[at] = inverse = 1 / factor
            gains[at] = (passed - share) * inverse
            sums[at] = product * edge.number("value")
        with code.loop(count, start=1) as from_end:
            at = count - from_end
            edge = edges[at]
            below = sums[at]
            sums[edge.integer("parent")] += below
            totals[edge.integer("line")] += below * (gains[at] - gains[edge.integer("previous")])


class _Unfolder:
    """Lists each tree's edges, those nearer the root first."""

    def __init__(
        self, forest: Forest, stays: list[list[bool]], counts: list[list[float]] | None
    ) -> None:
        self._place = forest.place
        self._stays = stays
        self._counts = counts
        self._branches: list[list[int]] = forest.table["branches"].tolist()
        self._is_test: list[bool] = forest.is_test.tolist()
        self._records: list[float] = forest.records.tolist()
        self._values: list[float] = forest.values.tolist()
        self._predicts = [not math.isnan(value) for value in self._values]
        for state in np.flatnonzero(forest.is_test).tolist():
            self._predicts[state] = any(self._predicts[end] for end in self._branches[state])
        self._room = _MOST_EDGES_PER_STATE * len(self._values) + 100_000
        self.most_fields = 0
        self.mean = 0.0

    def edges(self, root: int, players: list[int], lines: list[int]) -> np.ndarray:
        edges = [_Edge(1.0, 0.0, 0, root, 0, 0, 0)]
        # For each edge: the share of all records that reach it, and each field's last edge.
        paths: list[tuple[float, dict[int, int]]] = [(1.0, {})]
        for number, edge in enumerate(edges):
            split = edge.target
            reach, last = paths[number]
            if not self._is_test[split]:
                self.mean += reach * self._values[split] if self._predicts[split] else 0.0
                self.most_fields = max(self.most_fields, len(last))
                continue
            previous = last.get(players[split], 0)
            for target, share in self._shares(split).items():
                value = 0.0 if self._is_test[target] else self._values[target]
                so_far = max(edges[previous].share * share, _LEAST_SHARE)
                paths.append((reach * share, {**last, players[split]: len(edges)}))
                edges.append(_Edge(so_far, value, split, target, number, previous, lines[split]))
            if len(edges) > self._room:
                raise ScorestreamError(
                    f"{self._place}: scorestream cannot give reasons for trees in which so many "
                    "default children lie behind tests of other fields; export binary splits"
                )
        self._room -= len(edges)
        return np.array(edges, _EDGE)

    def _shares(self, split: int) -> dict[int, float]:
        """Return the states that follow a split and can predict, with their shares of records."""
        weights: dict[int, float] = {}
        states = {split}
        while states:
            states.remove(state := max(states))
            for side, target in enumerate(self._branches[state]):
                if self._stays[state][side]:
                    states.add(target)
                elif self._predicts[target] and self._counts is None:
                    weights[target] = self._records[target]
                elif self._predicts[target] and self._counts is not None:
                    weights[target] = weights.get(target, 0.0) + self._counts[state][side]
        total = sum(weights.values())
        return {end: w / total if total else 1 / len(weights) for end, w in weights.items()}


def _tested_fields(column: Expression) -> frozenset[Expression]:
    """A surrogate only stands in for the first test's field, which gets the credit."""
    if isinstance(column, Compound):
        operands = column.operands[:1] if column.operator == "surrogate" else column.operands
        return frozenset().union(*map(_tested_fields, operands))
    if isinstance(column, Test):
        return frozenset({column.operand.origin})
    return frozenset({column.origin} if column.inputs else ())
