"""Whose 30 days are running, whose notice went out after them, and which letters were withdrawn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from heapq import nsmallest
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, exists, func, select, true, union

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.loading import id_batches
from scorestream_registry.compliance.history.status import (
    ApplicationStatus,
    exempt_versions,
    load_statuses,
)
from scorestream_registry.compliance.notices.letter_ids import letter_id
from scorestream_registry.compliance.notices.letters import letters_of_applications
from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.database.schema.notices import notice_records, sendings
from scorestream_registry.database.schema.registry import versions


class Due(msgspec.Struct, frozen=True, gc=False):
    """One step that an applicant's 30 days are running for."""

    application_id: str | None
    model: str | None
    outcome: str | None
    waiting_for: str
    """`scoring`, `underwriter`, `notice` or `sending`."""
    due_on: date
    days_left: int
    overdue: bool
    applicant_id: str | None
    letter_id: str | None
    """The letter that waits for sending."""


class DuePage(NamedTuple):
    """Some of what is due, the most urgent first, with the counts of all of it."""

    rows: list[Due]
    waiting: int
    overdue: int


class SentLate(msgspec.Struct, frozen=True, gc=False):
    """A letter that first went out after its day."""

    application_id: str
    model: str | None
    due_on: date
    sent_at: datetime
    days_late: int
    applicant_id: str | None
    letter_id: str


class WithdrawnLetter(msgspec.Struct, frozen=True, gc=False):
    """A letter that stopped being true before it was recorded as sent."""

    letter_id: str
    application_id: str
    applicant_id: str | None
    model: str | None
    kind: str
    issued_at: datetime


def require_known_model(connection: Connection, model: str | None) -> None:
    """Refuse a name that no version or dead letter has: it would look like nothing overdue."""
    if model is None:
        return
    for table in (versions, dead_letter_records):
        if connection.scalar(select(exists().where(table.c.model == model))):
            return
    raise ScorestreamError(f"no model is named {model}: see `scorestream model list`")


def due(
    connection: Connection,
    today: date,
    model: str | None = None,
    *,
    overdue_only: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> DuePage:
    """Return unsent notices, open referrals and unscored applications.

    With a limit, memory grows with `offset + limit`, and not with how many are waiting.
    """
    counts = Counter[bool]()

    def chosen() -> Iterator[Due]:
        for application_ids in maybe_waiting(connection, model):
            for status in load_statuses(connection, application_ids, contents=False):
                for row in _due_rows(status, today) if model in (None, status.model) else ():
                    counts[row.overdue] += 1
                    if row.overdue or not overdue_only:
                        yield row

    if limit is None:
        rows = sorted(chosen(), key=_urgency)
    else:
        rows = nsmallest(offset + limit, chosen(), key=_urgency)
    return DuePage(rows[offset:], waiting=counts.total(), overdue=counts[True])


def maybe_waiting(connection: Connection, model: str | None) -> Iterator[Sequence[str]]:
    """Yield batches of application ids, among which is every one whose clock runs."""
    decided, overridden, notice = decisions.c, override_records.c, notice_records.c
    sent = select(notice.key).join(sendings, sendings.c.notice == notice.key)

    def is_sent(act):
        same = (notice.application_id == act.application_id) & (notice.about == act.key)
        return sent.where(same, sendings.c.application_id == notice.application_id).exists()

    by_model = select(decided.application_id).where(
        decided.outcome.in_(["decline", "refer", "counteroffer"]),
        *(~version.matches(decisions) for version in exempt_versions(connection)),
        ~is_sent(decided),
    )
    by_hand = select(overridden.application_id).where(~is_sent(overridden))
    failed = dead_letter_records.c.application_id
    return id_batches(
        connection, union(by_model, by_hand, select(failed).where(failed.is_not(None)))
    )


def sent_late(connection: Connection, model: str | None = None) -> list[SentLate]:
    """Return the letters that first went out after their day, the longest due first."""
    notice = notice_records.c
    first_sent = func.min(sendings.c.sent_at).label("sent_at")
    query = (
        select(*notice["key", "application_id", "applicant_id", "model", "due_on"], first_sent)
        .join(sendings, sendings.c.notice == notice.key)
        .where(_of_model(notice_records, model))
        .group_by(notice.key)
        # The server's day may not be that of UTC, so the day itself is compared below.
        .having(func.date(first_sent) >= notice.due_on)
        .order_by(notice.due_on, notice.application_id)
    )
    return [
        SentLate(
            application_id=row.application_id,
            model=row.model,
            due_on=row.due_on,
            sent_at=row.sent_at,
            days_late=days_late,
            applicant_id=row.applicant_id,
            letter_id=letter_id(row.key),
        )
        for row in connection.execute(query)
        if (days_late := (row.sent_at.astimezone(UTC).date() - row.due_on).days) > 0
    ]


def withdrawn_letters(connection: Connection, model: str | None = None) -> list[WithdrawnLetter]:
    """Return the letters that must not go out, the latest first."""
    notice = notice_records.c
    is_sent = exists().where(
        sendings.c.application_id == notice.application_id, sendings.c.notice == notice.key
    )
    unsent = select(notice.application_id).where(notice.application_id.is_not(None), ~is_sent)
    withdrawn = [
        msgspec.convert(letter, WithdrawnLetter, from_attributes=True)
        for application_ids in id_batches(connection, unsent.distinct())
        for letter in letters_of_applications(connection, application_ids, contents=False)
        if letter.state == "withdrawn" and model in (None, letter.model)
    ]
    return sorted(withdrawn, key=lambda letter: letter.issued_at, reverse=True)


def _due_rows(status: ApplicationStatus, today: date) -> Iterator[Due]:
    for step in status.pending_steps:
        subject = (step in ("notice", "sending") and status.adverse_action) or status
        due_on = subject.due_on
        yield Due(
            application_id=status.application_id,
            model=status.model,
            outcome=subject.outcome,
            waiting_for=step,
            due_on=due_on,
            days_left=(due_on - today).days,
            overdue=due_on < today,
            applicant_id=status.applicant_id,
            letter_id=letter_id(subject.notice.key) if subject.notice else None,
        )


def _urgency(row: Due) -> tuple[date, str, str, str, str]:
    ids = (row.application_id or "", row.model or "", row.applicant_id or "")
    return row.due_on, *ids, row.waiting_for


def _of_model(table: Table, model: str | None) -> ColumnElement[bool]:
    return true() if model is None else table.c.model == model
