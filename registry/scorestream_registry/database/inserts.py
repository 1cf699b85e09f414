"""The SQL that stores encoded rows on PostgreSQL: an INSERT for a few, and a COPY for many."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

from psycopg import postgres
from psycopg.pq import Format

from scorestream.joining import fields_by_column
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import NULL, Kind, RowFormat

# A COPY is quicker for each row, but slower to start, and needs a round trip of its own.
MOST_ROWS_TO_INSERT = 200

_TYPE_NAMES = {
    Kind.KEY: "uuid",
    Kind.TIME: "timestamptz",
    Kind.BIG_INTEGER: "int8",
    Kind.INTEGER: "int4",
    Kind.DOUBLE: "float8",
    Kind.BOOLEAN: "bool",
    Kind.DATE: "date",
    Kind.TEXT: "text",
    Kind.BYTES: "bytea",
}
_LENGTH_BYTES = len(NULL)
# Dimensions, whether there may be nulls, and the elements' type. Then their number and first index.
_ARRAY_START = struct.Struct("!3i")
_ARRAY_SIZE = struct.Struct("!2i")


class Statement(NamedTuple):
    sql: bytes
    parameters: Sequence[bytes | None] = ()
    format: Format = Format.TEXT


def needs_copy(rows: EncodedRows) -> bool:
    return rows.is_joined or len(rows.encoded) > MOST_ROWS_TO_INSERT


def insert_statement(schema: str, rows: EncodedRows) -> Statement:
    """Several rows are sent as an array for each column, so that one plan serves any number."""
    row_format, encoded, _ = rows
    columns = fields_by_column(encoded, len(row_format.start), len(row_format.names))
    if len(encoded) == 1:
        fields = [column and column[_LENGTH_BYTES:] for column in columns]
        return Statement(_insert_one(schema, row_format), fields, Format.BINARY)
    sql, starts = _insert_many(schema, row_format, bytes(map(bool, columns)))
    size = _ARRAY_SIZE.pack(len(encoded), 1)
    arrays = map(size.join, zip(starts, filter(None, columns), strict=True))
    return Statement(sql, list(arrays), Format.BINARY)


def copy_sql(schema: str, row_format: RowFormat) -> bytes:
    return (
        f"COPY {_target(schema, row_format, row_format.names)} FROM STDIN (FORMAT binary)".encode()
    )


@lru_cache(maxsize=64)
def _insert_one(schema: str, row_format: RowFormat) -> bytes:
    values = ", ".join(f"${number + 1}" for number in range(len(row_format.names)))
    return f"INSERT INTO {_target(schema, row_format, row_format.names)} VALUES ({values})".encode()


@lru_cache(maxsize=256)
def _insert_many(schema: str, row_format: RowFormat, are_given: bytes) -> tuple[bytes, list[bytes]]:
    """The SQL for the columns that are flagged as given, and how each one's array starts."""
    types = [_TYPE_NAMES[kind] for kind in compress(row_format.kinds, are_given)]
    arrays = ", ".join(
        f"pg_catalog.unnest(${number}::pg_catalog.{name}[])" for number, name in enumerate(types, 1)
    )
    target = _target(schema, row_format, list(compress(row_format.names, are_given)))
    starts = [_ARRAY_START.pack(1, 1, postgres.types[name].oid) for name in types]
    return f"INSERT INTO {target} SELECT {arrays}".encode(), starts


def _target(schema: str, row_format: RowFormat, names: Sequence[str]) -> str:
    quoted = ", ".join(f'"{name}"' for name in names)
    return f"{schema}{row_format.table.name} ({quoted})"
