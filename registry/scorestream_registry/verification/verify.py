"""Verifying the whole log, in one snapshot, so that workers can go on writing."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime

import msgspec
from sqlalchemy import Connection, Engine, func, select

from scorestream_registry.audit.emptying import MANIFEST_ENTRY_BYTES
from scorestream_registry.audit.rows.inputs import altered_layouts
from scorestream_registry.audit.rows.keys import count_unkeyed
from scorestream_registry.database.connection import reading
from scorestream_registry.database.schema.compliance import erasure_orders
from scorestream_registry.verification.chains import check_chains
from scorestream_registry.verification.checkpoints import Checkpoint
from scorestream_registry.verification.findings import MOST_FINDINGS, IntegrityFault
from scorestream_registry.verification.malformed import check_well_formed
from scorestream_registry.verification.message_counts import MessageCounts
from scorestream_registry.verification.registry_rows import check_versions, permanent_leaves
from scorestream_registry.verification.rows import CheckedRows, SliceTask, check_slice
from scorestream_registry.verification.tables import ERASABLE, PERMANENT
from scorestream_registry.verification.time_slices import map_in_snapshot, time_slices


class Verification(msgspec.Struct, frozen=True):
    """The result of checking the whole log. Counts are of rows, unless they are named otherwise."""

    status: str
    """failed; else verified against a checkpoint, or without one only internally consistent."""
    findings: list[IntegrityFault]
    """The earliest, oldest first."""
    intact: int = 0
    erased: int = 0
    purged: int = 0
    not_checkpointed: int = 0
    intact_by_table: dict[str, int] = {}
    seals: int = 0
    chains: int = 0
    messages: MessageCounts = MessageCounts()
    checkpoint_signed_at: datetime | None = None


def verify(
    engine: Engine,
    checkpoint: Checkpoint | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Verification:
    """Hash every record again. `advance` is told of each number of rows that has been checked."""
    with reading(engine) as connection:
        chains = check_chains(connection, checkpoint.heads if checkpoint else {})
        if not chains.are_readable:
            return Verification("failed", chains.findings)
        rows = _check_rows(connection, advance)
        removed, restored = _account_for_orders(connection, rows.emptied)
        findings = [
            *check_well_formed(connection, [*ERASABLE, *PERMANENT]),
            *check_versions(connection),
            *rows.findings,
            *chains.findings,
            *restored,
            *_check_side_tables(connection),
        ]
    findings.sort(key=lambda finding: (finding.seal is None, finding.seal or 0))
    return Verification(
        status="failed" if findings else "verified" if checkpoint else "internally consistent",
        findings=findings[:MOST_FINDINGS],
        intact=rows.intact.total(),
        erased=removed["erase"],
        purged=removed["purge"],
        not_checkpointed=chains.rows_after_checkpoint,
        intact_by_table=dict(sorted((+rows.intact).items())),
        seals=chains.seals,
        chains=len(chains.heads),
        messages=chains.messages,
        checkpoint_signed_at=checkpoint.signed_at if checkpoint else None,
    )


def _check_side_tables(connection: Connection) -> Iterator[IntegrityFault]:
    """What decisions rest on, and no seal covers directly."""
    for id in altered_layouts(connection):
        yield IntegrityFault(
            "the names of some decisions' inputs are altered", "input_layouts", str(id)
        )
    if unkeyed := count_unkeyed(connection):
        problem = f"{unkeyed} keys are missing, so those events could be decided again"
        yield IntegrityFault(problem, "event_keys")


def _check_rows(connection: Connection, advance: Callable[[int], object]) -> CheckedRows:
    permanent = permanent_leaves(connection)
    total = CheckedRows()

    def tasks() -> Iterator[SliceTask]:
        for each in time_slices(connection):
            ids = (seal.place.id for seal in each.seals)
            yield SliceTask(each, {id: permanent.pop(id) for id in ids if id in permanent})

    for checked in map_in_snapshot(connection, check_slice, tasks()):
        total.intact.update(checked.intact)
        total.emptied.update(checked.emptied)
        total.findings += checked.findings[: max(MOST_FINDINGS - len(total.findings), 0)]
        advance(checked.intact.total() + checked.emptied.total())
    total.findings += [
        IntegrityFault(
            "the row is outside any batch: no seal has its number", table, name, seal=seal
        )
        for seal, tables in permanent.items()
        for table, named in tables.items()
        for _, name in named
    ]
    return total


def _account_for_orders(
    connection: Connection, emptied: Counter[int]
) -> tuple[Counter[str], list[IntegrityFault]]:
    """Count emptied rows by kind of order. A row that came back from a backup is a finding."""
    order = erasure_orders.c
    removed = Counter[str]()
    findings = []
    query = select(order.seal, order.kind, func.length(order.manifest) // MANIFEST_ENTRY_BYTES)
    for seal, kind, listed in connection.execute(query):
        removed[kind] += emptied[seal]
        if emptied[seal] != listed:
            problem = f"it lists {listed} rows, but {emptied[seal]} are empty under it"
            findings.append(IntegrityFault(problem, erasure_orders.name, seal=seal))
    return removed, findings
