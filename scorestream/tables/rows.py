"""A run of a table's rows, with the place and the fault of each."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication

Cells: TypeAlias = "pa.Array[Any]"
"""One column of a run of rows. Its type is text, unless it comes from Parquet or a model, or was
asked for as `typed`."""

Record: TypeAlias = dict[str, Any]
"""One row as JSON would hold it."""

# Rows come in runs of about this many cells, so that memory does not depend on a table's shape.
CELLS_PER_RUN = 500_000
PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
# pa.scalar and pa.array import pandas, which would slow the start of every process.
NO_TEXT = pa.nulls(1, pa.string())[0]

_is_plain_number = re.compile(PLAIN_NUMBER).match
_encode_json = msgspec.json.Encoder(decimal_format="number").encode


class BlankFirstRows(NamedTuple):
    """The rows of a run whose first cell is blank, with every column, whichever were asked for."""

    positions: Sequence[int]
    columns: Mapping[str, Cells]

    @classmethod
    def of(cls, rows: Mapping[int, Sequence[str]], names: Sequence[str]) -> "BlankFirstRows | None":
        """Take whole rows of text, by position, under the header's names."""
        if not rows:
            return None
        named = {name: names.index(name) for name in names if name}
        batch = text_columns(list(rows.values()), named)
        return cls(list(rows), dict(zip(named, batch.columns, strict=True)))

    def filled_cells(self, position: int) -> dict[str, str]:
        """Return the cells of the row at this position of the run, by column."""
        at = self.positions.index(position)
        texts = {name: json_text(cells[at].as_py()) for name, cells in self.columns.items()}
        return {name: text for name, text in texts.items() if text}

    def texts(self) -> Cells:
        """Return the columns of text end to end."""
        return pa.concat_arrays([c for c in self.columns.values() if pa.types.is_string(c.type)])


@dataclass(frozen=True)
class Rows:
    """Consecutive rows. One that could not be read keeps its place and has an entry in `faults`."""

    data: pa.RecordBatch
    lines: NDArray[np.int64]
    """Each row's line number in the file."""
    progress: float
    """The share of the file that has been read, from 0 to 1."""
    faults: dict[int, InvalidApplication] = field(default_factory=dict)
    numeric: frozenset[str] = frozenset()
    """The columns that were asked for as numbers."""
    number_cells: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """By column, the cells that a spreadsheet stored as numbers, whose text is plain already."""
    objects: Sequence[Record] | None = None
    """The rows of JSON Lines, with their own types and without the keys that they leave out."""
    lone_cells: Mapping[int, str] = field(default_factory=dict)
    """By row, the text of a first cell beside which the whole row is empty."""
    blank_first: BlankFirstRows | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Cells:
        """Return one column, also of rows that were read as `objects` alone."""
        if self.objects is None:
            return self.data.column(name)
        return trimmed(pa.array([json_text(row.get(name)) for row in self.objects], pa.string()))

    def records(self) -> list[Record]:
        """Return the rows as JSON would hold them, with numbers in the numeric columns."""
        if self.objects is not None:
            return [dict(row) for row in self.objects]
        records: list[Record] = [{} for _ in self.lines]
        for name, column in zip(self.data.schema.names, self.data.columns, strict=True):
            cells = msgspec.to_builtins(column.to_pylist())
            if name in self.numeric and pa.types.is_string(column.type):
                cells = map(_as_json_number, cells)
            for record, cell in zip(records, cells, strict=True):
                record[name] = cell
        return records

    def without(self, unwanted: Sequence[int]) -> "Rows":
        """Return the run without these rows of a CSV file or a sheet."""
        kept = np.ones(len(self), bool)
        kept[list(unwanted)] = False
        moved_to = np.cumsum(kept) - 1
        return replace(
            self,
            data=self.data.filter(pa.array(kept)),
            lines=self.lines[kept],
            faults={int(moved_to[row]): fault for row, fault in self.faults.items() if kept[row]},
            number_cells={name: cells[kept] for name, cells in self.number_cells.items()},
            lone_cells={},
            blank_first=None,
        )


@dataclass(frozen=True)
class Sheet:
    """Every cell of a sheet or CSV file as text, from A1, whatever its layout."""

    name: str | None
    rows: list[list[str]]
    decimal_mark: str | None
    """The mark that the format itself uses in numbers, if it has one."""
    first_row: int = 0
    """The position in the file of the first of `rows`."""


class Source(Protocol):
    """One file format."""

    @property
    def columns(self) -> list[str]: ...

    point_is_decimal: bool
    """Whether the format itself says that 1.234 is a little over one."""
    hand_made: bool
    """Whether people edit this format, and so may add totals and headings."""
    guessed_code_page: str | None
    """The character set, if it was detected and is one that can be mistaken for another."""

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        """Stream the file's columns (the values) under the caller's names (the keys)."""


def bad_row(line: int, problem: str) -> InvalidApplication:
    """Return the fault of a row that cannot be read."""
    return InvalidApplication("invalid_row", None, f"line {line} {problem}")


def json_text(value: object) -> str | None:
    """Return the text that a cell would hold for a JSON value."""
    if value is None or isinstance(value, str):
        return value
    return _encode_json(value).decode()


def as_cells(column: "Cells | pa.ChunkedArray[Any]") -> Cells:
    """Return a table's column in one piece, without a copy if it is in one already."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return cast(Cells, column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def blanked(column: Cells, rows: NDArray[np.bool_]) -> Cells:
    """Return the column with null in these rows."""
    positions: Cells = pa.array(np.arange(len(rows)), mask=rows)
    return column.take(positions)


def true_rows(mask: Cells) -> list[int]:
    """Return the positions at which a column of booleans is true."""
    return list(map(int, pc.indices_nonzero(mask).to_numpy()))


def trimmed(column: Cells) -> Cells:
    """Return text cells without surrounding space, and null where that leaves nothing."""
    column = pc.utf8_trim_whitespace(column)
    blank = pc.equal(column, pa.scalar(""))
    return pc.if_else(blank, NO_TEXT, column) if blank.true_count else column


def may_hold(column: Cells, marks: bytes) -> bool:
    """Say quickly, from its bytes alone, whether text may hold these marks or any beyond ASCII."""
    buffer = column.buffers()[2]
    content = buffer.to_pybytes() if buffer else b""
    return not content.isascii() or any(mark in content for mark in marks)


def text_columns(cells: Sequence[Sequence[str]], positions: Mapping[str, int]) -> pa.RecordBatch:
    """Return the named positions of rows of text as columns."""
    columns = [pa.array([row[at] for row in cells], pa.string()) for at in positions.values()]
    return pa.RecordBatch.from_arrays([trimmed(column) for column in columns], list(positions))


def _as_json_number(cell: str | None) -> str | int | float | None:
    """Return a plain number's text as that number, and anything else as it is."""
    if cell is None or not _is_plain_number(cell) or not math.isfinite(number := float(cell)):
        return cell
    return int(cell) if len(cell) < 19 and cell.lstrip("+-").isdigit() else number
