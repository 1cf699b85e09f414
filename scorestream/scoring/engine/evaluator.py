"""A model's scores and points without any policy, for surveys of samples and for checks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.evaluation import EvaluationContext, Trace
from scorestream.pmml.models.forest import Forest
from scorestream.pmml.models.links import LINKS
from scorestream.pmml.models.trees import BRANCHES
from scorestream.pmml.native.memory import Integers, Numbers
from scorestream.pmml.native.registers import Integer, Variable
from scorestream.pmml.values import Column, Mask
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.drift_bins import Binning
from scorestream.scoring.engine.factors import FactorGroup
from scorestream.scoring.engine.recording import FactorRecorder
from scorestream.scoring.engine.tree_shap import TreeShap
from scorestream.scoring.inputs.records import Features

# A version stores whole counts, so hessians are counted in millionths.
_COUNTS_PER_HESSIAN = 1e6


class Evaluation(NamedTuple):
    """What the model made of some features. Rows in `errors` hold nothing of use."""

    raw: Column
    score: Column
    bad_probability: Column
    bins: NDArray[np.int16]
    """A line for each factor, with -1 in the rows of other segments."""
    points: Column
    """A line for each factor. It holds only where `bins` does, and only if it was asked for."""
    errors: dict[int, InvalidApplication]

    @property
    def scored(self) -> Mask:
        """The rows that are not in `errors`."""
        scored = np.ones(len(self.score), bool)
        scored[list(self.errors)] = False
        return scored


class Evaluator:
    """Runs the model and its scale."""

    def __init__(
        self,
        engine: CompiledModel,
        field_edges: Mapping[str, Sequence[float]] | None = None,
        with_points: bool = False,
    ) -> None:
        """Trees must have been calibrated before their points are asked for."""
        context = EvaluationContext(engine.reader.fields)
        self.binning = Binning(engine, field_edges or {})
        FactorRecorder(
            context, engine, self.binning, engine.factor_groups if with_points else (), True
        )
        engine.emit(context)
        self._compiled = context.compile()

    def evaluate(self, features: Features) -> Evaluation:
        results, errors = self._compiled.run(features.values, features.states, features.strings)
        return Evaluation(
            results["raw_score"],
            results["score"],
            results["bad_probability"],
            results["bins"].T,
            results["points"].T,
            errors | features.errors,
        )


class BranchCounter:
    """Counts how often rows take each branch of a model's trees. Threads may not share it.

    For TreeSHAP on an XGBoost classifier, a row counts for its hessian, as it does in XGBoost.
    """

    def __init__(self, engine: CompiledModel) -> None:
        self._counts = {
            credit.forest: np.zeros((len(credit.forest.table), BRANCHES)) for credit in engine.trees
        }
        self._by_hessian = {
            group.credit.forest
            for group in engine.factor_groups
            if isinstance(group.credit, TreeShap)
            and group.credit.forest.is_xgboost
            and group.part.log_odds
        }
        context = EvaluationContext(engine.reader.fields)
        context.on_trace = self._count
        engine.emit(context)
        self._compiled = context.compile()

    def add(self, features: Features) -> None:
        """Count these rows, each of which can be scored."""
        self._compiled.run(features.values, features.states, features.strings)

    def counts(self) -> list[list[int]]:
        """Return, for each set of trees, the count of each branch of each test."""
        return [
            counts[forest.is_test].astype(np.int64).ravel().tolist()
            for forest, counts in self._counts.items()
        ]

    def _count(self, source: object, trace: Trace) -> None:
        if not (isinstance(source, Forest) and source in self._counts and trace.columns):
            return
        array = self._counts[source]
        code = trace.columns.address.code
        counts = Numbers(code.address(array, array.ctypes.data))
        weights = _emit_hessians(source, trace) if source in self._by_hessian else None

        def count(branch: Integer) -> None:
            if weights is None:
                counts[branch] += 1.0
            else:
                trees = np.repeat(np.arange(len(source.roots)), np.diff(source.starts) * BRANCHES)
                counts[branch] += weights[Integers.constant(code, trees)[branch]]

        source.walk(trace.columns, count)


def _emit_hessians(forest: Forest, trace: Trace) -> Numbers:
    """Emit the row's weight in each tree: p * (1 - p), where the trees before it predict p."""
    assert trace.leaves is not None
    code = trace.leaves.address.code
    hessians = Numbers.temporary(code, len(forest.roots))
    log_odds = Variable(code.number(forest.target.constant if forest.target else 0))
    with code.loop(len(forest.roots), log_odds) as tree:
        probability = LINKS["logit"](log_odds.value)
        hessians[tree] = probability * (1 - probability) * _COUNTS_PER_HESSIAN
        log_odds.value += Numbers.constant(code, forest.values)[trace.leaves[tree]].or_else(0.0)
    return hessians


def group_points(engine: CompiledModel, group: FactorGroup, features: Features) -> Column:
    """Return a line of points for each of a group's factors, whatever segment a row is in."""
    context = EvaluationContext(engine.reader.fields)
    lines = context.kernel.result_numbers("points", len(group.factors))

    def record(source: object, trace: Trace) -> None:
        for line, points in enumerate(group.emit_points(context.code, trace)):
            lines[line] = points

    context.on_trace = record
    group.part.source.combine(context)
    results, _ = context.compile().run(features.values, features.states, features.strings)
    points: Column = results["points"].T
    return points
