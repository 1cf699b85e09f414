"""What a report says, apart from how it is shown. All text is plain text, never markup."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from numbers import Real
from typing import Literal

Tone = Literal["plain", "good", "warning", "bad"]


@dataclass(frozen=True)
class Text:
    """A paragraph. One with a tone stands out."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Facts:
    """Labelled values. Those that are None are left out."""

    items: Sequence[tuple[str, object]]

    def shown(self) -> list[tuple[str, str]]:
        return [(label, formatted(value)) for label, value in self.items if value is not None]


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    tone: Tone = "plain"
    note: str = ""


@dataclass(frozen=True)
class Headline:
    """The few figures that a reader should see first."""

    figures: Sequence[Figure]


@dataclass(frozen=True)
class Column:
    """A table's column. `format` is the format specification of its numbers."""

    name: str
    format: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of values. `tones` marks rows, by position."""

    columns: Sequence[Column | str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    tones: Mapping[int, Tone] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        records: Sequence[object],
        columns: Mapping[str, Column],
        title: str = "",
        tones: Sequence[Tone] = (),
    ) -> "Table":
        """Return a row for each record. `columns` is keyed by the attribute that each shows."""
        rows = [[getattr(record, name) for name in columns] for record in records]
        return cls(list(columns.values()), rows, title, dict(enumerate(tones)))

    def names(self) -> list[str]:
        return [column if isinstance(column, str) else column.name for column in self.columns]

    def numeric(self) -> list[bool]:
        """Return for each column whether it holds nothing but numbers."""
        return [
            all(row[position] is None or _is_number(row[position]) for row in self.rows)
            for position in range(len(self.columns))
        ]

    def shown(self) -> list[list[str]]:
        formats = ["" if isinstance(column, str) else column.format for column in self.columns]
        return [
            [formatted(value, spec) for value, spec in zip(row, formats, strict=True)]
            for row in self.rows
        ]


@dataclass(frozen=True)
class Series:
    """A chart's values, one for each label. None is a gap."""

    name: str
    values: Sequence[float | None]


@dataclass(frozen=True)
class Bars:
    """Upright bars, with the series side by side."""

    title: str
    labels: Sequence[str]
    series: Sequence[Series]
    format: str = ""
    x_title: str = ""


@dataclass(frozen=True)
class SignedBars:
    """Horizontal bars on either side of zero, coloured by whether they help or harm."""

    title: str
    labels: Sequence[str]
    values: Sequence[float | None]
    format: str = "+.1f"
    high_is_bad: bool = False


@dataclass(frozen=True)
class Lines:
    """Lines over numbers or evenly spaced labels. `marks` are named levels, such as thresholds."""

    title: str
    x: Sequence[float] | Sequence[str]
    series: Sequence[Series]
    format: str = ""
    x_format: str = ""
    x_title: str = ""
    marks: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class BarsWithLine:
    """Bars on the left axis, and a line on the right one."""

    title: str
    labels: Sequence[str]
    bars: Series
    line: Series
    format: str = ""
    line_format: str = ""
    x_title: str = ""


Chart = Bars | SignedBars | Lines | BarsWithLine
Block = Text | Facts | Headline | Table | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str = ""
    sections: Sequence[Section] = ()


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def formatted(value: object, spec: str = "") -> str:
    """Return a value as a report shows it. What is unknown shows as nothing."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.isoformat(sep=" ", timespec="seconds")
    if not isinstance(value, Real):
        return str(value)
    text = format(value, spec) if spec else f"{round(float(value), 6):.15g}"
    # What rounds to zero has no sign.
    return text if text.strip("+-0.%") else text.lstrip("+-")


def score_format(typical: float | None) -> str:
    """Return the format for mean scores, which may be points or probabilities."""
    return ".1f" if typical is None or abs(typical) >= 10 else ".4f"
