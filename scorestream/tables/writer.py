"""Writing tables: streamed, private to their owner, and with text that stays text."""

import io
import math
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa

from scorestream.errors import ScorestreamError
from scorestream.tables.formats.csv_output import csv_lines
from scorestream.tables.rows import json_text

Destination = str | os.PathLike[str] | None

_FORMATS = {".csv": "csv", ".xlsx": "xlsx", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_SHEET_ROWS = 1_048_576
_CELL_CHARACTERS = 32_767
_ROWS_PER_WRITE = 5_000
_BUFFER_BYTES = 2**20


class TableWriter:
    """Takes rows or batches under fixed columns."""

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        """Write rows of plain values. Where a format cannot nest, a dict or list is JSON text."""
        raise NotImplementedError

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self.write_rows(zip(*(column.to_pylist() for column in batch.columns), strict=True))


class _CsvWriter(TableWriter):
    def __init__(self, stream: IO[bytes], columns: Sequence[str]) -> None:
        self._stream = stream
        self._columns = list(columns)
        self.write_rows([columns])

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        rows = iter(rows)
        while run := list(islice(rows, _ROWS_PER_WRITE)):
            cells = [pa.array(map(_text, cells), pa.string()) for cells in zip(*run, strict=True)]
            self.write_batch(pa.RecordBatch.from_arrays(cells, self._columns))

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._stream.write(csv_lines(batch.columns))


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

    def __init__(self, book: Any, columns: Sequence[str]) -> None:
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
        elif isinstance(value, int | float | Decimal) and math.isfinite(value):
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
    if suffix in (".parquet", ".gz", ".xls"):
        raise ScorestreamError(f"cannot write {suffix} files; use .csv, .xlsx or .jsonl")
    return _FORMATS.get(suffix, default)


@contextmanager
def write_table(
    path: Destination, columns: Sequence[str], format: str | None = None
) -> Iterator[TableWriter]:
    """Write "csv", "xlsx" or "jsonl" through `private_output`."""
    format = format or output_format(path)
    with private_output(path) as stream:
        if format == "xlsx":
            import xlsxwriter

            with tempfile.TemporaryDirectory() as scratch:
                options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
                with xlsxwriter.Workbook(stream, options) as book:
                    yield _WorkbookWriter(book, columns)
        else:
            yield {"csv": _CsvWriter, "jsonl": _JsonLinesWriter}[format](stream, columns)


@contextmanager
def private_output(path: Destination) -> Iterator[IO[bytes]]:
    """Yield a stream to a file that only its owner can read, or to standard output for None.

    The file appears whole or not at all: a failure leaves what was there before.
    """
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as device:
            yield device
    else:
        with _replacing(Path(path).resolve()) as file:
            yield file


class _Draft(io.FileIO):
    """A file that goes to disk as it is written, so that the last fsync has little to wait for."""

    def write(self, content: Any, /) -> int:
        written = super().write(content)
        if sys.platform == "linux":
            os.posix_fadvise(self.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return written


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    except OSError as error:
        raise ScorestreamError(f"cannot write {path}: {error.strerror}") from None
    try:
        with io.BufferedWriter(_Draft(descriptor, "wb"), _BUFFER_BYTES) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _text(value: object) -> str | None:
    return value.isoformat() if isinstance(value, date) else json_text(value)
