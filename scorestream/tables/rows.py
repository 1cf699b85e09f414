"""A run of a table's rows, with the place and the fault of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.tables.numbers import as_json_number

# Rows come in runs of about this many cells, so that memory does not depend on a table's shape.
CELLS_PER_RUN = 500_000
_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass(frozen=True)
class Rows:
    """Consecutive rows. One that could not be read keeps its place and has an entry in `faults`."""

    data: pa.RecordBatch
    lines: NDArray[np.int64]
    progress: float
    """The share of the file that has been read, from 0 to 1."""
    faults: dict[int, InvalidApplication] = field(default_factory=dict)
    numeric: frozenset[str] = frozenset()
    number_cells: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """By column, the cells that a spreadsheet stored as numbers, whose text is plain already."""
    objects: Sequence[Mapping[str, Any]] | None = None
    """The rows of JSON Lines, with their own types and without the keys that they leave out."""

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> "pa.Array[Any]":
        """Return one column, also of rows that were read as `objects` alone."""
        if self.objects is None:
            return self.data.column(name)
        return trimmed(pa.array([json_text(row.get(name)) for row in self.objects], pa.string()))

    def records(self) -> list[dict[str, Any]]:
        """Return the rows as JSON would hold them, with numbers in the numeric columns."""
        if self.objects is not None:
            return [dict(row) for row in self.objects]
        records: list[dict[str, Any]] = [{} for _ in self.lines]
        for name, column in zip(self.data.schema.names, self.data.columns, strict=True):
            cells = msgspec.to_builtins(column.to_pylist())
            if name in self.numeric and pa.types.is_string(column.type):
                cells = map(as_json_number, cells)
            for record, cell in zip(records, cells, strict=True):
                record[name] = cell
        return records


class Source(Protocol):
    """One file format."""

    @property
    def columns(self) -> list[str]: ...

    point_is_decimal: bool
    """Whether the format itself says that 1.234 is a little over one."""
    hand_made: bool
    """Whether people edit this format, and so may add a row of totals."""

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        """Stream the file's columns (the values) under the caller's names (the keys)."""


def bad_row(line: int, problem: str) -> InvalidApplication:
    """Return the fault of a row that cannot be read."""
    return InvalidApplication("invalid_row", None, f"line {line} {problem}")


def json_text(value: object) -> str | None:
    """Return the text that a cell would hold for a JSON value."""
    if value is None or isinstance(value, str):
        return value
    return _encode(value).decode()


def blanked(column: "pa.Array[Any]", rows: NDArray[np.bool_]) -> "pa.Array[Any]":
    """Return the column with null in these rows."""
    positions: Any = pa.array(np.arange(len(rows)), mask=rows)
    return column.take(positions)


def trimmed(column: "pa.Array[Any]") -> "pa.Array[Any]":
    """Return text cells without surrounding space, and null where that leaves nothing."""
    column = pc.utf8_trim_whitespace(column)
    blank = pc.equal(column, pa.scalar(""))
    return pc.if_else(blank, pa.scalar(None, pa.string()), column) if blank.true_count else column


def text_columns(cells: Sequence[Sequence[str]], positions: Mapping[str, int]) -> pa.RecordBatch:
    """Return the named positions of rows of text as columns."""
    columns = [pa.array([row[at] for row in cells], pa.string()) for at in positions.values()]
    return pa.RecordBatch.from_arrays([trimmed(column) for column in columns], list(positions))
