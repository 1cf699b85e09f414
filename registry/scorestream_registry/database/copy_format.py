"""One encoding of a row, for loading it and for hashing it: PostgreSQL's binary COPY tuple.

A row is its number of fields (2 bytes), then each field's length (4 bytes, -1 for null) and
bytes. Numbers are big-endian; times are microseconds, and dates days, since 2000-01-01 UTC.
"""

import struct
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_END = b"\xff\xff"

_DAYS_TO_2000 = 10_957
_NOTHING = pa.scalar(b"")
_NULL = pa.scalar(struct.pack("!i", -1))
_BINARY, _BOOLEAN, _STRING = pa.binary(), pa.bool_(), pa.string()
# Arrow type: (its layout in memory, the value that is encoded as zero).
_FIXED_WIDTH: dict[pa.DataType, tuple[str, int]] = {
    pa.int32(): ("i4", 0),
    pa.int64(): ("i8", 0),
    pa.float64(): ("i8", 0),
    pa.uint8(): ("u1", 0),
    pa.date32(): ("i4", _DAYS_TO_2000),
    pa.timestamp("us", "UTC"): ("i8", _DAYS_TO_2000 * 86_400_000_000),
}


def encode_rows(rows: pa.RecordBatch) -> Any:
    """A binary array with the bytes of each row."""
    parts: list[Any] = [pa.scalar(struct.pack("!h", rows.num_columns))]
    for column in rows.columns:
        parts += _field(column)
    return pc.binary_join_element_wise(*parts, _NOTHING, null_handling="replace")


def contents(values: Any) -> memoryview:
    """The bytes of all the values, end to end, without a copy."""
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32)[values.offset : values.offset + len(values) + 1]
    return memoryview(data).cast("B")[bounds[0] : bounds[-1]]


def _field(column: Any) -> list[Any]:
    """Byte strings that, joined row by row, are the column's lengths and values."""
    if column.null_count == len(column):
        return [_NULL]
    if column.type == _BOOLEAN:
        column = column.cast(pa.uint8())
    if column.type not in _FIXED_WIDTH:
        # A view spares each text column of a small batch the fixed cost of a cast.
        column = column.view(_BINARY) if column.type in (_STRING, _BINARY) else column.cast(_BINARY)
        lengths = pc.binary_length(column)
        lengths = lengths.fill_null(-1) if column.null_count else lengths
        return [_as_binary(lengths.to_numpy().astype(">i4")), column]
    layout, origin = _FIXED_WIDTH[column.type]
    values = np.frombuffer(column.buffers()[1], layout)[column.offset :][: len(column)]
    field = np.empty(len(column), [("length", ">i4"), ("value", f">{layout}")])
    field["length"], field["value"] = values.itemsize, values - origin
    encoded = _as_binary(field)
    return [pc.if_else(column.is_valid(), encoded, _NULL) if column.null_count else encoded]


def _as_binary(items: np.ndarray) -> Any:
    offsets = np.arange(0, items.nbytes + 1, items.itemsize, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets.data), pa.py_buffer(items.view(np.uint8).data)]
    return pa.Array.from_buffers(pa.binary(), len(items), buffers)
