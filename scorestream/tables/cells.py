"""From cells as a file writes them to the values that a live application would carry."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.tables.labels import NULL_MARKERS, comparable_label
from scorestream.tables.numbers import (
    PERCENT,
    NumberStyle,
    are_plain_numbers,
    decimal_mark,
    plain_numbers,
    split_units,
    without_markers,
)
from scorestream.tables.rows import Cells, Rows, Source, blanked, may_hold, true_rows
from scorestream.tables.times import parse_time

# pandas writes the code 1 as 1.0 in a column that has a blank.
_WHOLE_AS_FLOAT = re.compile(r"(-?[0-9]+)[.,]0+")
# A model reads dates with the year first. A year of two digits has no sure century.
_YEAR_LAST = re.compile(r"(?!\d{4}).*(?<![\d:+])\d{4}\b")


class ModelInput(Protocol):
    """What a model shows about the values that it expects in a column."""

    @property
    def name(self) -> str: ...

    @property
    def numeric(self) -> bool: ...

    @property
    def categories(self) -> Sequence[str]: ...

    @property
    def cuts(self) -> Sequence[float]: ...

    @property
    def is_date(self) -> bool: ...


class CellReader:
    """Reads the runs of one pass over a table, all by the number style of the first."""

    def __init__(
        self,
        source: Source,
        *,
        numeric: frozenset[str],
        typed: Collection[str],
        inputs: Mapping[str, ModelInput],
        decimal: str | None,
        missing: Collection[str],
        read_markers: bool,
        note: Callable[[str], None],
    ) -> None:
        self._source = source
        self._numeric = numeric
        self._typed = frozenset(typed)
        self._inputs = inputs
        self._style = NumberStyle(decimal, point_is_decimal=False) if decimal else None
        self._missing = missing_labels(missing)
        self._read_markers = read_markers
        self._note = note
        self._units: dict[str, str] = {}
        self.plain_columns: frozenset[str] = frozenset()
        """Those of `typed` whose last run held only plain numbers and blanks."""

    def read(self, rows: Rows) -> Rows:
        """Return the rows with plain numbers and nulls, and a fault for each cell in doubt."""
        columns = dict(zip(rows.data.schema.names, rows.data.columns, strict=True))
        if self._missing:
            columns = {name: self._without_named(cells) for name, cells in columns.items()}
        texts = [name for name, cells in columns.items() if pa.types.is_string(cells.type)]
        written = {n: _typed_as_text(rows, n, columns[n]) for n in texts if n in self._numeric}
        style = self._style = self._style or self._shown_style(written.values())
        if style.point_is_decimal and not self._missing:
            found = {n for n in self._typed & written.keys() if are_plain_numbers(written[n])}
            self.plain_columns = self.plain_columns.difference(written).union(found)
        for name in texts:
            if name in self.plain_columns:
                continue
            if name in written:
                plain = self._numbers(rows, name, written[name], style)
                plain = pc.coalesce(plain, columns[name]) if rows.number_cells else plain
                columns[name] = without_markers(plain) if self._read_markers else plain
            elif name in self._inputs:
                columns[name] = self._categories(rows, self._inputs[name], columns[name])
                if self._inputs[name].is_date:
                    columns[name] = _with_year_first(rows, self._inputs[name], columns[name])
        return replace(rows, data=pa.RecordBatch.from_pydict(columns), numeric=self._numeric)

    def _without_named(self, column: Cells) -> Cells:
        """Return a column with null in place of each value that --missing names."""
        if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
            return column
        distinct = column.unique()
        named = [comparable_label(value) in self._missing for value in distinct.to_pylist()]
        if not any(named):
            return column
        mask = pc.is_in(column, distinct.filter(pa.array(named)))
        return blanked(column, mask.to_numpy(zero_copy_only=False))

    def _shown_style(self, columns: Collection[Cells]) -> NumberStyle:
        shown = decimal_mark(columns)
        if self._source.point_is_decimal and shown == ",":
            # The format says one thing and the cells another, so neither is trusted.
            return NumberStyle(None, point_is_decimal=False)
        return NumberStyle(shown, self._source.point_is_decimal)

    def _numbers(self, rows: Rows, name: str, column: Cells, style: NumberStyle) -> Cells:
        bare, units = split_units(column)
        if units is not None:
            self._check_units(rows, name, units)
        plain, ambiguous = plain_numbers(bare, style)
        problem = (
            f"the mark in {name} may separate thousands or decimals;"
            " give --decimal point or --decimal comma"
        )
        _add_faults(rows, ambiguous, "ambiguous_number", name, problem)
        return plain

    def _check_units(self, rows: Rows, name: str, units: Cells) -> None:
        first = self._units.setdefault(name, units.drop_null()[0].as_py())
        others = true_rows(pc.not_equal(units, pa.scalar(first)))
        problem = f"{name} has another unit here than the {first} of the rows above"
        _add_faults(rows, others, "invalid_value", name, problem)
        if name in self._inputs and _are_fractions(self._inputs[name].cuts):
            percentages = true_rows(pc.equal(units, pa.scalar(PERCENT)))
            problem = f"{name} is a percentage, but the model expects a fraction: 0.25 for 25%"
            _add_faults(rows, percentages, "invalid_value", name, problem)

    def _categories(self, rows: Rows, field: ModelInput, column: Cells) -> Cells:
        """Read the cells of a text field that are none of the model's categories."""
        if not may_hold(column, b"Nn.,"):
            return column
        known = {category.strip().casefold() for category in field.categories}
        coded = column.dictionary_encode()
        distinct: Iterable[str] = filter(None, coded.dictionary.to_pylist())
        unknown = [text for text in distinct if text.casefold() not in known]
        if self._source.guessed_code_page and not all(map(str.isascii, known)):
            doubtful = pa.array([text for text in unknown if not text.isascii()], pa.string())
            problem = (
                f"{field.name} is none of the model's categories, and may be garbled;"
                f" give --charset {self._source.guessed_code_page} if that is the file's"
            )
            found = true_rows(pc.is_in(column, doubtful))
            _add_faults(rows, found, "invalid_value", field.name, problem)
        meanings: dict[str, str | None] = {}
        for text in unknown:
            if text in NULL_MARKERS and self._read_markers:
                self._note(f"{text} in {field.name} was read as missing")
                meanings[text] = None
            elif (whole := _WHOLE_AS_FLOAT.fullmatch(text)) and whole[1] in known:
                meanings[text] = whole[1]
        if field.name in self._typed and not meanings and not field.is_date:
            return coded
        return _respelt(column, meanings)


def _with_year_first(rows: Rows, field: ModelInput, column: Cells) -> Cells:
    """Return a column of dates with those such as `31 Jan 2027` in ISO 8601."""
    meanings: dict[str, str | None] = {}
    problems: dict[str, list[str]] = {}
    distinct: Iterable[str] = filter(None, column.unique().to_pylist())
    for text in distinct:
        if _YEAR_LAST.match(text) and text not in field.categories:
            try:
                meanings[text] = parse_time(text).replace(tzinfo=None).isoformat()
            except ScorestreamError as error:
                problems.setdefault(f"{field.name}: {error}", []).append(text)
    for problem, texts in problems.items():
        unread = true_rows(pc.is_in(column, pa.array(texts, pa.string())))
        _add_faults(rows, unread, "invalid_value", field.name, problem)
    return _respelt(column, meanings)


def _respelt(column: Cells, meanings: Mapping[str, str | None]) -> Cells:
    """Return the column with each of these texts replaced by its meaning."""
    if not meanings:
        return column
    positions = pc.index_in(column, pa.array(list(meanings), pa.string()))
    meant = pa.array(list(meanings.values()), pa.string()).take(positions)
    respelt: Cells = pc.if_else(positions.is_valid(), meant, column)
    return respelt


def missing_labels(missing: Collection[str]) -> set[str]:
    """Return the texts of --missing as they are compared, so that `-999` is also `-999.0`."""
    return set(map(comparable_label, missing)) - {""}


def _are_fractions(cuts: Sequence[float]) -> bool:
    """Say whether most of a field's cuts lie within 1. Zero is the same on either scale."""
    sizes = [abs(cut) for cut in set(cuts) if cut and math.isfinite(cut)]
    return 2 * sum(size <= 1 for size in sizes) > len(sizes)


def _typed_as_text(rows: Rows, name: str, column: Cells) -> Cells:
    """Return the column with null for each cell that a spreadsheet stored as a number."""
    return blanked(column, rows.number_cells[name]) if name in rows.number_cells else column


def _add_faults(rows: Rows, faulty: list[int], code: str, field: str, problem: str) -> None:
    for row in faulty:
        fault = InvalidApplication(code, field, f"line {rows.lines[row]}: {problem}")
        rows.faults.setdefault(row, fault)
