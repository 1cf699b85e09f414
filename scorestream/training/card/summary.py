"""What report.json holds."""

import msgspec

from scorestream.reports import Band
from scorestream.training.options import Scale
from scorestream.training.regression.stepwise import Step


class BinCounts(msgspec.Struct, frozen=True):
    """One set's loans in a bin. `rate` is their bad rate, or the mean of a numeric target."""

    count: float
    share: float
    rate: float | None
    woe: float | None


class BinRow(msgspec.Struct, frozen=True):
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


class VariableRow(msgspec.Struct, frozen=True):
    """A variable has `bins`, or a `coefficient` and a `mean`. With WOE, bins and a coefficient."""

    name: str
    training: Strength
    test: Strength | None
    p_value: float | None
    coefficient: float | None
    standard_error: float | None
    mean: float | None = None
    grouped: bool = False
    bins: list[BinRow] = []
    constraints: list[str] = []


class Performance(msgspec.Struct, frozen=True):
    """Of one set. The measures of ranking use the card's points, and need goods and bads."""

    count: float
    mean_loss: float
    bad_rate: float | None = None
    auc: float | None = None
    gini: float | None = None
    ks: float | None = None
    bands: list[Band] = []


class Summary(msgspec.Struct, frozen=True):
    """`intercept` and `weights` are unscaled and unrounded, and run towards the good outcome."""

    selected: list[str]
    path: list[str]
    intercept: float
    weights: dict[str, float | list[float]]
    warnings: list[str]
    messages: list[str]
    left_out: dict[str, str]
    target: str
    bad: str | None
    encoding: str
    loss: str
    optimizer: str
    constraints_ignored: bool
    scale: Scale | None
    base_points: float
    training: Performance
    test: Performance | None
    variables: list[VariableRow]
    criterion: str | None
    steps: list[Step]

    def notes(self) -> list[str]:
        """Return all that the modeller should be told, with the warnings last."""
        return [
            *self.messages,
            *(f"Left out {name}: {reason}" for name, reason in self.left_out.items()),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
