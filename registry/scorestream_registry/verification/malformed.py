"""Rows that can be neither read nor hashed. Each is a finding, and is left out of other checks.

SQLite lets any value into any column. PostgreSQL allows times, such as `infinity`, that no client
can represent.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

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

from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import Kind, kind_of
from scorestream_registry.verification.findings import MOST_FINDINGS, IntegrityFault

_SQLITE_TYPES = {
    Kind.DOUBLE: "real",
    Kind.BYTES: "blob",
    Kind.INTEGER: "integer",
    Kind.BIG_INTEGER: "integer",
    Kind.BOOLEAN: "integer",
}
_EARLIEST = datetime(1, 1, 2, tzinfo=UTC)
_LATEST = datetime(9999, 12, 31, tzinfo=UTC)


def is_well_formed(connection: Connection, table: Table) -> ColumnElement[bool]:
    if not is_postgresql(connection):
        return and_(*(column.is_(None) | _fits_in_sqlite(column) for column in table.c))
    times = [each for each in table.c if kind_of(each) == Kind.TIME and not each.nullable]
    return and_(true(), *(time.between(_EARLIEST, _LATEST) for time in times))


def check_well_formed(connection: Connection, tables: Iterable[Table]) -> Iterator[IntegrityFault]:
    row_id = "ctid" if is_postgresql(connection) else "rowid"
    for table in tables:
        seal = table.c.seal if "seal" in table.c else table.c.id
        query = select(cast(literal_column(row_id), Text), cast(seal, Text))
        malformed = query.where(~is_well_formed(connection, table)).limit(MOST_FINDINGS)
        for row, its_seal in connection.execute(malformed):
            problem = "the row is altered: a value is not of its column's type"
            yield IntegrityFault(problem, table.name, f"{row_id} {row} of seal {its_seal}")


def _fits_in_sqlite(column: ColumnElement[Any]) -> ColumnElement[bool]:
    kind = kind_of(column)
    raw = type_coerce(column, Text)
    stored = func.typeof(raw) == _SQLITE_TYPES.get(kind, "text")
    if kind == Kind.KEY:
        return stored & (func.length(raw) == 32) & (func.ltrim(raw, "0123456789abcdef") == "")
    if kind == Kind.TIME:
        seconds = func.substr(raw, 1, 19)
        is_time = func.datetime(seconds, "+0 days").is_not_distinct_from(seconds)
        return stored & is_time & func.substr(raw, 20).bool_op("GLOB")("." + "[0-9]" * 6)
    if kind == Kind.DATE:
        return stored & func.date(raw, "+0 days").is_not_distinct_from(raw)
    if kind == Kind.INTEGER:
        return stored & column.between(-(2**31), 2**31 - 1)
    if kind == Kind.BOOLEAN:
        return stored & raw.in_([literal_column("0"), literal_column("1")])
    return stored
