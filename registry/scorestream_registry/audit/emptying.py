"""Emptying erasable rows in place. The database allows it only under an order that lists them."""

from collections.abc import Collection, Mapping
from uuid import UUID

from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    Table,
    bindparam,
    func,
    literal,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY

from scorestream_registry.audit.erased_messages import remember_on_sqlite
from scorestream_registry.audit.rows import TakenKeys
from scorestream_registry.database.bulk import has_key, key_array
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.audit import dead_letter_records, decisions, seals
from scorestream_registry.seals.fields import FORMAT
from scorestream_registry.seals.stored_rows import stored_leaves

MANIFEST_ENTRY_BYTES = 32
_KEY_BYTES = 16


def manifest_entry(key: bytes, leaf: bytes) -> bytes:
    """How an order lists a row: its key, and the first half of its leaf."""
    return key + leaf[: MANIFEST_ENTRY_BYTES - _KEY_BYTES]


def manifest_keys(manifest: bytes) -> list[bytes]:
    starts = range(0, len(manifest) - _KEY_BYTES, MANIFEST_ENTRY_BYTES)
    return [manifest[start : start + _KEY_BYTES] for start in starts]


def row_leaves(connection: Connection, table: Table, keys: Collection[UUID]) -> dict[bytes, bytes]:
    """Each row's leaf by its key, as it hashes now: erasing a row does not hide an edit to it."""
    chosen = _having_keys(connection, table, {key.bytes for key in keys})
    own_seals = seals.c.id.in_(select(table.c.seal).where(chosen))
    older = select(seals.c.id, seals.c.format).where(own_seals, seals.c.format != FORMAT)
    formats = {seal.id: seal.format for seal in connection.execute(older)}
    return {key: leaf for key, _, leaf in stored_leaves(connection, table, formats, chosen)}


def empty_rows(
    connection: Connection, table: Table, leaves: Mapping[bytes, bytes], erased_by: int
) -> None:
    """Leave of each row only its key, seal, time and leaf. `erased_by` is the order's seal.

    The database then also drops a decision's shadow scores, and its place in the referral queue.
    """
    if not leaves:
        return
    values = {column.name: None for column in table.c if column.nullable} | {"erased_by": erased_by}
    if is_postgresql(connection):
        arrays = key_array(leaves), literal([*leaves.values()], ARRAY(LargeBinary))
        given = func.unnest(*arrays).table_valued("key", "leaf").render_derived()
        chosen = _having_keys(connection, table, leaves)
        statement = update(table).where(chosen, table.c.key == given.c.key)
        connection.execute(statement.values({**values, "leaf": given.c.leaf}))
        return
    if table is dead_letter_records:
        remember_on_sqlite(connection, leaves)
    statement = update(table).where(table.c.key == bindparam("its_key"))
    connection.execute(
        statement.values({**values, "leaf": bindparam("its_leaf")}),
        [{"its_key": UUID(bytes=key), "its_leaf": leaf} for key, leaf in leaves.items()],
    )


def _having_keys(
    connection: Connection, table: Table, keys: Collection[bytes]
) -> ColumnElement[bool]:
    if table is decisions:
        indexed = TakenKeys(connection, keys).condition(table)
        # A row that was tampered with may not be where its key says. It must still be erased.
        if connection.scalar(select(func.count()).select_from(table).where(indexed)) == len(keys):
            return indexed
    return has_key(connection, table.c.key, keys)
