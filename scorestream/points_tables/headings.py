"""The header of a points table: which row it is, and what each column holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xlsxwriter.utility import xl_rowcol_to_cell

from scorestream.errors import ScorestreamError
from scorestream.tables.header import HEAD_ROWS
from scorestream.tables.rows import Sheet

# The names of each column, the surest first.
_FIELD_NAMES = (
    "field|input",
    "original feature name",
    "(variables?|var|features?|predictors?)( name)?|变量名?称?|特征|merkmal",
    "characteristics?( name)?",
    "factors?|parameters?|column( name)?|name",
)
_LABEL_NAMES = (
    "bin (labels?|range)",
    "bins?|binning|分箱|区间|ausprägung",
    "(value )?ranges?|intervals?|bands?|buckets?|conditions?|cut ?points?",
    "category name|categor(y|ies)|values?|levels?|class(es)?|klasse",
    "attributes?( name| value)?",
    "labels?|groups?|criteria",
)
_KNOWN_NAMES = "|".join(_FIELD_NAMES + _LABEL_NAMES)
_LOW_NAMES = r"(bin |range )?(min(imum)?|low(er)?|left|from|start)( (value|bound|limit|edge))?"
_HIGH_NAMES = r"(bin |range )?(max(imum)?|high|upper|right|to|end)( (value|bound|limit|edge))?"
_POINTS_WORD = re.compile(r"\b(points?|scores?|pts|punkte)\b|得分|分数|评分")
_NOT_POINTS = re.compile(r"\b(base(line)?|neutral|max|min|mean|avg|average|range|cut|share|per)\b")
DUMMY = re.compile(r"([^:=<>]+?) ?[:=] ?(.+)")
WRITTEN_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


class Cell(NamedTuple):
    """A cell's text, and its place as a spreadsheet names it."""

    text: str
    place: str

    def __str__(self) -> str:
        text = " ".join(self.text.split())
        return f"{self.place} ({text[:80]})" if text else self.place


@dataclass(frozen=True)
class Columns:
    """The position of each column that has a meaning."""

    points: int
    label: int | None
    low: int | None
    high: int | None
    variable: int | None
    name: int | None
    kind: int | None
    code: int | None
    wording: int | None
    baseline: int | None
    operator: int | None
    weight: int | None
    segment: int | None


class Headings:
    """A sheet, read under one of its rows as the header."""

    def __init__(self, sheet: Sheet, header_row: int, points_column: str | None) -> None:
        self.sheet = sheet
        self.header_row = header_row
        self.header = sheet.rows[header_row]
        self.columns = self._find_columns(points_column)
        self.has_dummies_alone = (
            self.columns.variable is None
            and self.columns.label is not None
            and self._holds_dummies(self.columns.label)
        )
        """Whether each label names its own variable, as `grade:A` does."""

    def cell(self, row: int, column: int | None) -> Cell:
        """Return a cell, which is empty where the table has no such column."""
        if column is None:
            return Cell("", f"row {row + self.sheet.first_row + 1}")
        cells = self.sheet.rows[row]
        text = cells[column] if column < len(cells) else ""
        return Cell(text, f"cell {xl_rowcol_to_cell(max(row + self.sheet.first_row, 0), column)}")

    def segments(self) -> set[str]:
        """Return the names under a heading such as `Segment`."""
        return set() if self.columns.segment is None else set(self._body(self.columns.segment))

    def written_points(self) -> list[str]:
        """Return the cells under the heading of the points."""
        return self._body(self.columns.points)

    def _find_columns(self, points_column: str | None) -> Columns:
        names = [*map(plain_name, self.header)]
        points = self._points_column(names, points_column)
        variables = [*_matching(names, _FIELD_NAMES)]
        labels = [*_matching(names, _LABEL_NAMES)]
        low = _first(names, _LOW_NAMES)
        high = _first(names, _HIGH_NAMES)
        if low is None or high is None:
            low = high = None
        # SAS numbers its groups, and gives their labels in another column.
        labels.sort(key=self._holds_only_counters)
        if not labels and low is None:
            unnamed = [at for at in self._text_columns(points) if at not in variables]
            labels = [at for at in variables if self._holds_dummies(at)] or unnamed[-1:]
            variables = [at for at in variables if at not in labels]
        if not labels and low is None:
            raise ScorestreamError(f"row {self.header_row + 1} names no column of bins")
        label = labels[0] if labels else None
        if not variables:
            first_of_bin = min(at for at in (label, low) if at is not None)
            unnamed = [at for at in self._text_columns(len(names)) if not names[at] and at != label]
            variables = self._text_columns(first_of_bin)[-1:] or unnamed[:1]
        name = _first(names, "characteristic")
        return Columns(
            points=points,
            label=label,
            low=low,
            high=high,
            variable=variables[0] if variables else None,
            name=name if name in variables[1:] else None,
            kind=_first(names, "(variable |data )?type"),
            code=_first(names, "reason code"),
            wording=_first(names, "reason( text| wording)?"),
            baseline=_first(names, "baseline( score| points)?|neutral (score|points)"),
            operator=_first(names, "operator|op|comparison"),
            weight=_first(names, r"weight(ing)?( \(?%\)?)?"),
            segment=_first(names, "segment( name)?|sub ?population"),
        )

    def _points_column(self, names: list[str], wanted: str | None) -> int:
        found = _points_columns(self.header, wanted)
        for word in ("final", "rounded"):
            if len(found) > 1:
                found = [at for at in found if word in names[at].split()] or found
        if len(found) > 1:
            cells = " and ".join(str(self.cell(self.header_row, at)) for at in found)
            if len({names[at] for at in found}) == 1:
                raise ScorestreamError(f"{cells} head two tables; put one below the other")
            raise ScorestreamError(f"{cells} may each hold the points; name one with --points")
        return found[0]

    def _body(self, column: int) -> list[str]:
        rows = self.sheet.rows[self.header_row + 1 :]
        return [row[column] for row in rows if column < len(row) and row[column]]

    def _holds_only_counters(self, column: int) -> bool:
        return all(re.fullmatch(r"-?\d+", text) for text in self._body(column))

    def _holds_dummies(self, column: int) -> bool:
        cells = self._body(column)
        return 2 * sum(bool(DUMMY.fullmatch(text)) for text in cells) > len(cells)

    def _text_columns(self, before: int) -> list[int]:
        return [
            at for at in range(before) if not all(map(WRITTEN_NUMBER.fullmatch, self._body(at)))
        ]


def find_headings(sheets: Sequence[Sheet], points_column: str | None) -> Headings:
    """Return the header of the one points table in these sheets."""
    found = [
        (sheet, row) for sheet in sheets if (row := _named_header(sheet, points_column)) is not None
    ] or [
        (sheet, row) for sheet in sheets if (row := _block_header(sheet, points_column)) is not None
    ]
    if not found:
        wanted = points_column or "Points or Score; name the column of points with --points"
        raise ScorestreamError(f"no header has a column called {wanted}")
    if len(found) > 1:
        names = ", ".join(str(sheet.name) for sheet, _ in found)
        raise ScorestreamError(f"several sheets have points ({names}); choose one with --sheet")
    ((sheet, header_row),) = found
    return Headings(sheet, header_row, points_column)


def is_column_name(text: str) -> bool:
    """Say whether a heading names a column of bins or variables, and so is no variable's name."""
    return re.fullmatch(_KNOWN_NAMES, plain_name(text)) is not None


def _named_header(sheet: Sheet, points_column: str | None) -> int | None:
    """Return the first row that names the points, and also the bins or the variables."""
    for number, row in enumerate(sheet.rows[:HEAD_ROWS]):
        names = [*map(plain_name, row)]
        has_others = _first(names, f"{_KNOWN_NAMES}|{_LOW_NAMES}") is not None
        if has_others and _points_columns(row, points_column):
            return number
    return None


def _block_header(sheet: Sheet, points_column: str | None) -> int | None:
    """Return the first row such as `Age, Points` that has numbers below its points."""
    for number, row in enumerate(sheet.rows[:HEAD_ROWS]):
        for points in _points_columns(row, points_column):
            below = [cells[points] for cells in sheet.rows[number + 1 :][:2] if points < len(cells)]
            if points and len(below) == 2 and all(map(WRITTEN_NUMBER.fullmatch, below)):
                return number
    return None


def _points_columns(header: Sequence[str], wanted: str | None) -> list[int]:
    names = [*map(plain_name, header)]
    if wanted:
        return [at for at, name in enumerate(names) if name == plain_name(wanted)]
    return [
        at
        for at, name in enumerate(names)
        if _POINTS_WORD.search(name) and not _NOT_POINTS.search(name) and len(name.split()) < 4
    ]


def plain_name(name: str) -> str:
    """Return `Score - Final` and `ScoreFinal:` as `score final`, without a note on an edge."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    name = re.sub(r"\(?([<>]=?|[≤≥]|(in|ex)cl(usive|uded|\.)?)\)?", " ", name)
    return " ".join(re.sub(r"[-_:.]", " ", name).split())


def _matching(names: Sequence[str], patterns: Sequence[str]) -> Iterator[int]:
    """Yield the columns that have one of these names, in the order of the patterns."""
    for pattern in patterns:
        yield from (at for at, name in enumerate(names) if re.fullmatch(pattern, name))


def _first(names: Sequence[str], pattern: str) -> int | None:
    return next((at for at, name in enumerate(names) if re.fullmatch(pattern, name)), None)
