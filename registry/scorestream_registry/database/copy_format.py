"""One encoding of a row, for loading it and for hashing it: PostgreSQL's binary COPY tuple.

A row is its number of fields (2 bytes), then each field's length (4 bytes, -1 for null) and
bytes. Numbers are big-endian; times are microseconds, and dates days, since 2000-01-01 UTC.
"""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from scorestream_registry.database.schema.columns import Time

COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_END = b"\xff\xff"
NULL = b"\xff\xff\xff\xff"
EPOCH = datetime(2000, 1, 1, tzinfo=UTC)

_PLAIN_TYPES = (str, bytes, int, float)
_MICROSECOND = timedelta(microseconds=1)
_COUNT = struct.Struct("!h")
_LENGTH = struct.Struct("!i")
# Looking a short length up is quicker than packing it.
_SHORT_LENGTHS = [_LENGTH.pack(length) for length in range(4096)]
# Below these many rows, NumPy's calls cost more than they save: for any column, and for texts.
_VERY_FEW_ROWS = 8
_FEW_ROWS = 40


class Kind(Enum):
    """How a column's values are encoded."""

    KEY = "key"
    TIME = "time"
    BIG_INTEGER = "big integer"
    INTEGER = "integer"
    DOUBLE = "double"
    BOOLEAN = "boolean"
    DATE = "date"
    TEXT = "text"
    BYTES = "bytes"


# A subclass stands before its base.
_KINDS: list[tuple[type, Kind]] = [
    (sa.Uuid, Kind.KEY),
    (Time, Kind.TIME),
    (sa.BigInteger, Kind.BIG_INTEGER),
    (sa.Integer, Kind.INTEGER),
    (sa.Double, Kind.DOUBLE),
    (sa.Boolean, Kind.BOOLEAN),
    (sa.Date, Kind.DATE),
    (sa.Text, Kind.TEXT),
    (sa.LargeBinary, Kind.BYTES),
]
# The kinds that are numbers, each with its code for both `struct` and NumPy.
_NUMBER_CODES = {
    Kind.TIME: ">q",
    Kind.BIG_INTEGER: ">q",
    Kind.INTEGER: ">i",
    Kind.DOUBLE: ">d",
    Kind.BOOLEAN: ">?",
    Kind.DATE: ">i",
}

Plain = bytes | str | float | None
"""A value ready to encode: a key as its 16 bytes, and a time or date as its number."""


class Same(NamedTuple):
    """The value of a column in every row."""

    value: Plain


class Choices(NamedTuple):
    """A column of few distinct values: for each row, an index into them."""

    values: tuple[Plain, ...]
    indexes: Sequence[int]


Values = Same | Choices | Sequence[Plain] | NDArray[Any]
"""A column of plain values. An array holds numbers, of which NaN is null, or else SIXTEEN_BYTES."""

SIXTEEN_BYTES = np.dtype((np.void, 16))


class RowFormat:
    """Encodes and decodes rows that have these columns of a table, in this order."""

    def __init__(self, table: sa.Table, names: Sequence[str]) -> None:
        self.table = table
        self.names = tuple(names)
        self.columns = [table.c[name] for name in names]
        self.kinds = [kind_of(column) for column in self.columns]
        self._fields = [
            (name, _NumberField(_NUMBER_CODES[kind]) if kind in _NUMBER_CODES else _BytesField())
            for name, kind in zip(self.names, self.kinds, strict=True)
        ]

    def encode(self, count: int, columns: Mapping[str, Values]) -> list[bytes]:
        """Encode rows from their columns. A column that is not given is null."""
        rows = _RowPieces(count, _COUNT.pack(len(self.names)))
        for name, field in self._fields:
            values = columns.get(name)
            if values is None:
                rows.constant += NULL
            elif isinstance(values, Same):
                rows.constant += field.encode_one(values.value)
            elif isinstance(values, Choices):
                encoded = [field.encode_one(value) for value in values.values]
                rows.add([encoded[index] for index in values.indexes])
            elif count < _VERY_FEW_ROWS:
                rows.add(map(field.encode_one, as_list(values)))
            elif isinstance(values, np.ndarray):
                field.add_array(rows, values)
            else:
                field.add_list(rows, values)
        return rows.joined()

    def encode_one(self, values: Iterable[object]) -> bytes:
        """Encode a row from its Python values in order, as a query returns them."""
        fields = zip(self._fields, values, strict=True)
        return _COUNT.pack(len(self.names)) + b"".join(
            [
                NULL if value is None else field.encode_one(to_plain(value))
                for (_, field), value in fields
            ]
        )

    def encode_records(self, records: Iterable[Mapping[str, object]]) -> list[bytes]:
        """Encode rows from their Python values by name. A value that is not given is null."""
        return [self.encode_one(map(record.get, self.names)) for record in records]

    def decode(self, row: bytes) -> list[Plain]:
        """The plain values of an encoded row. Text stays bytes."""
        return [
            None if content is None else field.decode(content)
            for (_, field), content in zip(self._fields, split_row(row), strict=True)
        ]


@cache
def row_format(table: sa.Table, names: tuple[str, ...] | None = None) -> RowFormat:
    """The format of these columns of a table, or else of all of them."""
    return RowFormat(table, names or table.c.keys())


def kind_of(column: sa.ColumnElement[Any]) -> Kind:
    return next(kind for sql_type, kind in _KINDS if isinstance(column.type, sql_type))


def to_plain(value: object) -> Plain:
    if value is None or isinstance(value, _PLAIN_TYPES):
        return value
    if isinstance(value, UUID):
        return value.bytes
    if isinstance(value, datetime):
        return to_microseconds(value)
    if isinstance(value, date):
        return (value - EPOCH.date()).days
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def to_microseconds(moment: datetime) -> int:
    """Microseconds since 2000. A time without a zone is in UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    return EPOCH + microseconds * _MICROSECOND


def split_row(row: bytes) -> list[bytes | None]:
    """The bytes of each field of an encoded row."""
    fields: list[bytes | None] = []
    length_at = _LENGTH.unpack_from
    position = _COUNT.size
    for _ in range(_COUNT.unpack_from(row)[0]):
        [length] = length_at(row, position)
        position += 4
        if length < 0:
            fields.append(None)
        else:
            fields.append(row[position : position + length])
            position += length
    return fields


def without_null_tail(row: bytes, kept_fields: int) -> bytes:
    """The row of only its first fields, if the others are null. Otherwise the row as it is."""
    tail = NULL * (_COUNT.unpack_from(row)[0] - kept_fields)
    if not tail or not row.endswith(tail):
        return row
    return _COUNT.pack(kept_fields) + row[_COUNT.size : -len(tail)]


class _RowPieces:
    """Rows in the making. Neighbouring fields of fixed width are laid out in one array."""

    def __init__(self, count: int, start: bytes) -> None:
        self.constant = start
        """What comes next in every row."""
        self._count = count
        self._fixed: list[tuple[bytes, np.dtype[Any], NDArray[Any]]] = []
        self._pieces: list[Iterable[bytes]] = []

    def add_fixed(self, dtype: np.dtype[Any], values: NDArray[Any]) -> None:
        self._fixed.append((self.constant + _LENGTH.pack(dtype.itemsize), dtype, values))
        self.constant = b""

    def add(self, *pieces: Iterable[bytes]) -> None:
        self._close_run()
        self._pieces += pieces

    def joined(self) -> list[bytes]:
        self._close_run()
        if len(self._pieces) == 1:
            return list(self._pieces[0])
        return list(map(b"".join, zip(*self._pieces, strict=True)))

    def _close_run(self) -> None:
        if self._fixed:
            self._pieces.append(self._lay_out())
        elif self.constant:
            self._pieces.append([self.constant] * self._count)
        self._fixed = []
        self.constant = b""

    def _lay_out(self) -> list[bytes]:
        blank = b"".join([before + bytes(dtype.itemsize) for before, dtype, _ in self._fixed])
        blank += self.constant
        run = bytearray(blank * self._count)
        offset = 0
        for before, dtype, values in self._fixed if self._count else ():
            offset += len(before)
            np.ndarray(self._count, dtype, run, offset, len(blank))[:] = values
            offset += dtype.itemsize
        pieces: list[bytes] = np.frombuffer(run, f"V{len(blank)}").tolist()
        return pieces


class _NumberField:
    def __init__(self, code: str) -> None:
        self._number = struct.Struct(code)
        self._dtype = np.dtype(code)
        self._length = _LENGTH.pack(self._number.size)

    def encode_one(self, value: Plain) -> bytes:
        return NULL if value is None else self._length + self._number.pack(value)

    def add_array(self, rows: _RowPieces, values: NDArray[Any]) -> None:
        nulls = np.count_nonzero(np.isnan(values)) if values.dtype.kind == "f" else 0
        if not nulls:
            rows.add_fixed(self._dtype, values)
        elif nulls == len(values):
            rows.constant += NULL
        else:
            self.add_list(rows, as_list(values))

    def add_list(self, rows: _RowPieces, values: Sequence[Plain]) -> None:
        if None in values:
            rows.add(map(self.encode_one, values))
        else:
            rows.add_fixed(self._dtype, np.array(values))

    def decode(self, content: bytes) -> Plain:
        number: float = self._number.unpack(content)[0]
        return number


class _BytesField:
    def encode_one(self, value: Any) -> bytes:
        if value is None:
            return NULL
        content: bytes = value.encode() if isinstance(value, str) else value
        return _LENGTH.pack(len(content)) + content

    def add_array(self, rows: _RowPieces, values: NDArray[Any]) -> None:
        rows.add_fixed(SIXTEEN_BYTES, values)

    def add_list(self, rows: _RowPieces, values: Sequence[Any]) -> None:
        """The values that are not null must be all text or all bytes."""
        if all(values) and values:
            self._add_present(rows, values)
        elif values.count(None) == len(values):
            rows.constant += NULL
        else:
            contents = [each.encode() if isinstance(each, str) else each for each in values]
            lengths = [NULL if each is None else _LENGTH.pack(len(each)) for each in contents]
            rows.add(lengths, [each or b"" for each in contents])

    def _add_present(self, rows: _RowPieces, values: Sequence[Any]) -> None:
        is_text = isinstance(values[0], str)
        if is_text and (fixed := _of_one_width(values)) is not None:
            rows.add_fixed(fixed.dtype, fixed)
            return
        contents = list(map(str.encode, values)) if is_text else values
        try:
            rows.add([_SHORT_LENGTHS[len(content)] for content in contents], contents)
        except IndexError:
            rows.add(map(_LENGTH.pack, map(len, contents)), contents)

    def decode(self, content: bytes) -> Plain:
        return content


def as_list(values: Sequence[Plain] | NDArray[Any]) -> Sequence[Plain]:
    """A column's plain values, with None for NaN."""
    if not isinstance(values, np.ndarray):
        return values
    listed: list[Any] = values.tolist()
    if values.dtype.kind != "f":
        return listed
    return [None if math.isnan(each) else each for each in listed]


def _of_one_width(texts: Sequence[str]) -> NDArray[Any] | None:
    """Many texts as an array, if they are ASCII and equally long, as ids mostly are."""
    if len(texts) < _FEW_ROWS or len(set(map(len, texts))) > 1:
        return None
    joined = "".join(texts)
    return np.frombuffer(joined.encode(), f"V{len(texts[0])}") if joined.isascii() else None


def key_column(keys: Iterable[bytes]) -> NDArray[Any]:
    """Keys or salts in the form that is quickest to encode."""
    return np.frombuffer(b"".join(keys), SIXTEEN_BYTES)
