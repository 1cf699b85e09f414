"""The scorecard: a fit's weights as points."""

from dataclasses import dataclass

import numpy as np

from scorestream.training.data.bins import Bins
from scorestream.training.data.columns import Column, Floats, Loans, Numbers
from scorestream.training.encoding import Plain
from scorestream.training.options import Scale
from scorestream.training.pipeline import Fitted


@dataclass(frozen=True)
class BinPoints:
    """A characteristic with points for each bin. `baseline` is their mean in training."""

    bins: Bins
    points: Floats
    baseline: float

    def score(self, column: Column) -> Floats:
        return self.points.take(self.bins.assign(column))


@dataclass(frozen=True)
class LinePoints:
    """A characteristic with `slope` points for each unit above the mean, and none if missing."""

    mean: float
    slope: float
    baseline: float = 0.0

    def score(self, column: Column) -> Floats:
        assert isinstance(column, Numbers)
        return np.nan_to_num(self.slope * (column.values - self.mean))


@dataclass(frozen=True)
class Card:
    """A score is `base_points` plus the points of each characteristic.

    Without a scale the loss was linear, and a score is the predicted target.
    """

    base_points: float
    characteristics: dict[str, BinPoints | LinePoints]
    scale: Scale | None

    def score(self, loans: Loans) -> Floats:
        scores = np.full(len(loans.target), self.base_points)
        for name, characteristic in self.characteristics.items():
            scores += characteristic.score(loans.columns[name])
        return scores


def card_of(fitted: Fitted, scale: Scale | None, decimals: int) -> Card:
    """Scale the weights. Only a table of scaled points is rounded, half up."""
    factor, offset = (scale.factor, scale.offset) if scale else (1.0, 0.0)
    exact = scale is None or any(isinstance(v, Plain) for v in fitted.variables.values())

    def rounded(points: Floats) -> Floats:
        return points if exact else np.floor(points * 10**decimals + 0.5) / 10**decimals

    characteristics: dict[str, BinPoints | LinePoints] = {}
    for name, variable in fitted.variables.items():
        points = factor * fitted.fit.weights[fitted.regression.columns[name]]
        if isinstance(variable, Plain):
            characteristics[name] = LinePoints(variable.mean, float(points[0]) / variable.deviation)
        else:
            points, binned = rounded(points), variable.binned
            baseline = round(float(binned.shares @ points), 9)
            characteristics[name] = BinPoints(binned.bins, points, baseline)
    base = rounded(offset + factor * fitted.fit.weights[:1])
    return Card(float(base[0]), characteristics, scale)
