"""Finding a points table in a sheet: its header, its base points and its rows."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
from xlsxwriter.utility import xl_rowcol_to_cell

from scorestream.errors import ScorestreamError
from scorestream.tables.header import HEAD_ROWS, filled_width
from scorestream.tables.numbers import as_numbers
from scorestream.tables.rows import Sheet

DIRECTION_LABEL = "A higher score is"
CUT_OFFS = ("decline_at_or_below", "refer_at_or_below", "decline_at_or_above", "refer_at_or_above")
SETTINGS_SHEET = "model.toml"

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
_BASE = re.compile(
    r"\(?(base ?(points?|score)?|intercept|const(ant)?|(initial|starting) (score|points)"
    r"|基础分)\)?"
)
_TOTAL = re.compile(r"(sub|grand )?totals?")
_SCALE_WORDS = re.compile(r"\b(pdo|odds)\b")
_DUMMY = re.compile(r"([^:=<>]+?) ?[:=] ?(.+)")
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")
_UNBOUNDED = {"", "na", "nan", "null", "none", "-", "."}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


class Cell(NamedTuple):
    """A cell's text, and its place as a spreadsheet names it."""

    text: str
    place: str

    def __str__(self) -> str:
        text = " ".join(self.text.split())
        return f"{self.place} ({text[:80]})" if text else self.place


@dataclass(frozen=True)
class BinRow:
    """One bin as the sheet has it."""

    label: Cell
    points: float
    code: str
    wording: str

    def as_missing_if(self, labels: Sequence[str]) -> "BinRow":
        """Return the row as the bin of missing values, if its label is one of these."""
        if self.label.text.casefold() not in map(str.casefold, labels):
            return self
        return replace(self, label=Cell("missing", self.label.place))


@dataclass
class VariableRows:
    """The bins of one characteristic as the sheet has them."""

    name: str
    field_name: str
    kind: Cell | None = None
    baseline: float | None = None
    bins: list[BinRow] = field(default_factory=list)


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


class TableLayout:
    """The rows of the points table that begins at a header."""

    def __init__(self, sheet: Sheet, header_row: int, points_column: str | None) -> None:
        self.sheet = sheet
        self.header = sheet.rows[header_row]
        self.notes: list[str] = []
        self.base: Cell | None = None
        """The label of the base points, if there are any."""
        self.base_points = 0.0
        self.high_is_bad = False
        self.cut_offs: dict[str, float] = {}
        """Those above the header, by their keys in model.toml."""
        self.variables: dict[str, VariableRows] = {}
        self._header_row = header_row
        self.columns = self._find_columns(points_column)
        self._has_dummies_alone = (
            self.columns.variable is None
            and self.columns.label is not None
            and self._holds_dummies(self.columns.label)
        )
        self._read_preamble()
        self._read_rows()

    def written_points(self) -> list[str]:
        """Return the cells under the heading of the points."""
        return self._body(self.columns.points)

    def _find_columns(self, points_column: str | None) -> Columns:
        names = [*map(_plain, self.header)]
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
            raise ScorestreamError(f"row {self._header_row + 1} names no column of bins")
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
        )

    def _points_column(self, names: list[str], wanted: str | None) -> int:
        found = _points_columns(self.header, wanted)
        for word in ("final", "rounded"):
            if len(found) > 1:
                found = [at for at in found if word in names[at].split()] or found
        if len(found) > 1:
            cells = " and ".join(str(self._cell(self._header_row, at)) for at in found)
            if len({names[at] for at in found}) == 1:
                raise ScorestreamError(f"{cells} head two tables; put one below the other")
            raise ScorestreamError(f"{cells} may each hold the points; name one with --points")
        return found[0]

    def _body(self, column: int) -> list[str]:
        rows = self.sheet.rows[self._header_row + 1 :]
        return [row[column] for row in rows if column < len(row) and row[column]]

    def _holds_only_counters(self, column: int) -> bool:
        return all(re.fullmatch(r"-?\d+", text) for text in self._body(column))

    def _holds_dummies(self, column: int) -> bool:
        cells = self._body(column)
        return 2 * sum(bool(_DUMMY.fullmatch(text)) for text in cells) > len(cells)

    def _text_columns(self, before: int) -> list[int]:
        return [at for at in range(before) if not all(map(_NUMBER.fullmatch, self._body(at)))]

    def _read_preamble(self) -> None:
        """Read what the rows above the header say of the base points, direction and cut-offs."""
        rows = self.sheet.rows[: self._header_row]
        has_scale = any(_SCALE_WORDS.search(_plain(text)) for row in rows for text in row)
        for number, row in enumerate(rows):
            for label, value in self._labelled_values(number, row):
                name = _plain(label.text)
                if name == _plain(DIRECTION_LABEL):
                    self.high_is_bad = _plain(value.text) == "worse"
                elif name.replace(" ", "_") in CUT_OFFS:
                    self.cut_offs[name.replace(" ", "_")] = _points(value)
                elif _BASE.fullmatch(name) and name != "base score":
                    self._set_base(label, value)
                elif _BASE.fullmatch(name) and has_scale:
                    self.notes.append(f"{label} is taken for a part of the scale, and is not added")
                elif _BASE.fullmatch(name):
                    raise ScorestreamError(
                        f"{label} may be points to add, or the anchor of a scale;"
                        " rename it Base points if it is added, or else remove it"
                    )

    def _labelled_values(self, number: int, row: list[str]) -> Iterator[tuple[Cell, Cell]]:
        """Yield each cell with the next, and both halves of a cell such as `Base points: 500`."""
        filled = [self._cell(number, at) for at, text in enumerate(row) if text]
        for cell, following in zip(filled, [*filled[1:], None], strict=False):
            if halves := re.fullmatch(r"(\D+?) ?[:= ] ?([+-]?\d[\d.,]*)", cell.text):
                yield Cell(halves[1], cell.place), Cell(halves[2], cell.place)
            elif following:
                yield cell, following

    def _read_rows(self) -> None:
        columns = self.columns
        title = self.header[columns.label] if columns.label is not None else ""
        # In a sheet of blocks, each header has its variable's name over the bins.
        is_named = _first([_plain(title)], _KNOWN_NAMES) is not None
        current = title if columns.variable is None and not is_named else self._heading_above()
        name = ""
        for row in range(self._header_row + 1, len(self.sheet.rows)):
            if self.sheet.name is None and filled_width(self.sheet.rows[row]) > len(self.header):
                raise ScorestreamError(
                    f"{self._cell(row, None)} has more cells than the header;"
                    " put quotes round a label that holds a comma"
                )
            variable = self._cell(row, columns.variable)
            label = self._label(row)
            points = self._cell(row, columns.points)
            if _plain(points.text) == _plain(self.header[columns.points]):
                if columns.variable is None and not is_named:
                    current = label.text
                continue
            if _TOTAL.fullmatch(_plain(label.text or variable.text)):
                if points.text:
                    self.notes.append(f"{label if label.text else variable} is left out")
                continue
            if self._is_base(row, variable, label):
                self._set_base(variable if variable.text else label, points)
                continue
            own_name = self._cell(row, columns.name).text
            if variable.text:
                name = own_name or (name if variable.text == current else "")
                current = variable.text
            if not points.text and columns.variable is None:
                current = self._heading(label) or current
            elif points.text or label.text:
                self._add_bin(row, current, name, label, points)

    def _is_base(self, row: int, variable: Cell, label: Cell) -> bool:
        name = variable.text or self._cell(row, self.columns.name).text
        if name:
            has_no_bin = label.text.casefold() in _UNBOUNDED or _BASE.fullmatch(_plain(label.text))
            return bool(has_no_bin and _BASE.fullmatch(_plain(name)))
        # On its own, `Base` is as likely to be a category.
        return _plain(label.text) != "base" and bool(_BASE.fullmatch(_plain(label.text)))

    def _heading_above(self) -> str:
        """Return the name that stands alone above the header of a block with no variable column."""
        above = self.sheet.rows[self._header_row - 1] if self._header_row else []
        filled = [text for text in above if text]
        return filled[0] if self.columns.variable is None and len(filled) == 1 else ""

    def _heading(self, label: Cell) -> str:
        if re.match(r"[^\w\s]|\d", label.text):
            raise ScorestreamError(f"{label} has no points")
        return label.text

    def _label(self, row: int) -> Cell:
        """Return a row's label, or make one from its lowest and its highest value."""
        label = self._cell(row, self.columns.label)
        if self.columns.low is None or self.columns.high is None:
            return label
        low = self._cell(row, self.columns.low)
        high = self._cell(row, self.columns.high)
        if re.search(r"[<>\[(]", label.text) or not (low.text or high.text):
            return label if self.columns.label is not None else low
        if low.text == high.text or (not high.text and not re.search(r"\d|inf", low.text.lower())):
            return label if low.text.casefold() in _UNBOUNDED and label.text else low
        lower = _stated_side(self.header[self.columns.low], ">")
        upper = _stated_side(self.header[self.columns.high], "<")
        start = "-inf" if low.text.casefold() in _UNBOUNDED else low.text
        end = "inf" if high.text.casefold() in _UNBOUNDED else high.text
        return Cell(f"{lower}{start} to {upper}{end}", f"{low.place}:{high.place.split()[-1]}")

    def _add_bin(self, row: int, variable: str, name: str, label: Cell, points: Cell) -> None:
        text = label.text
        if self._has_dummies_alone:
            variable, text = _split_dummy(label)
        elif (rest := text.removeprefix(variable)) != text and re.match("(:|=(?![<>])).", rest):
            text = rest[1:].strip()
        if not variable:
            raise ScorestreamError(f"{label} belongs to no variable")
        if not text:
            raise ScorestreamError(
                f"{label} is empty beside {points}; write the bin, or Missing, or Base points"
            )
        key = f"{name or variable}\n{variable}".casefold()
        rows = self.variables.setdefault(key, VariableRows(name or variable, variable))
        if (kind := self._cell(row, self.columns.kind)).text:
            rows.kind = kind
        if (baseline := self._cell(row, self.columns.baseline)).text:
            if rows.baseline not in (None, _points(baseline)):
                raise ScorestreamError(f"{baseline} is a second baseline for {variable}")
            rows.baseline = _points(baseline)
        code = self._cell(row, self.columns.code).text
        wording = self._cell(row, self.columns.wording).text
        rows.bins.append(BinRow(Cell(text, label.place), _points(points), code, wording))

    def _set_base(self, label: Cell, points: Cell) -> None:
        if self.base:
            raise ScorestreamError(f"{self.base} and {label} both give base points")
        self.base = label
        self.base_points = _points(points)

    def _cell(self, row: int, column: int | None) -> Cell:
        if column is None:
            return Cell("", f"row {row + self.sheet.first_row + 1}")
        cells = self.sheet.rows[row]
        text = cells[column] if column < len(cells) else ""
        return Cell(text, f"cell {xl_rowcol_to_cell(max(row + self.sheet.first_row, 0), column)}")


def is_row_name(text: str) -> bool:
    """Say whether a label would be taken for that of a total, or of the base points."""
    return bool(_TOTAL.fullmatch(_plain(text)) or _BASE.fullmatch(_plain(text)))


def find_layout(sheets: Sequence[Sheet], points_column: str | None) -> TableLayout:
    """Return the one points table in these sheets."""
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
    layout = TableLayout(sheet, header_row, points_column)
    if not layout.variables:
        raise ScorestreamError(f"there are no bins below the header in row {header_row + 1}")
    return layout


def _named_header(sheet: Sheet, points_column: str | None) -> int | None:
    """Return the first row that names the points, and also the bins or the variables."""
    for number, row in enumerate(sheet.rows[:HEAD_ROWS]):
        names = [*map(_plain, row)]
        has_others = _first(names, f"{_KNOWN_NAMES}|{_LOW_NAMES}") is not None
        if has_others and _points_columns(row, points_column):
            return number
    return None


def _block_header(sheet: Sheet, points_column: str | None) -> int | None:
    """Return the first row such as `Age, Points` that has numbers below its points."""
    for number, row in enumerate(sheet.rows[:HEAD_ROWS]):
        for points in _points_columns(row, points_column):
            below = [cells[points] for cells in sheet.rows[number + 1 :][:2] if points < len(cells)]
            if points and len(below) == 2 and all(map(_NUMBER.fullmatch, below)):
                return number
    return None


def _points_columns(header: Sequence[str], wanted: str | None) -> list[int]:
    names = [*map(_plain, header)]
    if wanted:
        return [at for at, name in enumerate(names) if name == _plain(wanted)]
    return [
        at
        for at, name in enumerate(names)
        if _POINTS_WORD.search(name) and not _NOT_POINTS.search(name) and len(name.split()) < 4
    ]


def _plain(name: str) -> str:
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


def _stated_side(heading: str, sign: str) -> str:
    """Return the comparison that a heading such as `Upper (exclusive)` states, if any."""
    if re.search("=|≤|≥|incl", heading.casefold()):
        return f"{sign}="
    return sign if re.search("[<>]|excl", heading.casefold()) else ""


def _split_dummy(label: Cell) -> tuple[str, str]:
    """Return the variable and the bin of a label such as `grade:A`."""
    halves = _DUMMY.fullmatch(label.text)
    return (halves[1], halves[2]) if halves else ("", label.text)


def _points(cell: Cell) -> float:
    """Return a number of points. They seldom reach thousands, so a lone mark is a decimal one."""
    text = unicodedata.normalize("NFKC", cell.text).translate(_MINUS_SIGNS)
    text = re.sub(r"^\((.*)\)$", r"-\1", text)
    if re.fullmatch(r"[+-]?[1-9],\d00", text):
        raise ScorestreamError(f"{cell} may have a decimal comma or not; write it without one")
    if _NUMBER.fullmatch(text):
        points: float | None = float(text.replace(",", "."))
    else:
        points = as_numbers(pa.array([text]))[0].as_py()
    if points is None or not math.isfinite(points):
        raise ScorestreamError(f"{cell} should be a number of points")
    return points + 0.0
