"""Parquet, whose columns keep their types."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from scorestream.errors import ScorestreamError
from scorestream.tables.rows import CELLS_PER_RUN, Rows, trimmed


class Parquet:
    """A Parquet file. Its lines are its rows, counted from 1."""

    point_is_decimal = True
    hand_made = False

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as file:
            self.columns: list[str] = file.schema_arrow.names

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        size = CELLS_PER_RUN // max(len(columns), 10) + 1
        done = 0
        with self._open() as file:
            for batch in file.iter_batches(size, columns=[*dict.fromkeys(columns.values())]):
                cells = [_plain(batch.column(column)) for column in columns.values()]
                lines = np.arange(done + 1, done + len(batch) + 1, dtype=np.int64)
                done += len(batch)
                data = pa.RecordBatch.from_arrays(cells, list(columns))
                yield Rows(data, lines, done / file.metadata.num_rows)

    @contextmanager
    def _open(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with pyarrow.parquet.ParquetFile(
                self._path, buffer_size=65_536, pre_buffer=False
            ) as file:
                yield file
        except (pa.ArrowException, OSError):
            raise ScorestreamError(f"{self._path} is a damaged or unfinished Parquet") from None


def _plain(column: "pa.Array[Any]") -> "pa.Array[Any]":
    """Return a column with one type for all kinds of text, and with null for blank and NaN."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), pa.scalar(None, kind), column)
    if kind in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_decimal(kind):
        return trimmed(column.cast(pa.string()))
    return column
