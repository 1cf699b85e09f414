"""Sharing out the result of a set of trees among the inputs that they test."""

import math
from collections.abc import Sequence

import numpy as np

from scorestream.pmml.evaluation import Trace
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.trees import BRANCHES
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Integer
from scorestream.pmml.values import Column


class TreeCredit:
    """A way of doing so. It gives a line of points for each of its `sources`."""

    def __init__(self, forest: Forest, column_sources: Sequence[frozenset[str]]) -> None:
        self.forest = forest
        self.sources = list(dict.fromkeys(column_sources))
        """The sets of inputs that the trees test."""
        numbers = {source: line for line, source in enumerate(self.sources)}
        lines = np.array([numbers[source] for source in column_sources] or [0])
        self.state_lines = lines[forest.table["column"]]
        self.mean = math.nan
        """The result against which points are measured. NaN until it is calibrated."""

    @property
    def is_calibrated(self) -> bool:
        return not math.isnan(self.mean)

    def calibrate(self, counts: Sequence[int]) -> None:
        """Take in how often the sample took each branch of each test.

        Raises ValueError if counts are needed, and these are not from the same trees.
        """
        raise NotImplementedError

    def emit(self, trace: Trace, points: Numbers) -> None:
        """Emit the row's points into an array, once it is calibrated."""
        raise NotImplementedError

    def by_state(self, counts: Sequence[int]) -> Column:
        """Return the counts with a row for each state, and zeros for leaves."""
        spread = np.zeros((len(self.forest.table), BRANCHES))
        tests = np.count_nonzero(self.forest.is_test)
        spread[self.forest.is_test] = np.array(counts, float).reshape(tests, BRANCHES)
        return spread


class PathCredit(TreeCredit):
    """Credits each test on the row's path with the change that it makes to the expected result.

    This is how versions of settings format 1 give reasons. A state's expectation is the mean over
    the sample's rows that reached it or, if none did, over its branches.
    """

    def __init__(self, forest: Forest) -> None:
        super().__init__(forest, [column.inputs for column in forest.columns])
        self._gains = np.empty(0)

    def calibrate(self, counts: Sequence[int]) -> None:
        forest = self.forest
        branches = forest.table["branches"]
        weights = self.by_state(counts).tolist()
        following = branches.tolist()
        means = forest.values.tolist()
        for state in np.flatnonzero(forest.is_test).tolist():
            pairs = zip(following[state], weights[state], strict=True)
            known = [(means[end], count) for end, count in pairs if not math.isnan(means[end])]
            if not any(count for _, count in known):
                known = [(mean, 1.0) for mean, _ in known]
            if known:
                reached = sum(count for _, count in known)
                means[state] = sum(mean * count for mean, count in known) / reached
        expected = np.array(means)
        self.mean = float(expected[forest.roots].sum())
        self._gains = (expected[branches] - expected[:, None]).ravel()

    def emit(self, trace: Trace, points: Numbers) -> None:
        assert trace.columns is not None
        code = points.address.code
        gains = Numbers.constant(code, self._gains)
        lines = Integers.constant(code, np.repeat(self.state_lines, BRANCHES))

        def credit(branch: Integer) -> None:
            points[lines[branch]] += gains[branch]

        with code.loop(len(self.sources)) as line:
            points[line] = 0.0
        self.forest.walk(trace.columns, credit)
