"""Asking the view `final_decisions` about some applications."""

from collections.abc import Collection

from sqlalchemy import ARRAY, Connection, FromClause, Text, column, func, literal, select

from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.compliance import final_decisions


def final_decisions_of(connection: Connection, application_ids: Collection[str]) -> FromClause:
    """Return the view's rows for these applications, as a table with the same columns.

    On PostgreSQL this reads each partition once, which matters while one has no indexes.
    """
    if not is_postgresql(connection):
        own = final_decisions.c.application_id.in_(application_ids)
        return select(final_decisions).where(own).subquery()
    rows = func.final_decisions_of(literal(list(application_ids), ARRAY(Text)))
    return rows.table_valued(*(column(each.name, each.type) for each in final_decisions.c))
