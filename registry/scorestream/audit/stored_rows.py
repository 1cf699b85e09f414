"""Reading rows back as the very bytes that were hashed."""

from collections.abc import Iterator
from typing import Any

import psycopg
from sqlalchemy import ColumnElement, Connection, Select, Table, select

from scorestream.audit.sealed_fields import SEALED_FIELDS
from scorestream.database.bulk import to_arrow
from scorestream.database.connection import is_postgresql
from scorestream.database.errors import translate
from scorestream.database.row_format import COPY_START, encode_rows

# An erasable row starts with its key, seal and time, each after its length.
KEY_BYTES = slice(6, 22)
SEAL_AND_TIME_BYTES = slice(22, 46)


def stored_rows(connection: Connection, table: Table, *where: ColumnElement[bool]) -> list[bytes]:
    """The sealed fields of each of these rows, encoded."""
    columns = [table.c[name] for name in SEALED_FIELDS[table.name]]
    query = select(*columns).where(*where)
    if is_postgresql(connection):
        # The first message also has the header, and the last is only the trailer.
        messages = list(_copy_out(connection, query))
        messages[0] = messages[0][len(COPY_START) :]
        return messages[:-1]
    rows = connection.execute(query).all()
    encoded: Any = encode_rows(to_arrow(columns, rows)).to_pylist() if rows else []
    return list(encoded)


def _copy_out(connection: Connection, query: Select[Any]) -> Iterator[bytes]:
    """The server sends each row as a message of its own, in the encoding that seals use."""
    compiled = query.compile(connection)
    driver: Any = connection.connection.driver_connection
    try:
        with (
            driver.cursor() as cursor,
            cursor.copy(f"COPY ({compiled}) TO STDOUT (FORMAT binary)", compiled.params) as copy,
        ):
            yield from map(bytes, copy)
    except psycopg.Error as error:
        raise translate(error) or error from None
