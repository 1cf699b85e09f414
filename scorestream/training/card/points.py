"""The scorecard: a fit's weights as points, and the baselines of its reasons."""

from dataclasses import dataclass

import numpy as np

from scorestream.pmml.native.maths import sum_as_decimal
from scorestream.training.data.bins import Binned, Bins, Ranges
from scorestream.training.data.columns import Column, Floats, PastLoans
from scorestream.training.encoding import Plain
from scorestream.training.options import PointsScale
from scorestream.training.pipeline import Fitted


@dataclass(frozen=True)
class BinPoints:
    """A characteristic with points for each bin."""

    bins: Bins
    points: Floats
    baseline: float

    def score(self, column: Column) -> Floats:
        return self.points.take(self.bins.assign(column))


@dataclass(frozen=True)
class LinePoints:
    """A characteristic with `slope` points for each unit above the mean, and none if missing."""

    variable: Plain
    slope: float
    baseline: float = 0.0

    def score(self, column: Column) -> Floats:
        return self.slope * self.variable.centred(column)


Points = BinPoints | LinePoints


@dataclass(frozen=True)
class PointsCard:
    """A score is `base_points` plus the points of each characteristic.

    Without a scale the loss was linear, and a score is the predicted target.
    """

    base_points: float
    characteristics: dict[str, Points]
    scale: PointsScale | None

    def score(self, loans: PastLoans) -> Floats:
        scores = np.full(len(loans), self.base_points)
        for name, characteristic in self.characteristics.items():
            scores += characteristic.score(loans.columns[name])
        return sum_as_decimal(scores)

    def special_codes(self) -> dict[str, tuple[float, ...]]:
        """Return the special values of each characteristic that has some."""
        return {
            name: points.bins.special
            for name, points in self.characteristics.items()
            if isinstance(points, BinPoints) and isinstance(points.bins, Ranges)
            if points.bins.special
        }


def card_of(fitted: Fitted, scale: PointsScale | None, decimals: int) -> PointsCard:
    """Scale the weights. Only a table of scaled points is rounded, half up."""
    factor = scale.factor if scale else 1.0
    offset = scale.offset if scale else 0.0
    is_exact = scale is None or any(isinstance(v, Plain) for v in fitted.variables.values())
    rounding = 0.0 if is_exact else 0.5 / 10**decimals

    def rounded(points: Floats) -> Floats:
        return points if is_exact else np.floor(points * 10**decimals + 0.5) / 10**decimals

    characteristics: dict[str, Points] = {}
    for name, variable in fitted.variables.items():
        points = factor * fitted.fit.weights[fitted.regression.columns[name]]
        if isinstance(variable, Plain):
            characteristics[name] = LinePoints(variable, float(points[0]) / variable.deviation)
        else:
            points = rounded(points)
            baseline = _baseline(variable.binned, points, rounding)
            characteristics[name] = BinPoints(variable.binned.bins, points, baseline)
    base = rounded(offset + factor * fitted.fit.weights[:1])
    return PointsCard(float(base[0]), characteristics, scale)


def _baseline(binned: Binned, points: Floats, rounding: float) -> float:
    """Return the mean points, lowered where they would give a reason that is not true."""
    baseline = round(float(binned.shares @ points), 9)
    # Missing values may lift the mean above every real one, but the best real value is no fault.
    baseline = min(baseline, float(max(points[: binned.bins.ordinary], default=baseline)))
    # A shortfall no larger than the rounding of the points may be nothing else.
    return float(points[points >= baseline - rounding].min(initial=baseline))
