"""How well a score ranks risk. Every measure works from counts per distinct score."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """Accounts at each distinct score, ascending. `unknown` are those without an outcome yet."""

    scores: Floats
    goods: Floats
    bads: Floats
    unknown: Floats
    high_is_bad: bool = False

    @classmethod
    def of(
        cls,
        scores: ArrayLike,
        bad: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        high_is_bad: bool = False,
    ) -> Self:
        """Count accounts, given for each whether it went bad: 1, 0, or NaN if that is unknown."""
        outcome = np.asarray(bad, dtype=np.float64)
        weight = 1.0 if weights is None else np.asarray(weights, dtype=np.float64)
        parts = (kind * weight for kind in (outcome == 0, outcome == 1, np.isnan(outcome)))
        return cls.from_totals(scores, *parts, high_is_bad=high_is_bad)

    @classmethod
    def from_totals(
        cls,
        scores: ArrayLike,
        goods: ArrayLike,
        bads: ArrayLike,
        unknown: ArrayLike | None = None,
        *,
        high_is_bad: bool = False,
    ) -> Self:
        """Add up totals that come in any order and may repeat a score. NaN scores are left out."""
        values = np.asarray(scores, dtype=np.float64)
        if unknown is None:
            unknown = np.zeros(len(values))
        parts = [np.asarray(part, dtype=np.float64) for part in (goods, bads, unknown)]
        counted = np.isfinite(values) & (parts[0] + parts[1] + parts[2] > 0)
        distinct, position = np.unique(values[counted], return_inverse=True)
        good, bad, rest = (
            np.bincount(position, part[counted], len(distinct)).astype(np.float64) for part in parts
        )
        return cls(distinct, good, bad, rest, high_is_bad)

    def __add__(self, other: Self) -> Self:
        return self.from_totals(
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.goods, other.goods]),
            np.concatenate([self.bads, other.bads]),
            np.concatenate([self.unknown, other.unknown]),
            high_is_bad=self.high_is_bad,
        )

    @property
    def accounts(self) -> Floats:
        return self.goods + self.bads + self.unknown

    @property
    def total(self) -> float:
        return float(self.accounts.sum())

    @property
    def good_total(self) -> float:
        return float(self.goods.sum())

    @property
    def bad_total(self) -> float:
        return float(self.bads.sum())

    @property
    def bad_rate(self) -> float | None:
        return ratio(self.bad_total, self.good_total + self.bad_total)

    @property
    def mean_score(self) -> float | None:
        return ratio(float(self.scores @ self.accounts), self.total)

    @property
    def riskiest_first(self) -> slice:
        """Puts an array that is in score order into the order in which a cut-off declines."""
        return slice(None, None, -1 if self.high_is_bad else 1)


def ratio(part: float, whole: float) -> float | None:
    """Return the quotient, or None where there is nothing to divide by."""
    return float(part / whole) if whole else None


def captured(counts: ScoreCounts) -> tuple[Floats, Floats] | None:
    """Return the shares of all goods and of all bads reached at each score, riskiest first."""
    if not (counts.good_total and counts.bad_total):
        return None
    order = counts.riskiest_first
    return (
        np.cumsum(counts.goods[order]) / counts.good_total,
        np.cumsum(counts.bads[order]) / counts.bad_total,
    )


def ks(counts: ScoreCounts) -> float | None:
    """Return the widest lead of bads over goods. A score that ranks backwards gets 0."""
    shares = captured(counts)
    if shares is None:
        return None
    goods, bads = shares
    return float((bads - goods)[:-1].max(initial=0.0))


def auc(counts: ScoreCounts) -> float | None:
    """Return the chance that a bad account has a riskier score than a good one. Ties count half."""
    shares = captured(counts)
    if shares is None:
        return None
    goods, bads = (np.concatenate([[0.0], share]) for share in shares)
    return float(np.trapezoid(bads, goods))


def gini(counts: ScoreCounts) -> float | None:
    """Return 2 AUC - 1, which is negative for a score that ranks backwards."""
    area = auc(counts)
    return None if area is None else 2 * area - 1


def calibration(counts: ScoreCounts, bad_probabilities: ArrayLike) -> float | None:
    """Return observed over expected bads, given the probability that each score promises."""
    expected = (counts.goods + counts.bads) @ np.asarray(bad_probabilities, dtype=np.float64)
    return ratio(counts.bad_total, float(expected))


def observed_pdo(counts: ScoreCounts) -> float | None:
    """Return the points that really double the odds, by logistic regression on the score.

    It is negative if the score ranks backwards, and None if no finite slope fits.
    """
    good_scores = counts.scores[counts.goods > 0]
    bad_scores = counts.scores[counts.bads > 0]
    if not (len(good_scores) and len(bad_scores)):
        return None
    if good_scores[0] >= bad_scores[-1] or bad_scores[0] >= good_scores[-1]:
        return None
    slope = _log_odds_slope(counts)
    if slope is None or abs(slope) * np.ptp(counts.scores) < 1e-9:
        return None
    return math.log(2) / (-slope if counts.high_is_bad else slope)


def _log_odds_slope(counts: ScoreCounts) -> float | None:
    """Fit the log-odds of a good outcome by Newton's method, on a standardised score."""
    known = counts.goods + counts.bads
    centred = counts.scores - np.average(counts.scores, weights=known)
    spread = math.sqrt(np.average(centred**2, weights=known))
    design = np.column_stack([np.ones(len(centred)), centred / spread])
    fit = np.array([math.log(counts.good_total / counts.bad_total), 0.0])
    for _ in range(200):
        good = 0.5 + 0.5 * np.tanh(design @ fit / 2)
        curvature = (design.T * (known * good * (1 - good))) @ design
        step = np.linalg.lstsq(curvature, design.T @ (counts.goods - known * good))[0]
        # A full step from a poor start can overshoot into the flat part of the likelihood.
        fit += step / max(1.0, float(np.abs(step).max()))
        if np.abs(step).max() < 1e-10:
            return float(fit[1] / spread)
    return None
