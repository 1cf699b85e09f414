"""A points table: what is imported from a sheet, and what is exported to a sheet or to SQL."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

ValueKind = Literal["number", "whole number", "text"]


@dataclass(frozen=True)
class Range:
    """The numbers between two edges. An infinite edge is never included."""

    low: float
    high: float
    includes_low: bool
    includes_high: bool

    def __contains__(self, number: float) -> bool:
        above_low = number > self.low or (self.includes_low and number == self.low)
        return above_low and (number < self.high or (self.includes_high and number == self.high))

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)


@dataclass(frozen=True)
class BinCondition:
    """The values that belong to one bin."""

    ranges: tuple[Range, ...] = ()
    numbers: tuple[float, ...] = ()
    """Single numbers. Each is taken out of any range of another bin that holds it."""
    categories: tuple[str, ...] = ()
    """In a numeric characteristic, the words that count as a missing value."""
    missing: bool = False
    any_other: bool = False
    """Whether it takes each value, but a missing one, that no other bin has."""


@dataclass(frozen=True)
class PointsBin:
    """One row of a points table."""

    condition: BinCondition
    points: float
    code: str | None


@dataclass(frozen=True)
class PointsCharacteristic:
    """The bins of one input field. A value that is in none of them cannot be scored."""

    name: str
    field: str
    kind: ValueKind
    bins: tuple[PointsBin, ...]
    baseline: float | None
    """The points against which a reason is measured, or None if it gives no reasons."""


@dataclass(frozen=True)
class PointsTable:
    """A card whose score is its base points plus the points of one bin of each characteristic."""

    base_points: float
    characteristics: tuple[PointsCharacteristic, ...]
    high_is_bad: bool
    notes: list[str] = field(default_factory=list)
    """What its reader should know of how it was made, one sentence each."""

    @property
    def score_range(self) -> tuple[float, float]:
        points = [[bin.points for bin in each.bins] for each in self.characteristics]
        return self.base_points + sum(map(min, points)), self.base_points + sum(map(max, points))


def best_points(bins: Sequence[PointsBin], high_is_bad: bool) -> float:
    """Return the points of the best bin, leaving aside one that holds only missing values.

    Measured against that one, an applicant with the best real value would be given it as a reason.
    """
    with_values = [bin for bin in bins if bin.condition != BinCondition(missing=True)]
    return (min if high_is_bad else max)(bin.points for bin in with_values or bins)


def number_text(number: float) -> str:
    """Return the shortest text that reads back as exactly this number."""
    return repr(number + 0.0).removesuffix(".0")
