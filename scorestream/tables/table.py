"""The one reader of tables."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.tables.formats.csv import Delimited
from scorestream.tables.formats.json_lines import JsonLines
from scorestream.tables.formats.text_file import TextFile
from scorestream.tables.header import loose
from scorestream.tables.numbers import decimal_mark, plain_numbers
from scorestream.tables.rows import Rows, Source, bad_row, blanked

_COLUMNS_LISTED = 30
# The first column, under a name that no caller's column has.
_LABELS = " labels "
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|合计|总计):?", re.IGNORECASE)


class Table:
    """A table in a file, which can be streamed any number of times.

    Cells are text without surrounding space, or null if blank; only Parquet has types of its own.
    Empty rows are left out. Columns are asked for loosely and come back as the caller spelt them.
    Numbers in `numeric` columns are rewritten as plain ones, and stay text.
    """

    def __init__(self, path: Path, source: Source, decimal: str | None) -> None:
        self.path = path
        self.is_json = isinstance(source, JsonLines)
        self._source = source
        self._decimal = decimal

    @property
    def columns(self) -> list[str]:
        return self._source.columns

    def find(self, name: str) -> str | None:
        """Return the file's name for a column, whatever its letter case and spacing, or None."""
        if isinstance(self._source, JsonLines) and name in self._source.first_keys:
            return name
        matches = [column for column in self.columns if column == name] or [
            column for column in self.columns if loose(column) == loose(name)
        ]
        if len(matches) > 1 and not self.is_json:
            raise ScorestreamError(f"{self.path} has {len(matches)} columns named {name}")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """Return the file's name for a column that it must have."""
        if (column := self.find(name)) is None:
            raise ScorestreamError(f"{self.path} has no column {name}; {self._column_list()}")
        return column

    def rows(
        self, columns: Sequence[str] | None = None, numeric: Collection[str] = ()
    ) -> Iterator[Rows]:
        """Stream the rows. A bad one keeps its place. JSON Lines may lack any key."""
        names = self.columns if columns is None else columns
        found = {name: name if self.is_json else self.require(name) for name in names}
        for name, column in found.items():
            # A model may have both `age` and `Age`; one column must not stand in for the other.
            if name != column and column in found:
                raise ScorestreamError(f"{self.path} has a column {column}, but none for {name}")
        others = {loose(name) for name in numeric if name not in found}
        return self._rows(found, frozenset(n for n in found if n in numeric or loose(n) in others))

    def objects(self, names: Collection[str]) -> Iterator[Rows]:
        """Stream JSON Lines as `Rows.objects` alone, which is quicker than as columns too."""
        assert isinstance(self._source, JsonLines)
        return filter(len, self._source.objects(names))

    def batches(
        self, columns: Sequence[str] | None = None, numeric: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """Stream the rows, and stop with an error at the first bad one."""
        for name in columns or ():
            self.require(name)
        for rows in self.rows(columns, numeric):
            if rows.faults:
                raise ScorestreamError(f"{self.path}: {rows.faults[min(rows.faults)]}")
            yield rows.data

    def read(self, columns: Sequence[str] | None = None, numeric: Collection[str] = ()) -> pa.Table:
        """Return the whole table, which must have no bad row."""
        if batches := list(self.batches(columns, numeric)):
            return pa.Table.from_batches(batches)
        return pa.table({name: pa.array([], pa.string()) for name in columns or self.columns})

    def _rows(self, columns: dict[str, str], numeric: frozenset[str]) -> Iterator[Rows]:
        marks = None
        for rows in self._runs(columns):
            cells = {name: rows.data.column(name) for name in columns}
            written = {
                name: _written(rows, name)
                for name in columns
                if name in numeric and pa.types.is_string(cells[name].type)
            }
            marks = marks or self._marks(written.values())
            for name, column in written.items():
                plain, ambiguous = plain_numbers(column, *marks)
                cells[name] = pc.coalesce(plain, cells[name]) if rows.number_cells else plain
                for row in ambiguous:
                    rows.faults.setdefault(row, _ambiguous_number(name, int(rows.lines[row])))
            yield replace(rows, data=pa.RecordBatch.from_pydict(cells), numeric=numeric)

    def _marks(self, first_cells: Iterable["pa.Array[Any]"]) -> tuple[str | None, bool]:
        """Return the file's decimal mark, and whether 1.234 is a little over one without it."""
        if self._decimal:
            return self._decimal, False
        shown = decimal_mark(first_cells)
        if self._source.point_is_decimal and shown == ",":
            # The format says one thing and the cells another, so neither is trusted.
            return None, False
        return shown, self._source.point_is_decimal

    def _runs(self, columns: dict[str, str]) -> Iterator[Rows]:
        """Stream the source's rows, with a fault on a row of totals at the foot of a sheet."""
        if not self._source.hand_made:
            yield from filter(len, self._source.rows(columns))
            return
        runs = filter(len, self._source.rows(columns | {_LABELS: self.columns[0]}))
        for rows, following in pairwise(chain(runs, [None])):
            assert rows is not None
            if following is None:
                *others, last = rows.data.column(_LABELS).to_pylist()
                if last and _TOTAL.fullmatch(last) and last not in others:
                    rows.faults[len(others)] = bad_row(rows.lines[-1], "is a row of totals")
            yield rows

    def _column_list(self) -> str:
        # Without a header, the "names" are an applicant's values.
        if any(not any(map(str.isalpha, column)) for column in self.columns):
            return "check that its first row names the columns"
        more = ", ..." if len(self.columns) > _COLUMNS_LISTED else ""
        return f"it has {', '.join(self.columns[:_COLUMNS_LISTED])}{more}"


def read_table(
    path: str | os.PathLike[str],
    *,
    expected: Collection[str] = (),
    charset: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Open CSV, xlsx, Parquet or JSON Lines, telling them apart by their content.

    `expected` names help to find the header and the sheet. `decimal` is "." or ",".
    """
    path = Path(path)
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise ScorestreamError(f"{path} {problem}")
    return Table(path, _source(path, expected, charset, sheet), decimal)


def _source(
    path: Path, expected: Collection[str], charset: str | None, sheet: str | None
) -> Source:
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        from scorestream.tables.formats.parquet import Parquet

        return Parquet(path)
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from scorestream.tables.formats.xlsx import Workbook

        return Workbook(path, expected, sheet)
    text_file = TextFile(path, charset)
    with text_file.open() as (text, _):
        start = text.read(4096).lstrip("\ufeff \t\n")
    if re.match(r"\[\s*\{", start):
        raise ScorestreamError(f"{path} is a JSON array; write one object a line, without brackets")
    if start.startswith("{") or {".jsonl", ".ndjson", ".json"} & {
        suffix.lower() for suffix in path.suffixes[-2:]
    }:
        return JsonLines(text_file)
    return Delimited(text_file, expected)


def _written(rows: Rows, name: str) -> "pa.Array[Any]":
    """Return the cells of a column that were written as text, and null for the others."""
    column = rows.data.column(name)
    if name in rows.number_cells:
        column = blanked(column, rows.number_cells[name])
    return column


def _ambiguous_number(column: str, line: int) -> InvalidApplication:
    return InvalidApplication(
        "ambiguous_number",
        column,
        f"line {line}: the mark in {column} may separate thousands or decimals;"
        " give --decimal point or --decimal comma",
    )
