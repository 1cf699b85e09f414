"""A version in a modeller's terms, for showing, comparing and monitoring it."""

from typing import Literal

import msgspec

Kind = Literal["scorecard", "segmented scorecard", "regression", "trees", "ensemble"]


class Input(msgspec.Struct, frozen=True):
    """A field that the model or a knock-out rule reads."""

    name: str
    numeric: bool
    used: bool
    """False for a field that is declared and validated, but has no effect on the result."""
    categories: tuple[str, ...] = ()
    """Every text that the model or a rule knows for the field."""
    cuts: tuple[float, ...] = ()
    """The finite numbers with which the model or a rule compares the field, in rising order."""
    is_date: bool = False
    """Whether it is a date, with or without a time."""


class Bin(msgspec.Struct, frozen=True):
    """An attribute of a scorecard, or a band of another model's input."""

    label: str
    points: float | None
    """None where the points vary within the bin."""
    code: str | None
    mean_points: float | None
    """The points if they are fixed, or else their mean in the sample."""


class Characteristic(msgspec.Struct, frozen=True):
    """A scorecard's characteristic, or an input field of another model."""

    name: str
    """Unique within the version."""
    field: str
    """The input field; several are joined by commas."""
    fields: tuple[str, ...]
    segment: str | None
    baseline: float | None
    bins: tuple[Bin, ...]


class Description(msgspec.Struct, frozen=True):
    """What the PMML amounts to. The scale, cut-offs, rules and wording are in Model.config."""

    kind: Kind
    characteristics: tuple[Characteristic, ...]
    initial_score: float | None
    score_range: tuple[float, float] | None
    """Bounds on the score, where the model has any."""
    high_is_bad: bool
    score_edges: tuple[float, ...]
    """Where each of a tally's score bands but the first begins."""
    score_labels: tuple[str, ...]
