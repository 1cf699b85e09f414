"""Emptying rows under a sealed order that lists each of them."""

from collections.abc import Collection, Mapping
from uuid import UUID

from sqlalchemy import Table

from scorestream_registry.audit.emptying import empty_rows, manifest_entry, row_leaves
from scorestream_registry.compliance.staff_actions import ActionLog
from scorestream_registry.database.schema.compliance import ERASABLE, erasure_orders


def order_erasure(
    log: ActionLog,
    keys: Mapping[Table, Collection[UUID]],
    *,
    kind: str,
    reason: str,
    retention_months: int,
) -> None:
    """Each row keeps its leaf, as it hashes now: erasing a row does not hide an edit to it."""
    leaves = {
        table: row_leaves(log.connection, table, keys[table])
        for table in ERASABLE
        if keys.get(table)
    }
    manifest = b"".join(manifest_entry(*pair) for own in leaves.values() for pair in own.items())
    order = {"kind": kind, "reason": reason, "retention_months": retention_months}
    log.add(erasure_orders, [{**order, "manifest": manifest}])
    for table, own in leaves.items():
        empty_rows(log.connection, table, own, log.seal.id)
