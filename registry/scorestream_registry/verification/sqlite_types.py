"""SQLite lets any value into any column. One of the wrong type can be neither hashed nor found."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    Text,
    and_,
    cast,
    func,
    literal_column,
    select,
    true,
    type_coerce,
)

from scorestream_registry.database.bulk import KEY, TIME, arrow_type
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.verification.findings import Finding

_STORAGE = {pa.float64(): "real", pa.binary(): "blob"} | dict.fromkeys(
    [pa.int32(), pa.int64(), pa.bool_()], "integer"
)
_MOST_NAMED = 100


def is_well_typed(connection: Connection, table: Table) -> ColumnElement[bool]:
    if is_postgresql(connection):
        return true()
    return and_(*(column.is_(None) | _fits(column) for column in table.c))


def check_types(connection: Connection, tables: Iterable[Table]) -> Iterator[Finding]:
    for table in tables:
        if not is_postgresql(connection):
            query = select(
                literal_column("rowid", Text), cast(table.c.get("seal", table.c.get("id")), Text)
            )
            odd = query.where(~is_well_typed(connection, table)).limit(_MOST_NAMED)
            for rowid, seal in connection.execute(odd):
                problem = "the row is altered: a value is not of its column's type"
                yield Finding(problem, table.name, f"rowid {rowid} of seal {seal}")


def _fits(column: ColumnElement[Any]) -> ColumnElement[bool]:
    kind, raw = arrow_type(column), type_coerce(column, Text)
    stored = func.typeof(raw) == _STORAGE.get(kind, "text")
    if kind == KEY:
        return stored & (func.length(raw) == 32) & (func.ltrim(raw, "0123456789abcdef") == "")
    if kind == TIME:
        seconds, fraction = func.substr(raw, 1, 19), func.substr(raw, 20)
        is_time = func.datetime(seconds, "+0 days").is_not_distinct_from(seconds)
        return stored & is_time & fraction.bool_op("GLOB")("." + "[0-9]" * 6)
    if kind == pa.date32():
        return stored & func.date(raw, "+0 days").is_not_distinct_from(raw)
    if kind == pa.int32():
        return stored & column.between(-(2**31), 2**31 - 1)
    return stored
