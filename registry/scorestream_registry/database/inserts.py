"""The SQL that stores encoded rows on PostgreSQL: an INSERT for a few, and a COPY for many."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from psycopg import postgres
from psycopg.pq import Format

from scorestream.joining import fields_by_column
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import NULL, Kind, RowFormat, split_row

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
# Dimensions, whether there may be nulls, the elements' type, their number, and the first index.
_ARRAY_START = struct.Struct("!5i")


class Statement(NamedTuple):
    sql: bytes
    parameters: Sequence[bytes | None] = ()
    format: Format = Format.TEXT


def needs_copy(rows: EncodedRows) -> bool:
    return rows.is_joined or len(rows.encoded) > MOST_ROWS_TO_INSERT


def insert_statement(schema: str, rows: EncodedRows) -> Statement:
    """Several rows are sent as an array for each column, so that one plan serves any number."""
    count = len(rows.encoded)
    if count == 1:
        fields = [
            None if each == NULL else each[len(NULL) :] for each in split_row(rows.encoded[0])
        ]
        return Statement(_insert_one(schema, rows.format), fields, Format.BINARY)
    columns = fields_by_column(rows.encoded, len(rows.format.start), len(rows.format.names))
    all_null = NULL * count
    places = tuple([place for place, column in enumerate(columns) if column != all_null])
    sql, types = _insert_many(schema, rows.format, places)
    arrays = [
        _ARRAY_START.pack(1, 1, element_type, count, 1) + columns[place]
        for place, element_type in zip(places, types, strict=True)
    ]
    return Statement(sql, arrays, Format.BINARY)


def copy_sql(schema: str, row_format: RowFormat) -> bytes:
    return (
        f"COPY {_target(schema, row_format, row_format.names)} FROM STDIN (FORMAT binary)".encode()
    )


@lru_cache(maxsize=64)
def _insert_one(schema: str, row_format: RowFormat) -> bytes:
    values = ", ".join(f"${number + 1}" for number in range(len(row_format.names)))
    return f"INSERT INTO {_target(schema, row_format, row_format.names)} VALUES ({values})".encode()


@lru_cache(maxsize=256)
def _insert_many(
    schema: str, row_format: RowFormat, places: tuple[int, ...]
) -> tuple[bytes, list[int]]:
    """The SQL for the columns at these places, and the number of each one's type."""
    types = [_TYPE_NAMES[row_format.kinds[place]] for place in places]
    arrays = ", ".join(
        f"pg_catalog.unnest(${number}::pg_catalog.{name}[])" for number, name in enumerate(types, 1)
    )
    target = _target(schema, row_format, [row_format.names[place] for place in places])
    return f"INSERT INTO {target} SELECT {arrays}".encode(), [postgres.types[t].oid for t in types]


def _target(schema: str, row_format: RowFormat, names: Sequence[str]) -> str:
    quoted = ", ".join(f'"{name}"' for name in names)
    return f"{schema}{row_format.table.name} ({quoted})"
