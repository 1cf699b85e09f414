"""What to train, and the JSON forms of bins, scale and selection."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta

from scorestream.errors import ScorestreamError

T = TypeVar("T")

Encoding = Literal["dummy", "woe", "none"]
Loss = Literal["logistic", "linear"]
Optimizer = Literal["lbfgs", "newton", "barrier", "sqp"]
Method = Literal["auto", "monotone", "supervised", "equal-frequency", "equal-width"]
Direction = Literal["higher-is-better", "higher-is-worse"]
WeightKind = Literal["sampling", "count"]
RejectMethod = Literal["fuzzy", "parcelling"]
Part = Literal["trend", "bend", "categories", "apart"]
"""The independent parts of a variable's smoothed weights."""
Label = str | int | float | bool

MOST_BINS = 200
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Threshold = Annotated[float, Meta(ge=0, le=1e300)]


@dataclass(frozen=True)
class Options:
    """The options of `scorestream train`, with its JSON ones as plain dicts and lists."""

    target: str
    bad: Label | Sequence[Label] | None = None
    weight: str | None = None
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    force: Sequence[str] = ()
    bins: Mapping[str, Any] = field(default_factory=dict)
    binning: Method = "auto"
    max_bins: int | None = None
    encoding: Encoding = "dummy"
    loss: Loss = "logistic"
    optimizer: Literal["auto"] | Optimizer = "auto"
    constraints: Mapping[str, Any] | Sequence[Mapping[str, Any]] = ()
    scale: Mapping[str, float] | None = None
    decimals: int = 0
    selection: Mapping[str, Any] | None = None
    good: Label | Sequence[Label] | None = None
    weight_kind: WeightKind = "sampling"
    min_share: float | None = None
    max_variables: int | None = None
    reject_method: RejectMethod = "fuzzy"
    reject_odds: float = 2.0

    def __post_init__(self) -> None:
        choices = {
            "binning": get_args(Method),
            "encoding": get_args(Encoding),
            "loss": get_args(Loss),
            "optimizer": ("auto", *get_args(Optimizer)),
            "weight_kind": get_args(WeightKind),
            "reject_method": get_args(RejectMethod),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ScorestreamError(f"{name} must be one of {', '.join(allowed)}")
        if self.max_bins is not None and not 2 <= self.max_bins <= MOST_BINS:
            raise ScorestreamError(f"--max-bins must be from 2 to {MOST_BINS}")
        if self.min_share is not None and not 0 <= self.min_share <= 0.5:
            raise ScorestreamError("--min-share must be from 0 to 0.5; 5% is 0.05")
        if self.max_variables is not None and self.max_variables < 1:
            raise ScorestreamError("--max-variables must be at least 1")
        if not 0.01 <= self.reject_odds <= 100:
            raise ScorestreamError("--reject-odds must be from 0.01 to 100")
        if not 0 <= self.decimals <= 9:
            raise ScorestreamError("--decimals must be from 0 to 9")
        if self.constraints and self.encoding != "dummy":
            raise ScorestreamError(
                "Constraints are on bins' weights, so they need --encoding dummy"
            )
        if self.bins and self.encoding == "none":
            raise ScorestreamError("--encoding none uses no bins; leave out --bins")
        if self.scale is not None and self.loss == "linear":
            raise ScorestreamError("--scale converts log-odds, which --loss linear does not give")


def parsed(value: object, kind: type[T], place: str) -> T:
    """Return plain JSON values as this type, or say what is wrong with them."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`", "").replace("$.", "").replace(" - at", " at")
        problem = problem.replace("Object missing required field", "missing key")
        problem = problem.replace("Object contains unknown field", "unknown key")
        raise ScorestreamError(f"{place}: {problem[0].lower()}{problem[1:]}") from None


class PointsScale(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`scaled_value` points stand for good:bad `odds`, and `pdo` more for twice those odds."""

    scaled_value: Annotated[float, Meta(ge=-1e9, le=1e9)] = msgspec.field(name="scaledValue")
    odds: Positive
    pdo: Positive

    @property
    def factor(self) -> float:
        return self.pdo / math.log(2)

    @property
    def offset(self) -> float:
        return self.scaled_value - self.factor * math.log(self.odds)


DEFAULT_SCALE = PointsScale(600, 50, 20)


class SelectionOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stepwise selection. Thresholds are p-values, or falls in mean loss."""

    max_step: Annotated[int, Meta(ge=0)] | None = None
    slentry: Threshold | None = None
    slstay: Threshold | None = None
    criterion: Literal["marginal_contribution", "score_test", "f_test"] | None = None


class BinRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One variable's entry in a bins file: its cuts or groups, or how to find them."""

    cuts: Annotated[tuple[Finite, ...], Meta(max_length=MOST_BINS)] | None = None
    groups: Annotated[list[list[str | bool | Finite]], Meta(max_length=MOST_BINS)] | None = None
    special: Annotated[tuple[Finite, ...], Meta(max_length=MOST_BINS)] | None = None
    method: Method | None = None
    max_bins: Annotated[int, Meta(ge=2, le=MOST_BINS)] | None = None
    min_share: Annotated[float, Meta(ge=0, le=0.5)] | None = None
    direction: Direction | None = None
    smoothing: dict[Part, Annotated[float, Meta(ge=1e-4, le=100)]] | None = None

    def __post_init__(self) -> None:
        if any(low >= high for low, high in pairwise(self.cuts or ())):
            raise ValueError("cuts must be in ascending order, with none repeated")
        if len(set(self.special or ())) < len(self.special or ()):
            raise ValueError("a special value is listed twice")
        if self.groups is not None and (self.cuts is not None or self.special or self.direction):
            raise ValueError("groups go with no cuts, special values or direction")
        if not all(self.groups or ()):
            raise ValueError("a group is empty")
        if self.manual and (self.method or self.max_bins or self.min_share is not None):
            raise ValueError("method, max_bins and min_share go with neither cuts nor groups")

    @property
    def manual(self) -> bool:
        """Whether the rule gives the bins themselves."""
        return self.cuts is not None or self.groups is not None
