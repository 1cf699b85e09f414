"""Validating a model on loans that it was not trained on, as a whole and by period or segment."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scorestream.reports.loans import ScoredLoans
from scorestream.reports.statistics.bands import band_edges, band_indexes, bands
from scorestream.reports.statistics.discrimination import Floats, ScoreCounts, ratio
from scorestream.reports.statistics.drift import characteristic_drifts, score_drift
from scorestream.reports.statistics.intervals import (
    Estimate,
    calibration_estimate,
    gini_estimate,
    ks_estimate,
)
from scorestream.reports.verdict import Check, Level, Verdict, check_performance, check_stability
from scorestream.scoring import Model, Scores, Tally

_BANDS = 10


@dataclass(frozen=True)
class CalibrationBand:
    """The loans with a known outcome in one band of scores."""

    label: str
    loans: int
    bads: int
    expected_bads: float | None
    bad_rate: float | None
    expected_bad_rate: float | None


@dataclass(frozen=True)
class SegmentResult:
    """How the model does on some of the file's rows, or on all."""

    name: str
    verdict: Verdict
    rows: int
    bads: int
    bad_rate: float | None
    gini: Estimate | None
    ks: Estimate | None
    calibration: Estimate | None
    """Observed over expected bads."""
    psi: float | None
    characteristics: dict[str, float | None]
    """Each characteristic's PSI."""
    bands: list[CalibrationBand]


@dataclass(frozen=True)
class Validation:
    """`baseline` says what each PSI compares with: the "sample", or else the "whole file"."""

    verdict: Verdict
    baseline: str
    errors: int
    without_outcome: int
    whole: SegmentResult
    segments: list[SegmentResult]


def validate(
    model: Model, loans: ScoredLoans, bad: Floats, segments: Mapping[str, NDArray[np.intp]]
) -> tuple[Validation, ScoreCounts]:
    """Return the validation, and the counts that its charts are drawn from.

    `bad` is 1, 0 or NaN for each loan, and `segments` has each one's positions among the loans.
    """
    counts = ScoreCounts.of(loans.scores.score, bad, high_is_bad=model.high_is_bad)
    edges = band_edges(counts, "frequency", _BANDS)
    whole = _segment("All", model, loans.scores, bad, edges, model.reference)
    baseline = model.reference or model.tally(loans.scores)
    parts = [
        _segment(name, model, loans.scores.take(rows), bad[rows], edges, baseline)
        for name, rows in segments.items()
    ]
    checks = [*whole.verdict.checks, *([_check_segments(parts)] if parts else [])]
    validation = Validation(
        verdict=Verdict.of(checks),
        baseline="sample" if model.reference else "whole file",
        errors=len(loans.errors),
        without_outcome=int(np.isnan(bad).sum()),
        whole=whole,
        segments=parts,
    )
    return validation, counts


def _segment(
    name: str, model: Model, scores: Scores, bad: Floats, edges: list[float], baseline: Tally | None
) -> SegmentResult:
    counts = ScoreCounts.of(scores.score, bad, high_is_bad=model.high_is_bad)
    promised = _mean_probabilities(counts, scores, bad)
    tally = model.tally(scores)
    baseline = baseline or model.empty_tally()
    score_psi = score_drift(model.description, baseline, tally).psi
    drifts = characteristic_drifts(model.description, baseline, tally)
    psis = {drift.name: drift.psi for drift in drifts}
    stability = check_stability({"the score": score_psi, **psis})
    return SegmentResult(
        name=name,
        verdict=Verdict.of([*check_performance(counts, promised), stability]),
        rows=len(scores),
        bads=round(counts.bad_total),
        bad_rate=counts.bad_rate,
        gini=gini_estimate(counts),
        ks=ks_estimate(counts),
        calibration=None if promised is None else calibration_estimate(counts, promised),
        psi=score_psi,
        characteristics=psis,
        bands=calibration_bands(counts, promised, edges),
    )


def _mean_probabilities(counts: ScoreCounts, scores: Scores, bad: Floats) -> Floats | None:
    """The mean bad probability of the loans with an outcome, at each distinct score."""
    known = ~np.isnan(bad)
    probabilities = scores.bad_probability[known]
    if np.isnan(probabilities).any():
        return None
    positions = np.searchsorted(counts.scores, scores.score[known])
    sums = np.bincount(positions, probabilities, len(counts.scores))
    means: Floats = sums / np.maximum(counts.goods + counts.bads, 1)
    return means


def calibration_bands(
    counts: ScoreCounts, promised: Floats | None, edges: list[float]
) -> list[CalibrationBand]:
    """Return expected against observed bads, riskiest band first.

    `promised` is the bad probability at each distinct score, or None if the model gives none.
    """
    rows = bands(counts, edges)
    expected: list[float | None] = [None] * len(rows)
    if promised is not None:
        weights = (counts.goods + counts.bads) * promised
        sums = np.bincount(band_indexes(counts, edges), weights, len(rows))
        expected = sums[counts.riskiest_first].tolist()
    return [
        CalibrationBand(
            label=band.label,
            loans=round(band.goods + band.bads),
            bads=round(band.bads),
            expected_bads=bads,
            bad_rate=band.bad_rate,
            expected_bad_rate=None if bads is None else ratio(bads, band.goods + band.bads),
        )
        for band, bads in zip(rows, expected, strict=True)
    ]


def _check_segments(segments: list[SegmentResult]) -> Check:
    """A model that fails on one segment fails. A segment's population may differ, by its nature."""

    def failing(segment: SegmentResult, level: Level) -> list[str]:
        checks = (check for check in segment.verdict.checks if check.subject != "stability")
        return [check.subject for check in checks if check.level == level]

    levels: tuple[Level, ...] = ("act", "look")
    for level in levels:
        found = [
            f"{segment.name} ({', '.join(subjects)})"
            for segment in segments
            if (subjects := failing(segment, level))
        ]
        if found:
            return Check("segments", level, f"The model falls short in {'; '.join(found)}.")
    judged = sum(bool(failing(segment, "pass")) for segment in segments)
    message = f"{judged} of {len(segments)} have enough loans to judge."
    return Check("segments", "pass" if judged else "not judged", message)
