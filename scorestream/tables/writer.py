"""Writing tables: streamed, private to their owner, and with text that stays text."""

import math
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec
import pyarrow as pa

from scorestream.errors import ScorestreamError
from scorestream.tables.formats.csv_output import csv_lines
from scorestream.tables.private_file import Destination, private_output
from scorestream.tables.rows import json_text

if TYPE_CHECKING:
    import pyarrow.parquet
    import xlsxwriter

OUTPUT_FORMATS = ("csv", "jsonl", "xlsx", "parquet")

_FORMAT_BY_SUFFIX = {f".{name}": name for name in OUTPUT_FORMATS} | {
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_SHEET_ROWS = 1_048_576
_CELL_CHARACTERS = 32_767
_SPREADSHEET_DIGITS = 15
_ROWS_PER_WRITE = 5_000


class TableWriter(ABC):
    """Takes rows or batches under fixed columns."""

    @abstractmethod
    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        """Write rows of plain values. Where a format cannot nest, a dict or list is JSON text."""

    def write_batch(self, batch: pa.RecordBatch) -> None:
        """Write Arrow columns, which are in the order of the table's."""
        self.write_rows(zip(*(column.to_pylist() for column in batch.columns), strict=True))


class _CsvWriter(TableWriter):
    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        self._stream = stream
        self._schema = _schema(columns, {})
        self.write_rows([columns])

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        for batch in _as_batches(rows, self._schema):
            self.write_batch(batch)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._stream.write(csv_lines(batch.columns))


class _ParquetWriter(TableWriter):
    def __init__(self, file: "pyarrow.parquet.ParquetWriter", schema: pa.Schema) -> None:
        self._file = file
        self._schema = schema

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        for batch in _as_batches(rows, self._schema):
            self._file.write_batch(batch)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._file.write_batch(batch.rename_columns(self._schema.names).cast(self._schema))


class _JsonLinesWriter(TableWriter):
    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        self._stream = stream
        self._columns = columns

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        encode = msgspec.json.Encoder(decimal_format="number").encode
        for row in rows:
            self._stream.write(encode(dict(zip(self._columns, row, strict=True))) + b"\n")


class _WorkbookWriter(TableWriter):
    """Goes on to a new sheet when one is full."""

    def __init__(self, book: "xlsxwriter.Workbook", columns: Sequence[str]) -> None:
        self._book = book
        self._columns = columns
        self._start_sheet()

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            if self._row == _SHEET_ROWS:
                self._start_sheet()
            for position, value in enumerate(row):
                self._write_cell(position, value)
            self._row += 1

    def _start_sheet(self) -> None:
        self._sheet = self._book.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        self._row = 0
        self.write_rows([self._columns])

    def _write_cell(self, position: int, value: object) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._row, position, value)
        elif _is_spreadsheet_number(value):
            self._sheet.write_number(self._row, position, value)
        elif text := _text(value):
            if len(text) > _CELL_CHARACTERS:
                raise ScorestreamError(
                    f"{self._columns[position]} is too long for an xlsx cell; write CSV instead"
                )
            self._sheet.write_string(self._row, position, text)


def output_format(path: Destination, default: str = "csv") -> str:
    """Return the format that a file's name asks for."""
    suffix = Path(path or "").suffix.lower()
    if suffix in (".gz", ".zip", ".xls"):
        raise ScorestreamError(f"cannot write {suffix} files; use .csv, .xlsx, .jsonl or .parquet")
    return _FORMAT_BY_SUFFIX.get(suffix, default)


@contextmanager
def write_table(
    path: Destination,
    columns: Sequence[str],
    format: str | None = None,
    types: Mapping[str, pa.DataType] | None = None,
) -> Iterator[TableWriter]:
    """Write one of OUTPUT_FORMATS through `private_output`.

    Only Parquet has a type for each column: the one in `types`, or else text.
    """
    format = format or output_format(path)
    with private_output(path) as stream:
        if format == "xlsx":
            import xlsxwriter

            with tempfile.TemporaryDirectory() as scratch:
                options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
                book = xlsxwriter.Workbook(stream, options)
                # After an exception the book is not closed: that would pack every row first.
                yield _WorkbookWriter(book, columns)
                book.close()
        elif format == "parquet":
            import pyarrow.parquet

            schema = _schema(columns, types or {})
            with pyarrow.parquet.ParquetWriter(stream, schema) as file:
                yield _ParquetWriter(file, schema)
        elif format == "jsonl":
            yield _JsonLinesWriter(stream, columns)
        else:
            yield _CsvWriter(stream, columns)


def _schema(columns: Sequence[str], types: Mapping[str, pa.DataType]) -> pa.Schema:
    return pa.schema([(name, types.get(name, pa.string())) for name in columns])


def _as_batches(rows: Iterable[Sequence[object]], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    rows = iter(rows)
    while run := list(islice(rows, _ROWS_PER_WRITE)):
        columns = [
            pa.array(map(_text, values) if pa.types.is_string(kind) else values, kind)
            for kind, values in zip(schema.types, zip(*run, strict=True), strict=True)
        ]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _is_spreadsheet_number(value: object) -> bool:
    """Say whether a spreadsheet can hold a value as a number. It would round a long id."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        exact = Decimal(value)
        return exact.is_finite() and len(exact.as_tuple().digits) <= _SPREADSHEET_DIGITS
    return False


def _text(value: object) -> str | None:
    return value.isoformat() if isinstance(value, date) else json_text(value)
