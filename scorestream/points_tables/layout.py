"""The rows of a points table: its base points, and the bins of each variable."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from scorestream.errors import ScorestreamError
from scorestream.points_tables.headings import (
    DUMMY,
    WRITTEN_NUMBER,
    Cell,
    Headings,
    find_headings,
    is_column_name,
    plain_name,
)
from scorestream.tables.header import filled_width
from scorestream.tables.numbers import as_numbers
from scorestream.tables.rows import Sheet

DIRECTION_LABEL = "A higher score is"
CUT_OFFS = ("decline_at_or_below", "refer_at_or_below", "decline_at_or_above", "refer_at_or_above")
SETTINGS_SHEET = "model.toml"
BEST_BIN = "best"
"""As a baseline: the points of the characteristic's best bin, whatever they are changed to."""

_BASE = re.compile(
    r"\(?(base ?(points?|score)?|intercept|const(ant)?|(initial|starting) (score|points)"
    r"|基础分)\)?"
)
_TOTAL = re.compile(r"(sub|grand )?totals?")
_SCORE_LIMIT = re.compile(
    r"(total|max(imum)?|min(imum)?|highest|lowest)( possible)? (points|score)"
    r"( possible| available)?"
)
_EVERYONE = re.compile(r"all( applicants| applications| customers)?|everyone")
_SCALE_WORDS = re.compile(r"\b(pdo|odds)\b")
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")
_DITTO_MARKS = {'"', "''", "〃", "ditto"}
_UNBOUNDED = {"", "na", "nan", "null", "none", "-", "."}


@dataclass(frozen=True)
class SheetBin:
    """One bin as the sheet has it."""

    label: Cell
    points: float
    code: str
    wording: str

    def as_missing_if(self, labels: Sequence[str]) -> "SheetBin":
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
    weight: Cell | None = None
    baseline: float | None = None
    """None stands for the best bin's points."""
    bins: list[SheetBin] = field(default_factory=list)


class TableLayout:
    """The rows of the points table that begins at a header."""

    def __init__(self, headings: Headings) -> None:
        self.headings = headings
        self._sheet = headings.sheet
        self._columns = headings.columns
        self._cell = headings.cell
        self.notes: list[str] = []
        self.base: Cell | None = None
        """The label of the base points, if there are any."""
        self.base_points = 0.0
        self.high_is_bad = False
        self.has_baselines = False
        self.cut_offs: dict[str, float] = {}
        """Those above the header, by their keys in model.toml."""
        self.variables: dict[str, VariableRows] = {}
        self._read_preamble()
        if len(headings.segments()) > 1:
            raise ScorestreamError(
                f"{self._cell(headings.header_row, self._columns.segment)} divides the table into"
                " several cards; import each from a table of its own"
            )
        self._read_rows()
        self._check_points_are_weighted()

    def _read_preamble(self) -> None:
        """Read what the rows above the header say of the base points, direction and cut-offs."""
        rows = self._sheet.rows[: self.headings.header_row]
        has_scale = any(_SCALE_WORDS.search(plain_name(text)) for row in rows for text in row)
        for number, row in enumerate(rows):
            for label, value in self._labelled_values(number, row):
                name = plain_name(label.text)
                if name == plain_name(DIRECTION_LABEL):
                    self.high_is_bad = plain_name(value.text) == "worse"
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
        columns = self._columns
        title = self.headings.header[columns.label] if columns.label is not None else ""
        # In a sheet of blocks, each header has its variable's name over the bins.
        is_named = is_column_name(title)
        current = title if columns.variable is None and not is_named else self._heading_above()
        name = ""
        for row in range(self.headings.header_row + 1, len(self._sheet.rows)):
            if self._sheet.name is None and filled_width(self._sheet.rows[row]) > len(
                self.headings.header
            ):
                raise ScorestreamError(
                    f"{self._cell(row, None)} has more cells than the header;"
                    " put quotes round a label that holds a comma"
                )
            variable = self._cell(row, columns.variable)
            if variable.text.casefold() in _DITTO_MARKS:
                variable = Cell("", variable.place)
            label = self._label(row)
            points = self._cell(row, columns.points)
            if plain_name(points.text) == plain_name(self.headings.header[columns.points]):
                if columns.variable is None and not is_named:
                    current = label.text
                continue
            row_name = plain_name(label.text or variable.text)
            if _TOTAL.fullmatch(row_name) or (points.text and _SCORE_LIMIT.fullmatch(row_name)):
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

    def _check_points_are_weighted(self) -> None:
        """Refuse a card whose characteristics have other weights, but the same most points."""
        weights = [rows.weight for rows in self.variables.values() if rows.weight]
        most = {max(row.points for row in rows.bins) for rows in self.variables.values()}
        if len({weight.text for weight in weights}) > 1 and len(most) == 1 and most != {0}:
            raise ScorestreamError(
                f"{weights[0]} is a weight, which the points do not seem to include; add a column"
                " of weighted points and name it with --points, or remove the weights"
            )

    def _is_base(self, row: int, variable: Cell, label: Cell) -> bool:
        name = variable.text or self._cell(row, self._columns.name).text
        if name:
            has_no_bin = label.text.casefold() in _UNBOUNDED or any(
                words.fullmatch(plain_name(label.text)) for words in (_BASE, _EVERYONE)
            )
            return bool(has_no_bin and _BASE.fullmatch(plain_name(name)))
        # On its own, `Base` is as likely to be a category.
        return plain_name(label.text) != "base" and bool(_BASE.fullmatch(plain_name(label.text)))

    def _heading_above(self) -> str:
        """Return the name that stands alone above the header of a block with no variable column."""
        above = self._sheet.rows[self.headings.header_row - 1] if self.headings.header_row else []
        filled = [text for text in above if text]
        return filled[0] if self._columns.variable is None and len(filled) == 1 else ""

    def _heading(self, label: Cell) -> str:
        if re.match(r"[^\w\s]|\d", label.text):
            raise ScorestreamError(f"{label} has no points")
        return label.text

    def _label(self, row: int) -> Cell:
        """Return a row's label, or make one from its lowest and its highest value."""
        label = self._cell(row, self._columns.label)
        if self._columns.low is None or self._columns.high is None:
            operator = self._cell(row, self._columns.operator).text
            return Cell(f"{operator} {label.text}".strip(), label.place)
        low = self._cell(row, self._columns.low)
        high = self._cell(row, self._columns.high)
        if re.search(r"[<>\[(]", label.text) or not (low.text or high.text):
            return label if self._columns.label is not None else low
        if low.text == high.text or (not high.text and not re.search(r"\d|inf", low.text.lower())):
            return label if low.text.casefold() in _UNBOUNDED and label.text else low
        lower = _stated_side(self.headings.header[self._columns.low], ">")
        upper = _stated_side(self.headings.header[self._columns.high], "<")
        start = "-inf" if low.text.casefold() in _UNBOUNDED else low.text
        end = "inf" if high.text.casefold() in _UNBOUNDED else high.text
        return Cell(f"{lower}{start} to {upper}{end}", f"{low.place}:{high.place.split()[-1]}")

    def _add_bin(self, row: int, variable: str, name: str, label: Cell, points: Cell) -> None:
        text = label.text
        if self.headings.has_dummies_alone:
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
        if (kind := self._cell(row, self._columns.kind)).text:
            rows.kind = kind
        if (weight := self._cell(row, self._columns.weight)).text:
            rows.weight = weight
        if (baseline := self._cell(row, self._columns.baseline)).text:
            stated = None if baseline.text.casefold() == BEST_BIN else _points(baseline)
            if rows.baseline not in (None, stated):
                raise ScorestreamError(f"{baseline} is a second baseline for {variable}")
            rows.baseline = stated
            self.has_baselines = True
        code = self._cell(row, self._columns.code).text
        wording = self._cell(row, self._columns.wording).text
        rows.bins.append(SheetBin(Cell(text, label.place), _points(points), code, wording))

    def _set_base(self, label: Cell, points: Cell) -> None:
        if self.base:
            raise ScorestreamError(f"{self.base} and {label} both give base points")
        self.base = label
        self.base_points = _points(points)


def is_row_name(text: str) -> bool:
    """Say whether a label would be taken for that of a total, or of the base points."""
    return any(words.fullmatch(plain_name(text)) for words in (_TOTAL, _SCORE_LIMIT, _BASE))


def find_layout(sheets: Sequence[Sheet], points_column: str | None) -> TableLayout:
    """Return the one points table in these sheets."""
    layout = TableLayout(find_headings(sheets, points_column))
    if not layout.variables:
        raise ScorestreamError("there are no bins below the header")
    return layout


def _stated_side(heading: str, sign: str) -> str:
    """Return the comparison that a heading such as `Upper (exclusive)` states, if any."""
    if re.search("=|≤|≥|incl", heading.casefold()):
        return f"{sign}="
    return sign if re.search("[<>]|excl", heading.casefold()) else ""


def _split_dummy(label: Cell) -> tuple[str, str]:
    """Return the variable and the bin of a label such as `grade:A`."""
    halves = DUMMY.fullmatch(label.text)
    return (halves[1], halves[2]) if halves else ("", label.text)


def _points(cell: Cell) -> float:
    """Return a number of points. They seldom reach thousands, so a lone mark is a decimal one."""
    text = unicodedata.normalize("NFKC", cell.text).translate(_MINUS_SIGNS)
    text = re.sub(r"^\((.*)\)$", r"-\1", text)
    if re.fullmatch(r"[+-]?[1-9],\d00", text):
        raise ScorestreamError(f"{cell} may have a decimal comma or not; write it without one")
    if WRITTEN_NUMBER.fullmatch(text):
        points: float | None = float(text.replace(",", "."))
    else:
        points = as_numbers(pa.array([text]))[0].as_py()
    if points is None or not math.isfinite(points):
        raise ScorestreamError(f"{cell} should be a number of points")
    return points + 0.0
