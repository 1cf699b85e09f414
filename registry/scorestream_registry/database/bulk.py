"""Writing and finding many rows at once, on either database."""

from collections import namedtuple
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import EPOCH, Kind, RowFormat, from_microseconds


class EncodedRows(NamedTuple):
    """Encoded rows for one table. They are inserted in this order."""

    format: RowFormat
    encoded: list[bytes]
    is_joined: bool = False
    """Whether an item may be many rows, end to end. Only PostgreSQL's COPY takes those."""


def insert_rows(connection: sa.Connection, *inserts: EncodedRows) -> None:
    """Insert rows, table after table, in the connection's transaction."""
    wanted = [rows for rows in inserts if rows.encoded]
    if not wanted:
        return
    if not is_postgresql(connection):
        for rows in wanted:
            _insert_into_sqlite(connection, rows)
        return
    # The driver is slow to import, and SQLite does not need it.
    from scorestream_registry.database.pipeline import insert_all

    insert_all(connection, wanted)


@lru_cache(maxsize=64)
def _sqlite_time(microseconds: int) -> str:
    return from_microseconds(microseconds).replace(tzinfo=None).isoformat(" ", "microseconds")


# How SQLAlchemy keeps, in SQLite, the kinds of value that are not stored as they are encoded.
_FOR_SQLITE: dict[Kind, Callable[[Any], str]] = {
    Kind.KEY: bytes.hex,
    Kind.TEXT: bytes.decode,
    Kind.TIME: _sqlite_time,
    Kind.DATE: lambda days: (EPOCH.date() + timedelta(days)).isoformat(),
}


def _insert_into_sqlite(connection: sa.Connection, rows: EncodedRows) -> None:
    row_format = rows.format
    converters = [_FOR_SQLITE.get(kind) for kind in row_format.kinds]
    values = [
        tuple(
            convert(value) if convert and value is not None else value
            for convert, value in zip(converters, row_format.decode(row), strict=True)
        )
        for row in rows.encoded
    ]
    names = ", ".join(f'"{name}"' for name in row_format.names)
    marks = ", ".join("?" * len(row_format.names))
    statement = f"INSERT INTO {row_format.table.name} ({names}) VALUES ({marks})"
    connection.exec_driver_sql(statement, values)


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    *,
    only_higher: str | None = None,
) -> None:
    """Insert rows, or overwrite those with their primary key, unless that lowers a column."""
    connection.execute(_upsert(is_postgresql(connection), table, only_higher), rows)


@cache
def _upsert(on_postgresql: bool, table: sa.Table, only_higher: str | None) -> sa.Insert:
    statement: Any = (postgresql if on_postgresql else sqlite).insert(table)
    new = statement.excluded
    upsert: sa.Insert = statement.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={column.name: new[column.name] for column in table.c if not column.primary_key},
        where=new[only_higher] > table.c[only_higher] if only_higher else None,
    )
    return upsert


def has_key(
    connection: sa.Connection, column: sa.ColumnElement[Any], keys: Iterable[bytes]
) -> sa.ColumnElement[bool]:
    """The condition that a column is one of many keys, which travel as one parameter."""
    if is_postgresql(connection):
        array = key_array(keys)
        # As a subquery the array is opaque to the planner, which would otherwise cost each key.
        return column == sa.any_(sa.cast(sa.select(array).scalar_subquery(), array.type))
    listed = b"".join(keys).hex(",", 16).replace(",", '","')
    each = sa.func.json_each(f'["{listed}"]').table_valued("value")
    return column.in_(sa.select(each.c.value))


def has_text(
    connection: sa.Connection, column: sa.ColumnElement[Any], texts: Collection[str]
) -> sa.ColumnElement[bool]:
    """The condition that a column is one of many texts, which travel as one parameter."""
    if is_postgresql(connection):
        return column == sa.any_(sa.literal(list(texts), postgresql.ARRAY(sa.Text)))
    each = sa.func.json_each(msgspec.json.encode(list(texts)).decode()).table_valued("value")
    return column.in_(sa.select(each.c.value))


def key_array(keys: Iterable[bytes]) -> sa.ColumnElement[Any]:
    """Keys as one of PostgreSQL's arrays."""
    listed = b"".join(keys).hex(",", 16)
    return sa.cast(sa.literal(f"{{{listed}}}", sa.Text), postgresql.ARRAY(sa.Uuid))


def records(names: Iterable[str], rows: Iterable[Sequence[Any]]) -> list[Any]:
    """Rows as named tuples, whose attributes are read many times faster than SQLAlchemy's."""
    return list(map(_record_type(tuple(names))._make, rows))


@cache
def _record_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Record", names)
