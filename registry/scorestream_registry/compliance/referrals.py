"""The underwriters' queue.

Workers add a row to `referral_queue` for each referral. That table only says where to look:
`final_decisions` says whether a referral is still open, and closed ones are dropped later.
"""

from collections.abc import Collection
from datetime import date, datetime
from typing import NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import Connection, insert, select

from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.paging import (
    Page,
    decode_cursor,
    encode_cursor,
    require_page_size,
    rows_in_order,
)
from scorestream_registry.audit.search import DecisionReader
from scorestream_registry.compliance.history.records import Decision
from scorestream_registry.compliance.history.status import ApplicationStatus, load_statuses
from scorestream_registry.database.schema.audit import referral_queue
from scorestream_registry.database.schema.compliance import referral_closings
from scorestream_registry.models.versions import version_states

INPUTS_CHANGED = "The inputs or applicants changed after an underwriter decided"

_ENTRIES_AT_A_TIME = 100
_ROOM_FOR_CLOSED = 20
_MOST_CLOSED = 2_000


class Referral(msgspec.Struct, frozen=True):
    """An application that waits for an underwriter."""

    application_id: str
    applicant_ids: list[str]
    model: str
    version: int
    referred_at: datetime
    due_on: date
    score: float
    reasons: list[str]
    record: str
    """Give it to an override as `seen`."""


class QueueEntry(NamedTuple):
    """A row of `referral_queue`. Its first three fields are its place in the queue."""

    decided_at: datetime
    seal: int
    position: int
    key: UUID
    application_id: str


_PLACE = referral_queue.c["decided_at", "seal", "position"]
_ENTRIES = select(*referral_queue.c[QueueEntry._fields])


def open_referrals(
    connection: Connection, model: str | None, after: str | None, limit: int
) -> tuple[Page[Referral], list[QueueEntry]]:
    """A page of the open referrals, oldest first, and the closed ones that were passed over."""
    require_page_size(limit)
    query = _ENTRIES
    if model is not None:
        query = query.where(referral_queue.c.model == version_states(connection, model)[0].model)
    start = decode_cursor(after, tuple[datetime, int, int]) if after else None
    found: list[QueueEntry] = []
    closed: list[QueueEntry] = []
    size = min(limit + _ROOM_FOR_CLOSED, _ENTRIES_AT_A_TIME)
    for rows in rows_in_order(connection, query, list(_PLACE), start, size):
        entries = [QueueEntry(*row) for row in rows]
        still_open = _open_keys(connection, entries)
        found += [entry for entry in entries if entry.key in still_open]
        closed += [entry for entry in entries if entry.key not in still_open]
        del closed[_MOST_CLOSED:]
        if len(found) > limit:
            break
    shown = found[:limit]
    waiting: dict[UUID, list[ApplicationStatus]] = {entry.key: [] for entry in shown}
    ids = {entry.application_id for entry in shown}
    for status in load_statuses(connection, ids, contents=False):
        if status.basis.key in waiting and status.outcome == "refer":
            waiting[status.basis.key].append(status)
    reader = DecisionReader(connection)
    referrals = [_referral(reader, statuses) for statuses in waiting.values()]
    cursor = encode_cursor(shown[-1][:3]) if len(found) > limit else None
    return Page(referrals, cursor), closed


def drop_closed_referrals(connection: Connection, decisions: Collection[Decision]) -> None:
    """Take out of the queue those of these decisions that no longer wait for an underwriter."""
    referred = [each for each in decisions if each.outcome == "refer" or each.inputs_changed]
    if not referred:
        return
    queue = referral_queue.c
    query = _ENTRIES.where(
        queue.decided_at.in_({decision.decided_at for decision in referred}),
        queue.key.in_([decision.key for decision in referred]),
    )
    drop_closed_entries(connection, [QueueEntry(*row) for row in connection.execute(query)])


def drop_closed_entries(connection: Connection, entries: Collection[QueueEntry]) -> None:
    """Take out of the queue those of these entries whose referrals are closed."""
    still_open = _open_keys(connection, entries)
    places = [
        {"decided_at": entry.decided_at, "seal": entry.seal, "position": entry.position}
        for entry in sorted(entries)
        if entry.key not in still_open
    ]
    if places:
        connection.execute(insert(referral_closings), places)


def _open_keys(connection: Connection, entries: Collection[QueueEntry]) -> set[UUID]:
    final = final_decisions_of(connection, {entry.application_id for entry in entries}).c
    query = select(final.decision).where(final.outcome == "refer")
    return set(connection.scalars(query))


def _referral(reader: DecisionReader, statuses: list[ApplicationStatus]) -> Referral:
    status = statuses[0]
    decision = status.basis
    assert isinstance(decision, Decision)
    reasons = [INPUTS_CHANGED] if decision.inputs_changed else []
    for reason in reader.reasons(decision.model, decision.version, decision.reasons):
        reasons.append(reason["text"] or reason["code"])
    return Referral(
        application_id=str(decision.application_id),
        applicant_ids=[each.applicant_id for each in statuses if each.applicant_id],
        model=decision.model,
        version=decision.version,
        referred_at=decision.decided_at,
        due_on=status.due_on,
        score=decision.score,
        reasons=reasons,
        record=status.record,
    )
