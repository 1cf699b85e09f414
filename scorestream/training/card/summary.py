"""What report.json holds."""

import msgspec

from scorestream.reports import Band
from scorestream.reports.validation import CalibrationBand
from scorestream.training.data.provenance import Provenance
from scorestream.training.options import PointsScale
from scorestream.training.regression.stepwise import Step
from scorestream.training.rejects import RejectInference


class BinCounts(msgspec.Struct, frozen=True):
    """One set's loans in a bin. `rate` is their bad rate, or the mean of a numeric target."""

    count: float
    share: float
    rate: float | None
    woe: float | None


class BinSummary(msgspec.Struct, frozen=True):
    """`index` is the bin's number in constraints."""

    index: int
    label: str
    weight: float
    points: float
    training: BinCounts
    test: BinCounts | None


class Strength(msgspec.Struct, frozen=True):
    """`marginal_contribution` is the rise in one set's mean loss on refitting without it."""

    information_value: float | None
    marginal_contribution: float


class VariableSummary(msgspec.Struct, frozen=True):
    """A variable has `bins`, or a `coefficient` and a `mean`. With WOE, bins and a coefficient."""

    name: str
    training: Strength
    test: Strength | None
    p_value: float | None
    coefficient: float | None
    standard_error: float | None
    mean: float | None = None
    grouped: bool = False
    bins: list[BinSummary] = []
    constraints: list[str] = []

    def unscaled_weights(self) -> float | list[float]:
        """Return the coefficient if there is one, and otherwise each bin's weight."""
        return [row.weight for row in self.bins] if self.coefficient is None else self.coefficient


class Performance(msgspec.Struct, frozen=True):
    """Of one set. The measures of ranking use the card's points, and need goods and bads.

    Rejects count in the training set's `mean_loss`, and in none of its other figures.
    """

    count: float
    mean_loss: float
    bad_rate: float | None = None
    auc: float | None = None
    gini: float | None = None
    ks: float | None = None
    bands: list[Band] = []
    calibration: list[CalibrationBand] = []


class Summary(msgspec.Struct, frozen=True):
    """`intercept` and `weights` are unscaled and unrounded, and run towards the good outcome."""

    selected: list[str]
    path: list[str]
    intercept: float
    weights: dict[str, float | list[float]]
    warnings: list[str]
    messages: list[str]
    left_out: dict[str, str]
    left_out_information_values: dict[str, float | None]
    """Over narrow bins, and so somewhat above what merged bins would have."""
    data: list[Provenance]
    target: str
    bad: str | None
    encoding: str
    loss: str
    optimizer: str
    constraints_ignored: bool
    scale: PointsScale | None
    base_points: float
    training: Performance
    test: Performance | None
    rejects: RejectInference | None
    variables: list[VariableSummary]
    correlations: dict[str, dict[str, float]]
    """Between the points of each two variables."""
    criterion: str | None
    steps: list[Step]

    def notes(self) -> list[str]:
        """Return all that the modeller should be told, with the warnings last."""
        return [
            *self.messages,
            *(f"Left out {name}: {reason}" for name, reason in self.left_out.items()),
            *([self.rejects.assumption()] if self.rejects else []),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
