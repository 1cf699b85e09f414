"""Reading rows back as the very bytes that were hashed."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, select

from scorestream_registry.database.bulk import to_arrow
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import COPY_END, COPY_START, encode_rows
from scorestream_registry.database.errors import translate
from scorestream_registry.seals.fields import SEALED_FIELDS

# An erasable row starts with its key, seal and time, each after its length.
KEY_BYTES = slice(6, 22)
SEAL_AND_TIME_BYTES = slice(22, 46)

_ROWS_AT_A_TIME = 500


def stored_rows(
    connection: Connection, table: Table, *where: ColumnElement[bool]
) -> Iterator[bytes]:
    """Stream the sealed fields of each of these rows, encoded."""
    columns = [table.c[name] for name in SEALED_FIELDS[table.name]]
    query = select(*columns).where(*where)
    if is_postgresql(connection):
        yield from _copy_out(connection, query)
        return
    for rows in connection.execute(query).partitions(_ROWS_AT_A_TIME):
        yield from encode_rows(to_arrow(columns, rows)).to_numpy(zero_copy_only=False)


def _copy_out(connection: Connection, query: Select[Any]) -> Iterator[bytes]:
    """The server sends each row as a message of its own, in the encoding that seals use."""
    import psycopg

    compiled = query.compile(connection)
    driver: Any = connection.connection.driver_connection
    try:
        with (
            driver.cursor() as cursor,
            cursor.copy(f"COPY ({compiled}) TO STDOUT (FORMAT binary)", compiled.params) as copy,
        ):
            messages = map(bytes, copy)
            first = next(messages).removeprefix(COPY_START)
            yield from filter(COPY_END.__ne__, chain([first], messages))
    except psycopg.Error as error:
        raise translate(error) or error from None
