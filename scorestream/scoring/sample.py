"""What a version learns from a sample: baselines, bands and counts. No row is kept."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.inputs import MISSING
from scorestream.pmml.values import Column, Mask
from scorestream.scoring.config import Reference
from scorestream.scoring.engine.compiled import CompiledModel, Evaluation
from scorestream.scoring.engine.drift_bins import Binning, quantile_edges
from scorestream.scoring.engine.factors import Section
from scorestream.scoring.frames import to_arrow
from scorestream.scoring.inputs.arrow import find_columns, read_columns
from scorestream.scoring.inputs.records import Features
from scorestream.scoring.reasons.baselines import COMPUTED
from scorestream.scoring.scorer import calibrate
from scorestream.tables import Rows, Table, read_table

Sample = Callable[[], Iterator[Features]]
"""Reads the sample afresh at each call."""

# "Just above the cut-off" is the nearest tenth of those who pass it, and at least this many.
_NEAR_SHARE = 0.1
_NEAR_LEAST = 30


def open_sample(engine: CompiledModel, source: Any, reading: dict[str, Any]) -> Sample:
    """Return the sample in a file or a frame. It need not have the fields of knock-out rules."""
    if isinstance(source, str | PathLike):
        file = open_table(engine, source, reading)
        return lambda: (features for features, _ in read_features(engine, file))
    table = to_arrow(source, engine.reader.names)
    positions = find_columns(engine.reader.names, table.column_names, _required(engine))
    starts = range(0, table.num_rows, engine.chunk_rows)
    return lambda: (
        read_columns(engine.reader, table.slice(start, engine.chunk_rows), positions)
        for start in starts
    )


def open_table(engine: CompiledModel, path: Any, reading: dict[str, Any]) -> Table:
    """Return a file's table, if it has the fields that the model uses."""
    table = read_table(path, expected=list(engine.lines), **reading)
    required = _required(engine)
    if not (table.is_json and any(map(table.find, required))):
        for name in required:
            table.require(name)
    return table


def read_features(
    engine: CompiledModel, table: Table, numbers: Sequence[str] = (), texts: Sequence[str] = ()
) -> Iterator[tuple[Features, Rows]]:
    """Yield a table's features, beside rows that also have these other columns."""
    present = [item for item in engine.inputs if table.find(item.name)]
    positions = {item.name: position for position, item in enumerate(present)}
    numeric = [*(item.name for item in present if item.numeric), *numbers]
    for rows in table.rows(list(dict.fromkeys([*positions, *numbers, *texts])), numeric):
        features = read_columns(engine.reader, rows.data, positions)
        features.errors |= rows.faults
        yield features, rows


def _required(engine: CompiledModel) -> list[str]:
    return [name for name in engine.lines if name in engine.document.model.inputs]


class Survey:
    """Two passes over a sample: one for its bands and paths, one for each factor's points."""

    def __init__(self, engine: CompiledModel, sample: Sample, method: str | None) -> None:
        self._engine, self._sample, self._method = engine, sample, method
        self._scores: dict[Section, list[Column]] = defaultdict(list)
        self.baselines: dict[str, float] = {}
        score_edges, field_edges, branch_counts = self._first_pass()
        calibrate(engine, branch_counts)
        mean_points = self._second_pass(Binning(engine, field_edges))
        self.reference = Reference("", "", score_edges, field_edges, mean_points, branch_counts)

    def _evaluations(self) -> Iterator[tuple[Evaluation, Mask]]:
        first_error: InvalidApplication | None = None
        any_scored = False
        for features in self._sample():
            evaluation = self._engine.evaluate(features)
            scored = np.ones(evaluation.scope.size, bool)
            scored[list(evaluation.errors)] = False
            first_error = first_error or next(iter(evaluation.errors.values()), None)
            any_scored |= bool(scored.any())
            yield evaluation, scored
        if not any_scored:
            raise ScorestreamError(
                f"no row of the sample can be scored: {first_error or 'it is empty'}"
            )

    def _first_pass(self) -> tuple[list[float], dict[str, list[float]], list[list[int]]]:
        engine = self._engine
        banded = {f.fields[0] for f in engine.factors if f.characteristic is None}
        lines = [
            engine.lines[item.name]
            for item in engine.inputs
            if item.numeric and item.name in banded
        ]
        scores: list[Column] = []
        values: dict[int, list[Column]] = {line: [] for line in lines}
        counts = [forest.count_branches(np.empty((1, 0))) for forest in engine.forests]
        for evaluation, scored in self._evaluations():
            traces, features = evaluation.scope.traces, evaluation.features
            scores.append(evaluation.score[scored])
            for line, columns in values.items():
                columns.append(features.values[line, scored & (features.states[line] != MISSING)])
            for section in engine.sections:
                if trace := traces.get(section.part.source):
                    self._scores[section].append(evaluation.score[trace.rows][scored[trace.rows]])
            for forest, total in zip(engine.forests, counts, strict=True):
                if trace := traces.get(forest):
                    total += forest.count_branches(np.asarray(trace.detail)[:, scored[trace.rows]])
        field_edges = {
            engine.inputs[line].name: quantile_edges(np.concatenate(columns))
            for line, columns in values.items()
        }
        return quantile_edges(np.concatenate(scores)), field_edges, [c.tolist() for c in counts]

    def _second_pass(self, binning: Binning) -> dict[str, list[float]]:
        engine = self._engine
        windows = {section: self._window(np.concatenate(s)) for section, s in self._scores.items()}
        summaries = {section: _Summary(len(section.factors)) for section in windows}
        varying = [
            at for at, f in enumerate(engine.factors) if not f.characteristic or not f.limits
        ]
        by_bin = {at: np.zeros((2, len(binning.labels[at]))) for at in varying}
        needed = varying or self._method in COMPUTED
        for evaluation, scored in self._evaluations() if needed else ():
            bins = binning.bins(evaluation)
            for section, (low, high) in windows.items():
                if (trace := evaluation.scope.traces.get(section.part.source)) is None:
                    continue
                kept = scored[trace.rows]
                points, score = section.points(trace)[:, kept], evaluation.score[trace.rows][kept]
                summaries[section].add(points[:, (score >= low) & (score <= high)])
                for at, line in enumerate(points, section.first):
                    if at in by_bin:
                        found, size = bins[at, trace.rows][kept], len(binning.labels[at])
                        by_bin[at] += [np.bincount(found, w, size) for w in (line, None)]
        for section, summary in summaries.items():
            if summary.count and self._method in COMPUTED:
                names = [factor.name for factor in section.factors]
                values = summary.result(self._method, section.inverted)
                self.baselines.update(zip(names, values, strict=True))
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
        bands = self._engine.bands
        cut_off = bands.refer if bands.decline is None else bands.decline
        if cut_off is None:
            raise ScorestreamError(
                'model.toml [baselines]: method = "cutoff" needs a cut-off under [policy]'
            )
        passing = np.sort(scores[scores < cut_off if bands.high_is_bad else scores > cut_off])
        count = max(_NEAR_LEAST, math.ceil(_NEAR_SHARE * len(passing)))
        nearest = passing[-count:] if bands.high_is_bad else passing[:count]
        return (nearest[0], nearest[-1]) if len(nearest) else (np.inf, -np.inf)


class _Summary:
    def __init__(self, factors: int) -> None:
        self.count = 0
        self._sums = np.zeros(factors)
        self._least, self._most = np.full(factors, np.inf), np.full(factors, -np.inf)

    def add(self, points: Column) -> None:
        self.count += points.shape[1]
        self._sums += np.ascontiguousarray(points).sum(axis=1)
        self._least = np.minimum(self._least, points.min(axis=1, initial=np.inf))
        self._most = np.maximum(self._most, points.max(axis=1, initial=-np.inf))

    def result(self, method: str | None, inverted: bool) -> list[float]:
        if method in ("min", "max"):
            return list(map(float, self._least if (method == "min") != inverted else self._most))
        return [steady(mean) for mean in (self._sums / self.count).tolist()]


def steady(value: float) -> float:
    """Drop the last digits of a sum, which depend on how the sample was cut into batches."""
    return round(float(f"{value:.13g}"), 11) + 0.0
