"""Parquet, whose columns keep their types."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from scorestream.errors import ScorestreamError
from scorestream.tables.formats.packed import TableFile, most_unpacked_bytes
from scorestream.tables.rows import CELLS_PER_RUN, Cells, Rows, trimmed

MOST_TEXT_BYTES_IN_A_RUN = 200_000_000

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class Parquet:
    """A Parquet file. Its lines are its rows, counted from 1."""

    point_is_decimal = True
    hand_made = False
    guessed_code_page: str | None = None

    def __init__(self, file: TableFile) -> None:
        self._file = file
        with self._open() as parquet:
            schema = parquet.schema_arrow
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            unpacked_bytes = sum(group.total_byte_size for group in groups)
        if unpacked_bytes > most_unpacked_bytes(file.packed_bytes):
            raise self._too_large()
        self.columns: list[str] = schema.names
        self._text_columns = [field.name for field in schema if field.type in _TEXT_TYPES]

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        size = CELLS_PER_RUN // max(len(columns), 10) + 1
        done = 0
        # Text stays coded until it is measured: one long value may stand in every row.
        with self._open(coded=self._text_columns) as parquet:
            for batch in parquet.iter_batches(size, columns=[*dict.fromkeys(columns.values())]):
                if sum(map(_decoded_bytes, batch.columns)) > MOST_TEXT_BYTES_IN_A_RUN:
                    raise self._too_large()
                cells = [_plain(batch.column(column)) for column in columns.values()]
                lines = np.arange(done + 1, done + len(batch) + 1, dtype=np.int64)
                done += len(batch)
                data = pa.RecordBatch.from_arrays(cells, list(columns))
                yield Rows(data, lines, done / parquet.metadata.num_rows)

    @contextmanager
    def _open(self, coded: Collection[str] = ()) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with self._file.open_seekable() as stream:
                yield pyarrow.parquet.ParquetFile(
                    stream, buffer_size=65_536, pre_buffer=False, read_dictionary=list(coded)
                )
        except (pa.ArrowException, OSError):
            problem = "is a damaged or unfinished Parquet"
            raise ScorestreamError(f"{self._file.path} {problem}") from None

    def _too_large(self) -> ScorestreamError:
        return ScorestreamError(f"{self._file.path} unpacks to too many bytes; save it as CSV")


def _decoded_bytes(column: Cells) -> int:
    if isinstance(column, pa.DictionaryArray) and column.dictionary.type in _TEXT_TYPES:
        lengths: Cells = pc.call_function("binary_length", [column.dictionary]).take(column.indices)
        return int(pc.sum(lengths).as_py() or 0)
    return column.nbytes


def _plain(column: Cells) -> Cells:
    """Return a column with one type for all kinds of text, and with null for blank and NaN."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if pa.types.is_float32(column.type):
        # By way of its shortest decimal: widened, 20.3 would be 20.299999 and change its bin.
        column = column.cast(pa.string()).cast(pa.float64())
    kind = column.type
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), pa.scalar(None, kind), column)
    if kind in _TEXT_TYPES or pa.types.is_decimal(kind):
        return trimmed(column.cast(pa.string()))
    return column
