"""Whose 30 days are running, whose notice went out after them, and which letters were withdrawn."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, exists, func, select, true

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.paging import (
    Deadline,
    OutOfTime,
    Page,
    decode_cursor,
    encode_cursor,
    require_page_size,
)
from scorestream_registry.compliance.history.loading import id_batches
from scorestream_registry.compliance.history.status import (
    NOTICE_DAYS,
    ApplicationStatus,
)
from scorestream_registry.compliance.notices.letter_ids import letter_id
from scorestream_registry.compliance.notices.letters import letters_of_applications
from scorestream_registry.compliance.notices.queue import (
    RECORDS_AT_A_TIME,
    QueuePlace,
    queued_records,
    waiting_statuses,
)
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.database.schema.notices import notice_records, sendings
from scorestream_registry.database.schema.registry import versions

_FEWEST_RECORDS_AT_A_TIME = 10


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


def all_due(connection: Connection, today: date, model: str | None = None) -> list[Due]:
    """Return every unsent notice, open referral and unscored application, the most urgent first."""
    rows = [
        row
        for places in queued_records(connection, model)
        for _, status in waiting_statuses(connection, places)
        for row in _due_rows(status, today)
    ]
    return sorted(rows, key=lambda row: (row.due_on, row.application_id))


def due_page(
    connection: Connection,
    today: date,
    model: str | None,
    *,
    overdue_only: bool,
    after: str | None,
    limit: int,
    deadline: Deadline,
) -> Page[Due]:
    """Return a page of what is due, having read little more than the page.

    Rows come by the day on which their latest record's own clock started. A correction without
    `submitted_at` therefore comes later than its true `due_on` would put it. To miss no such one,
    the last page of `overdue_only` has the database look through all that waits. At the deadline
    the page ends short, with a cursor from which to go on.
    """
    require_page_size(limit)
    last_shown = decode_cursor(after, tuple[QueuePlace, int]) if after else None
    batches = queued_records(
        connection,
        model,
        start=last_shown[0] if last_shown else None,
        started_before=today - timedelta(NOTICE_DAYS) if overdue_only else None,
        size=min(max(limit + 1, _FEWEST_RECORDS_AT_A_TIME), RECORDS_AT_A_TIME),
        deadline=deadline,
    )
    rows: list[Due] = []
    try:
        for position, row in _numbered_rows(connection, batches, today):
            if (last_shown and position <= last_shown) or (overdue_only and not row.overdue):
                continue
            if len(rows) == limit:
                return Page(rows, encode_cursor(last_shown))
            rows.append(row)
            last_shown = position
    except OutOfTime as stop:
        return Page(rows, encode_cursor((stop.place, 0)))
    return Page(rows, None)


def _numbered_rows(
    connection: Connection, batches: Iterable[list[QueuePlace]], today: date
) -> Iterator[tuple[tuple[QueuePlace, int], Due]]:
    """Yield what is due at these places, each with its place and its number there."""
    for places in batches:
        rows_at = Counter[QueuePlace]()
        for place, status in waiting_statuses(connection, places):
            for row in _due_rows(status, today):
                rows_at[place] += 1
                yield (place, rows_at[place]), row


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


def _of_model(table: Table, model: str | None) -> ColumnElement[bool]:
    return true() if model is None else table.c.model == model
