"""What a version learns from a sample: baselines, bands and counts. No row is kept."""

from collections.abc import Callable, Iterator
from os import PathLike

import numpy as np
from msgspec.structs import replace

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.inputs import MISSING
from scorestream.pmml.values import Column
from scorestream.scoring.config import Reference
from scorestream.scoring.engine.compiled import CompiledModel
from scorestream.scoring.engine.drift_bins import quantile_edges
from scorestream.scoring.engine.evaluator import BranchCounter, Evaluation, Evaluator
from scorestream.scoring.engine.factors import FactorGroup
from scorestream.scoring.engine.thin_data import half_missing
from scorestream.scoring.engine.tree_shap import TreeShap
from scorestream.scoring.frames import SampleSource, to_arrow
from scorestream.scoring.inputs.arrow import find_columns, read_columns
from scorestream.scoring.inputs.records import Features
from scorestream.scoring.inputs.table_files import open_table, read_features, required_columns
from scorestream.scoring.reasons.baselines import COMPUTED
from scorestream.scoring.reasons.cut_off_baselines import baseline_cut_off, just_passing, steady
from scorestream.scoring.scorer import calibrate
from scorestream.tables import TableOptions

Sample = Callable[[], Iterator[Features]]
"""Reads the sample afresh at each call."""


def open_sample(engine: CompiledModel, source: SampleSource, reading: TableOptions) -> Sample:
    """Return the sample in a file or a frame. It need not have the fields of knock-out rules."""
    if isinstance(source, str | PathLike):
        file = open_table(engine, source, reading)
        return lambda: (features for features, _ in read_features(engine, file))
    table = to_arrow(source, engine.reader.names)
    positions = find_columns(engine.reader.names, table.column_names, required_columns(engine))
    starts = range(0, table.num_rows, engine.chunk_rows)
    return lambda: (
        read_columns(engine.reader, table.slice(start, engine.chunk_rows), positions)
        for start in starts
    )


class Survey:
    """Two passes over a sample: one for its bands and paths, one for each factor's points."""

    def __init__(self, engine: CompiledModel, sample: Sample, method: str | None) -> None:
        self._engine = engine
        self._sample = sample
        self._method = method
        self._scores: dict[FactorGroup, list[Column]] = {
            group: [] for group in engine.factor_groups
        }
        self.baselines: dict[str, float] = {}
        reference = self._first_pass()
        calibrate(engine, reference.branch_counts)
        self.reference = replace(reference, mean_points=self._second_pass(reference))

    def _first_pass(self) -> Reference:
        engine = self._engine
        banded = {factor.fields[0] for factor in engine.factors if factor.characteristic is None}
        values: dict[str, list[Column]] = {
            item.name: [] for item in engine.inputs if item.numeric and item.name in banded
        }
        scores: list[Column] = []
        counter = BranchCounter(engine) if engine.trees else None
        thin_test = half_missing(engine, engine.config)
        thin_rows = 0
        for features, evaluation in evaluate_sample(Evaluator(engine), self._sample):
            scored = evaluation.scored
            scores.append(evaluation.score[scored])
            for name, columns in values.items():
                line = engine.field_index[name]
                columns.append(features.values[line, scored & (features.states[line] != MISSING)])
            for group, own in self._scores.items():
                own.append(evaluation.score[scored & (evaluation.bins[group.first] >= 0)])
            if counter is not None:
                counter.add(features.without_rows(evaluation.errors))
            if thin_test is not None:
                thin_rows += int(np.count_nonzero(thin_test.holds(features.states.T) & scored))
        return Reference(
            score_edges=quantile_edges(np.concatenate(scores)),
            field_edges={name: quantile_edges(np.concatenate(c)) for name, c in values.items()},
            branch_counts=[] if counter is None else counter.counts(),
            thin_rows=thin_rows,
        )

    def _second_pass(self, reference: Reference) -> dict[str, list[float]]:
        """Work out the baselines, and return the mean points of each bin whose points vary."""
        engine = self._engine
        windows = {group: self._window(np.concatenate(s)) for group, s in self._scores.items()}
        varying = [at for at, f in enumerate(engine.factors) if not (f.characteristic and f.limits)]
        if not varying and self._method not in COMPUTED:
            return {}
        evaluator = Evaluator(engine, reference.field_edges, with_points=True)
        summaries = {group: _Summary(len(group.factors)) for group in windows}
        by_bin = {at: np.zeros((2, len(evaluator.binning.labels[at]))) for at in varying}
        for _, evaluation in evaluate_sample(evaluator, self._sample):
            scored = evaluation.scored
            for group, (low, high) in windows.items():
                kept = scored & (evaluation.bins[group.first] >= 0)
                kept &= (evaluation.score >= low) & (evaluation.score <= high)
                points = evaluation.points[group.first : group.first + len(group.factors)]
                summaries[group].add(points[:, kept])
            for at, totals in by_bin.items():
                kept = scored & (evaluation.bins[at] >= 0)
                bins = evaluation.bins[at, kept]
                totals[0] += np.bincount(bins, evaluation.points[at, kept], totals.shape[1])
                totals[1] += np.bincount(bins, None, totals.shape[1])
        for group, summary in summaries.items():
            if summary.count and self._method in COMPUTED:
                names = [factor.name for factor in group.factors]
                self.baselines.update(zip(names, summary.result(self._method, group), strict=True))
        return {
            engine.factors[at].name: [
                round(mean, 6) + 0.0 for mean in (sums / np.maximum(counts, 1)).tolist()
            ]
            for at, (sums, counts) in by_bin.items()
        }

    def _window(self, scores: Column) -> tuple[float, float]:
        """The lowest and highest score of the applicants whom the baselines describe."""
        if self._method != "cutoff":
            return -np.inf, np.inf
        cut_off = baseline_cut_off(self._engine.config.policy)
        if cut_off is None:
            raise ScorestreamError(
                'model.toml [baselines]: method = "cutoff" needs a cut-off under [policy]'
            )
        ordered = np.sort(scores)
        nearest = ordered[just_passing(ordered, cut_off, self._engine.high_is_bad)]
        return (nearest[0], nearest[-1]) if len(nearest) else (np.inf, -np.inf)


def evaluate_sample(evaluator: Evaluator, sample: Sample) -> Iterator[tuple[Features, Evaluation]]:
    """Yield each run of a sample with what the model makes of it. Some row must be scored."""
    first_error: InvalidApplication | None = None
    any_scored = False
    for features in sample():
        evaluation = evaluator.evaluate(features)
        first_error = first_error or next(iter(evaluation.errors.values()), None)
        any_scored |= len(evaluation.errors) < len(evaluation.score)
        yield features, evaluation
    if not any_scored:
        raise ScorestreamError(
            f"no row of the sample can be scored: {first_error or 'it is empty'}"
        )


def factor_points(engine: CompiledModel, sample: Sample) -> Iterator[tuple[Column, Column]]:
    """Yield the scores of a surveyed sample, and a line of points for each factor.

    Rows that cannot be scored are left out. Points are NaN in the rows of other segments.
    """
    for _, evaluation in evaluate_sample(Evaluator(engine, with_points=True), sample):
        points = np.where(evaluation.bins >= 0, evaluation.points, np.nan)
        yield evaluation.score[evaluation.scored], points[:, evaluation.scored]


class _Summary:
    def __init__(self, factors: int) -> None:
        self.count = 0
        self._sums = np.zeros(factors)
        self._least = np.full(factors, np.inf)
        self._most = np.full(factors, -np.inf)

    def add(self, points: Column) -> None:
        self.count += points.shape[1]
        self._sums += np.ascontiguousarray(points).sum(axis=1)
        self._least = np.minimum(self._least, points.min(axis=1, initial=np.inf))
        self._most = np.maximum(self._most, points.max(axis=1, initial=-np.inf))

    def result(self, method: str | None, group: FactorGroup) -> list[float]:
        if method in ("min", "max"):
            wants_least = (method == "min") != group.inverted
            return list(map(float, self._least if wants_least else self._most))
        if method == "mean" and isinstance(group.credit, TreeShap):
            # A Shapley value is already measured from the mean.
            return [0.0] * len(self._sums)
        return [steady(mean) for mean in (self._sums / self.count).tolist()]
