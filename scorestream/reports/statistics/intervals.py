"""95% intervals for Gini, KS and calibration. They take each count as one loan."""

import math
from dataclasses import dataclass

import numpy as np

from scorestream.reports.statistics.discrimination import Floats, ScoreCounts, captured, gini, ks

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A measured value, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def gini_estimate(counts: ScoreCounts) -> Estimate | None:
    """Return Gini with DeLong's interval, or None without two goods and two bads."""
    shares = captured(counts)
    value = gini(counts)
    if shares is None or value is None or min(counts.good_total, counts.bad_total) < 2:
        return None
    goods_reached, bads_reached = shares
    goods = counts.goods[counts.riskiest_first]
    bads = counts.bads[counts.riskiest_first]
    # For a loan at each score, the share of the other kind that it is rightly ranked against.
    goods_safer = 1 - goods_reached + goods / counts.good_total / 2
    bads_riskier = bads_reached - bads / counts.bad_total / 2
    auc_variance = _variance_of_mean(goods_safer, bads) + _variance_of_mean(bads_riskier, goods)
    margin = 2 * Z_95 * math.sqrt(auc_variance)
    return Estimate(value, max(value - margin, -1.0), min(value + margin, 1.0))


def _variance_of_mean(values: Floats, counts: Floats) -> float:
    mean = np.average(values, weights=counts)
    return float(np.average((values - mean) ** 2, weights=counts) / (counts.sum() - 1))


def ks_estimate(counts: ScoreCounts) -> Estimate | None:
    """Return KS with the interval of a difference of two shares, at the score where it is seen."""
    shares = captured(counts)
    value = ks(counts)
    if shares is None or value is None:
        return None
    goods_reached, bads_reached = shares
    widest = int(np.argmax(bads_reached - goods_reached))
    variance = _share_variance(goods_reached[widest], counts.good_total)
    variance += _share_variance(bads_reached[widest], counts.bad_total)
    margin = Z_95 * math.sqrt(variance)
    return Estimate(value, max(value - margin, 0.0), min(value + margin, 1.0))


def _share_variance(share: float, total: float) -> float:
    """Agresti and Caffo's added success and failure keep a share of 0 or 1 from seeming sure."""
    adjusted = (share * total + 1) / (total + 2)
    return adjusted * (1 - adjusted) / (total + 2)


def calibration_estimate(counts: ScoreCounts, bad_probabilities: Floats) -> Estimate | None:
    """Return observed over expected bads, with Wilson's interval for the observed bad rate."""
    bads = counts.bad_total
    loans = bads + counts.good_total
    expected_bads = float((counts.goods + counts.bads) @ bad_probabilities)
    if not expected_bads > 0:
        return None
    centre = (bads + Z_95**2 / 2) / (loans + Z_95**2)
    margin = Z_95 / (loans + Z_95**2) * math.sqrt(bads * (loans - bads) / loans + Z_95**2 / 4)
    expected_rate = expected_bads / loans
    low = max(centre - margin, 0.0)
    return Estimate(bads / expected_bads, low / expected_rate, (centre + margin) / expected_rate)
