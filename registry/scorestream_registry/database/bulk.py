"""Moving many rows between Arrow tables and the database."""

from collections import namedtuple
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any
from uuid import UUID

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import COPY_END, COPY_START, contents, encode_rows
from scorestream_registry.database.errors import translate
from scorestream_registry.database.schema.columns import Time

KEY = pa.binary(16)
TIME = pa.timestamp("us", "UTC")

# A subclass stands before its base.
_ARROW_TYPES: list[tuple[type, pa.DataType]] = [
    (sa.Uuid, KEY),
    (Time, TIME),
    (sa.BigInteger, pa.int64()),
    (sa.Integer, pa.int32()),
    (sa.Double, pa.float64()),
    (sa.Boolean, pa.bool_()),
    (sa.Date, pa.date32()),
    (sa.Text, pa.string()),
    (sa.LargeBinary, pa.binary()),
]


def arrow_type(column: sa.ColumnElement[Any]) -> pa.DataType:
    return next(arrow for sql, arrow in _ARROW_TYPES if isinstance(column.type, sql))


def to_arrow(columns: Iterable[sa.Column[Any]], rows: Sequence[Sequence[Any]]) -> pa.RecordBatch:
    """Rows read from these columns, as a batch with the columns' own types."""
    arrays = {}
    for position, column in enumerate(columns):
        values = [row[position] for row in rows]
        if isinstance(column.type, sa.Uuid):
            values = [value and value.bytes for value in values]
        arrays[column.name] = pa.array(values, arrow_type(column))
    return pa.record_batch(arrays)


def insert_rows(
    connection: sa.Connection,
    table: sa.Table,
    rows: pa.RecordBatch,
    encoded: pa.BinaryArray | None = None,
) -> None:
    """Insert rows in their order. `encoded` spares encoding them again for COPY."""
    if not is_postgresql(connection):
        values = rows.to_pylist()
        for name in (column.name for column in table.c if isinstance(column.type, sa.Uuid)):
            for row in values:
                row[name] = UUID(bytes=row[name])
        connection.execute(sa.insert(table), values)
        return
    import psycopg

    statement = f"COPY {table.name} ({', '.join(rows.schema.names)}) FROM STDIN (FORMAT binary)"
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(COPY_START)
            copy.write(contents(encode_rows(rows) if encoded is None else encoded))
            copy.write(COPY_END)
    except psycopg.Error as error:
        if driver.broken:
            connection.invalidate()
        raise translate(error) or error from None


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
    connection: sa.Connection, column: sa.Column[Any], keys: Iterable[bytes]
) -> sa.ColumnElement[bool]:
    """The condition that a column is one of many keys, which travel as one parameter."""
    listed = b"".join(keys).hex(",", 16)
    if is_postgresql(connection):
        array = sa.cast(sa.literal(f"{{{listed}}}", sa.Text), postgresql.ARRAY(sa.Uuid))
        # As a subquery the array is opaque to the planner, which would otherwise cost each key.
        return column == sa.any_(sa.cast(sa.select(array).scalar_subquery(), array.type))
    each = sa.func.json_each('["' + listed.replace(",", '","') + '"]').table_valued("value")
    return column.in_(sa.select(each.c.value))


def fetch_by_key(
    connection: sa.Connection, table: sa.Table, names: Sequence[str], keys: Collection[bytes]
) -> dict[bytes, Any]:
    """These columns of the rows that have these keys, as named tuples."""
    if not keys:
        return {}
    query = sa.select(*(table.c[name] for name in names), sa.cast(table.c.key, sa.Text))
    rows = connection.execute(query.where(has_key(connection, table.c.key, keys))).all()
    return {bytes.fromhex(row.key.replace("-", "")): row for row in records([*names, "key"], rows)}


def records(names: Iterable[str], rows: Iterable[Sequence[Any]]) -> list[Any]:
    """Rows as named tuples, whose attributes are read many times faster than SQLAlchemy's."""
    return list(map(_record_type(tuple(names))._make, rows))


@cache
def _record_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Record", names)
