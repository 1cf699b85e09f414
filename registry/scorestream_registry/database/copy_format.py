"""One encoding of a row, for loading it and for hashing it: PostgreSQL's binary COPY tuple.

A row is its number of fields (2 bytes), then each field's length (4 bytes, -1 for null) and
bytes. Numbers are big-endian; times are microseconds, and dates days, since 2000-01-01 UTC.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from functools import cache
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from scorestream_registry.database.schema.columns import Time

COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_END = b"\xff\xff"
NULL = b"\xff\xff\xff\xff"
EPOCH = datetime(2000, 1, 1, tzinfo=UTC)

_PLAIN_TYPES = (str, bytes, int, float)
_MICROSECOND = timedelta(microseconds=1)
_COUNT = struct.Struct("!h")
_LENGTH = struct.Struct("!i")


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
# The kinds that are numbers, each with its field: the length, and then the number.
_NUMBER_FIELDS = {
    Kind.TIME: struct.Struct("!iq"),
    Kind.BIG_INTEGER: struct.Struct("!iq"),
    Kind.INTEGER: struct.Struct("!ii"),
    Kind.DOUBLE: struct.Struct("!id"),
    Kind.BOOLEAN: struct.Struct("!i?"),
    Kind.DATE: struct.Struct("!ii"),
}

Plain = bytes | str | float | None
"""A value ready to encode: a key as its 16 bytes, and a time or date as its number."""


class RowFormat:
    """Encodes and decodes rows that have these columns of a table, in this order."""

    def __init__(self, table: sa.Table, names: Sequence[str]) -> None:
        self.table = table
        self.names = tuple(names)
        self.columns = [table.c[name] for name in names]
        self.kinds = [kind_of(column) for column in self.columns]
        self.start = _COUNT.pack(len(self.names))
        """How every row begins."""
        self._numbers = [_NUMBER_FIELDS.get(kind) for kind in self.kinds]

    def encode_one(self, values: Iterable[object]) -> bytes:
        """Encode a row from its Python values in order, as a query returns them."""
        parts = [self.start]
        for number, value in zip(self._numbers, values, strict=True):
            plain: Any = value if type(value) in _PLAIN_TYPES else to_plain(value)
            if plain is None:
                parts.append(NULL)
            elif number:
                parts.append(number.pack(number.size - _LENGTH.size, plain))
            else:
                content = plain.encode() if isinstance(plain, str) else plain
                parts += _LENGTH.pack(len(content)), content
        return b"".join(parts)

    def encode_records(self, records: Iterable[Mapping[str, object]]) -> list[bytes]:
        """Encode rows from their Python values by name. A value that is not given is null."""
        return [self.encode_one(map(record.get, self.names)) for record in records]

    def decode(self, row: bytes) -> list[Plain]:
        """The plain values of an encoded row. Text stays bytes."""
        return [
            None if field == NULL else number.unpack(field)[1] if number else field[_LENGTH.size :]
            for number, field in zip(self._numbers, _split_row(row), strict=True)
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


def _split_row(row: bytes) -> list[bytes]:
    """Each field of an encoded row, with its length before it."""
    fields = []
    length_at = _LENGTH.unpack_from
    start = _COUNT.size
    while start < len(row):
        [length] = length_at(row, start)
        end = start + 4 + length if length > 0 else start + 4
        fields.append(row[start:end])
        start = end
    return fields


def without_null_tail(row: bytes, kept_fields: int) -> bytes:
    """The row of only its first fields, if the others are null. Otherwise the row as it is."""
    tail = NULL * (_COUNT.unpack_from(row)[0] - kept_fields)
    if not tail or not row.endswith(tail):
        return row
    return _COUNT.pack(kept_fields) + row[_COUNT.size : -len(tail)]
