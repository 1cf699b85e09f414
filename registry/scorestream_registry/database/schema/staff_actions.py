"""The shape shared by the tables in which staff record what they did about an application."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, Table, Text, Uuid

from scorestream_registry.database.schema.columns import Id, Time, metadata, seal_column

# The `info` of a column that can be large. It is read only when its contents are asked for.
BULKY = {"bulky": True}


def staff_action_table(name: str, *own_columns: Column[Any]) -> Table:
    """Define a table of who did something about whose application, and when.

    Erasure finds the rows of every such table by their two ids, and empties them in place.
    """
    return Table(
        name,
        metadata,
        Column("key", Uuid, primary_key=True),
        seal_column(),
        Column("recorded_at", Time, nullable=False, index=True),
        Column("salt", LargeBinary),
        Column("actor", Text),
        Column("self_declared", Boolean),
        Column("application_id", Id, index=True),
        Column("applicant_id", Id),
        *own_columns,
        Column("leaf", LargeBinary),
        Column("erased_by", BigInteger),
        info={"staff_action": True},
    )


def staff_action_tables() -> list[Table]:
    """The tables that `staff_action_table` has defined."""
    return [table for table in metadata.tables.values() if table.info.get("staff_action")]
