"""Emptying rows under a sealed order that lists each of them."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Any
from uuid import UUID

from sqlalchemy import (
    Connection,
    LargeBinary,
    Table,
    Uuid,
    bindparam,
    func,
    literal,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY

from scorestream_registry.compliance.staff_actions import ActionLog
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.compliance import ERASABLE, erasure_orders
from scorestream_registry.seals.stored_rows import KEY_BYTES, stored_rows

ENTRY_BYTES = 32


def manifest_entry(key: bytes, leaf: bytes) -> bytes:
    return key + leaf[: ENTRY_BYTES - len(key)]


def empty_rows(log: ActionLog, keys: Mapping[Table, Collection[UUID]], **order: Any) -> None:
    """Each row keeps its leaf, as it hashes now: erasing a row does not hide an edit to it."""
    connection = log.connection
    leaves = {
        table: _leaves(connection, table, keys[table]) for table in ERASABLE if keys.get(table)
    }
    entries = (manifest_entry(*pair) for own in leaves.values() for pair in own.items())
    log.add(erasure_orders, [{**order, "manifest": b"".join(entries)}])
    for table, own in leaves.items():
        emptied = {column.name: None for column in table.c if column.nullable}
        _update(connection, table, own, emptied | {"erased_by": log.seal.id})


def _leaves(connection: Connection, table: Table, keys: Collection[UUID]) -> dict[bytes, bytes]:
    chosen = has_key(connection, table.c.key, (key.bytes for key in keys))
    return {row[KEY_BYTES]: sha256(row).digest() for row in stored_rows(connection, table, chosen)}


def _update(
    connection: Connection, table: Table, leaves: Mapping[bytes, bytes], values: Mapping[str, Any]
) -> None:
    keys = [UUID(bytes=key) for key in leaves]
    if is_postgresql(connection):
        arrays = literal(keys, ARRAY(Uuid)), literal([*leaves.values()], ARRAY(LargeBinary))
        given = func.unnest(*arrays).table_valued("key", "leaf").render_derived()
        statement = update(table).where(table.c.key == given.c.key)
        connection.execute(statement.values({**values, "leaf": given.c.leaf}))
        return
    statement = update(table).where(table.c.key == bindparam("its_key"))
    connection.execute(
        statement.values({**values, "leaf": bindparam("its_leaf")}),
        [{"its_key": key, "its_leaf": leaves[key.bytes]} for key in keys],
    )
