"""SQL expressions that PostgreSQL and SQLite spell differently."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    DateTime,
    FunctionElement,
    Subquery,
    Table,
    Text,
    cast,
    func,
    literal,
    literal_column,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import TypeEngine

from scorestream_registry.database.connection import is_postgresql


class month_of(FunctionElement[datetime]):
    """The first moment of a stored time's month in UTC, whatever the session's time zone."""

    type = DateTime()
    inherit_cache = True


@compiles(month_of, "postgresql")
def _month_of_on_postgresql(element: month_of, compiler: SQLCompiler, **options: Any) -> str:
    return f"date_trunc('month', {compiler.process(element.clauses, **options)} AT TIME ZONE 'UTC')"


@compiles(month_of)
def _month_of_on_sqlite(element: month_of, compiler: SQLCompiler, **options: Any) -> str:
    return f"datetime({compiler.process(element.clauses, **options)}, 'start of month')"


def insert_for(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT that can be given an ON CONFLICT clause."""
    return postgresql.insert(table) if is_postgresql(connection) else sqlite.insert(table)


def json_rows(
    connection: Connection, rows: Iterable[Sequence[object]], columns: Mapping[str, TypeEngine[Any]]
) -> Subquery:
    """Return any number of rows as a table, which travels as one parameter."""
    on_postgresql = is_postgresql(connection)

    def stored(value: object) -> object:
        if on_postgresql or not isinstance(value, datetime):
            return value
        return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")

    document = literal(msgspec.json.encode([[*map(stored, row)] for row in rows]).decode(), Text)
    cells: list[ColumnElement[Any]]
    if on_postgresql:
        each = func.jsonb_array_elements(cast(document, postgresql.JSONB)).table_valued("value")
        cells = [
            cast(each.c.value.op("->>")(literal_column(str(position))), kind)
            for position, kind in enumerate(columns.values())
        ]
    else:
        each = func.json_each(document).table_valued("value")
        cells = [func.json_extract(each.c.value, f"$[{n}]") for n in range(len(columns))]
    return select(*(cell.label(name) for cell, name in zip(cells, columns, strict=True))).subquery()
