"""Comparing two populations: stability over frozen bins, and approval rates between groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scorestream.reports.statistics.intervals import Z_95

PSI_LOOK = 0.10
PSI_ACT = 0.25
# Below this many records, chance alone often takes PSI past its thresholds.
TOO_FEW = 500


@dataclass(frozen=True)
class Psi:
    """A population stability index, and what each bin adds to it."""

    value: float
    smoothed: bool
    parts: list[float]


@dataclass(frozen=True)
class ImpactRatio:
    """A group's approval rate over the reference group's, with a 95% interval."""

    ratio: float
    low: float
    high: float


def psi(expected: ArrayLike, actual: ArrayLike) -> Psi:
    """Compare two sets of counts over the same bins. Neither may be all zeros.

    If a bin is empty on one side, 0.5 is added to every count on both. A bin that is empty on
    both sides is no part of either population, and is left out.
    """
    counts = np.array([expected, actual], dtype=np.float64)
    seen = counts.any(axis=0)
    used = counts[:, seen]
    smoothed = not used.all()
    if smoothed:
        used += 0.5
    before, after = used / used.sum(axis=1, keepdims=True)
    parts = np.zeros(counts.shape[1])
    parts[seen] = (after - before) * np.log(after / before)
    return Psi(float(parts.sum()), smoothed, parts.tolist())


def points_shift(expected: ArrayLike, actual: ArrayLike, points: ArrayLike) -> float:
    """Return how far a characteristic's mean points moved, given the counts in its bins."""
    counts = np.array([expected, actual], dtype=np.float64)
    before, after = counts / counts.sum(axis=1, keepdims=True)
    return float((after - before) @ np.asarray(points, dtype=np.float64))


def impact_ratio(
    approved: float, total: float, reference_approved: float, reference_total: float
) -> ImpactRatio | None:
    """Return the ratio with Katz's log interval, or None if the reference has no approvals."""
    if not (total and reference_approved):
        return None
    ratio = (approved / total) / (reference_approved / reference_total)
    # With no approvals the logarithm is undefined; half an approval gives the upper bound.
    counted = approved or 0.5
    centre = (counted / total) / (reference_approved / reference_total)
    variance = 1 / counted - 1 / total + 1 / reference_approved - 1 / reference_total
    margin = math.exp(Z_95 * math.sqrt(max(variance, 0.0)))
    return ImpactRatio(ratio, min(ratio, centre / margin), centre * margin)


def evidence(expected: Sequence[float], actual: Sequence[float]) -> float:
    """Return how surely two sets of counts come from different populations.

    Chance alone reaches x about once in e^x times, or less: this is Chernoff's bound on the tail
    of the two-sample G test. Unlike PSI it allows for the size of both samples.
    """
    before = sum(expected)
    after = sum(actual)
    if not (before and after):
        return 0.0
    statistic = 0.0
    freedom = -1
    for then, now in zip(expected, actual, strict=True):
        pooled = (then + now) / (before + after)
        freedom += pooled > 0
        if then:
            statistic += 2 * then * math.log(then / (before * pooled))
        if now:
            statistic += 2 * now * math.log(now / (after * pooled))
    if not 0 < freedom < statistic:
        return 0.0
    return (statistic - freedom - freedom * math.log(statistic / freedom)) / 2


def chance_psi(expected: Sequence[float], actual: Sequence[float]) -> float:
    """Return the PSI that two samples of these sizes show on average when nothing has moved."""
    freedom = sum(1 for then, now in zip(expected, actual, strict=True) if then or now) - 1
    return freedom * (1 / sum(expected) + 1 / sum(actual))
