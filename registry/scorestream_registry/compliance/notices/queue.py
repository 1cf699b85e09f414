"""Finding the applications whose clocks run, without reading the whole log.

`notice_queue` only says where to look. An application's status says whether it still waits, and
it is counted under the entry of its latest record, so that it is found once.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Select, exists, insert, or_, select

from scorestream_registry.audit.paging import Deadline, rows_in_order
from scorestream_registry.audit.search import batched
from scorestream_registry.compliance.history.status import (
    ApplicationStatus,
    exempt_versions,
    load_statuses,
)
from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.database.schema.compliance import ERASABLE, override_records
from scorestream_registry.database.schema.notices import (
    clock_starts,
    notice_queue,
    notice_queue_closings,
    notice_records,
    sendings,
)

RECORDS_AT_A_TIME = 200


class QueuePlace(NamedTuple):
    """A record's place in the queue. The first two fields are those of its entry."""

    started_on: date
    seal: int
    application_id: str
    key: UUID


class _Entry(NamedTuple):
    started_on: date
    seal: int
    first_at: datetime
    last_at: datetime
    records: int


def queued_records(
    connection: Connection,
    model: str | None = None,
    start: QueuePlace | None = None,
    started_before: date | None = None,
    size: int = RECORDS_AT_A_TIME,
    deadline: Deadline | None = None,
) -> Iterator[list[QueuePlace]]:
    """Yield, in order and at most `size` at a time, the records that may leave someone waiting.

    `started_before` leaves out the applications of which nothing was known before that day.
    After the deadline it raises OutOfTime, but never before it has got somewhere.
    """
    unsettled = _unsettled_records(connection, model)
    has_begun = False
    for entries in _entry_groups(connection, select(notice_queue), start, size):
        if deadline and has_begun:
            deadline.check(QueuePlace(entries[0].started_on, entries[0].seal, "", UUID(int=0)))
        has_begun = True
        places = _places(connection, unsettled, entries)
        places = [place for place in places if start is None or place >= start]
        for number, step in enumerate(batched(places, RECORDS_AT_A_TIME)):
            if deadline and number:
                deadline.check(step[0])
            wanted = _known_before(connection, step, started_before) if started_before else step
            yield from batched(wanted, size)


def waiting_statuses(
    connection: Connection, places: Sequence[QueuePlace]
) -> list[tuple[QueuePlace, ApplicationStatus]]:
    """Return the statuses that wait for something and are counted at these places, in order."""
    positions = {place.key: position for position, place in enumerate(places)}
    application_ids = {place.application_id for place in places}
    waiting = [
        (places[positions[key]], status)
        for status in load_statuses(connection, application_ids, contents=False)
        if status.pending_steps and (key := _latest_key(status)) in positions
    ]
    return sorted(waiting, key=lambda pair: pair[0])


def settled_entries(
    connection: Connection, application_ids: Collection[str] | None = None
) -> list[tuple[date, int]]:
    """Return the entries under which nobody waits: of these applications' batches, or of all."""
    query = select(notice_queue)
    if application_ids is not None:
        own = select(*clock_starts.c["started_at", "seal"])
        rows = connection.execute(
            own.where(clock_starts.c.application_id.in_(application_ids))
        ).all()
        query = query.where(
            notice_queue.c.started_on.in_({utc_day(row.started_at) for row in rows}),
            notice_queue.c.seal.in_({row.seal for row in rows}),
        )
    unsettled = _unsettled_records(connection, None)
    settled = []
    for entries in _entry_groups(connection, query, None, RECORDS_AT_A_TIME):
        in_use: set[tuple[date, int]] = set()
        places = _places(connection, unsettled, entries)
        while places:
            step = places[:RECORDS_AT_A_TIME]
            ids = {place.application_id for place in step}
            statuses = load_statuses(connection, ids, contents=False)
            needed = {key for status in statuses for key in _keys_that_may_wait(status)}
            in_use.update(place[:2] for place in step if place.key in needed)
            places = [place for place in places[RECORDS_AT_A_TIME:] if place[:2] not in in_use]
        settled += [entry[:2] for entry in entries if entry[:2] not in in_use]
    return settled


def drop_entries(connection: Connection, settled: Iterable[tuple[date, int]]) -> None:
    """Take settled entries out of the queue. Whatever waits later comes with a new record."""
    if rows := [{"started_on": started_on, "seal": seal} for started_on, seal in settled]:
        connection.execute(insert(notice_queue_closings), rows)


def _entry_groups(
    connection: Connection, query: Select[Any], start: QueuePlace | None, size: int
) -> Iterator[list[_Entry]]:
    """Yield the entries from a place on, in groups that have about `size` records."""
    order = list(notice_queue.c["started_on", "seal"])
    after = (start.started_on, start.seal - 1) if start else None
    for rows in rows_in_order(connection, query, order, after, size):
        group: list[_Entry] = []
        for row in rows:
            group.append(_Entry._make(row))
            if sum(entry.records for entry in group) >= size:
                yield group
                group = []
        if group:
            yield group


def _unsettled_records(connection: Connection, model: str | None) -> Select[Any]:
    """Return a query of clock starts without those that are plainly settled, which is most."""
    record = clock_starts.c
    notice = notice_records.c
    is_sent = exists().where(
        notice.application_id == record.application_id,
        notice.about == record.key,
        notice.applicant_id.is_not_distinct_from(record.applicant_id),
        sendings.c.application_id == notice.application_id,
        sendings.c.notice == notice.key,
    )
    is_overridden = exists().where(
        override_records.c.application_id == record.application_id,
        override_records.c.decision == record.key,
    )
    conditions: list[ColumnElement[bool]] = [~(record.covers_one & (is_sent | is_overridden))]
    for version in exempt_versions(connection):
        conditions.append(version.matches(clock_starts).is_not(True))
    if model is not None:
        conditions.append(record.model == model)
    return select(*record["started_at", "seal", "application_id", "key"]).where(*conditions)


def _known_before(connection: Connection, places: list[QueuePlace], day: date) -> list[QueuePlace]:
    """Keep the places whose application was known before the day. Corrections count too."""
    midnight = datetime.combine(day, time(), UTC)
    recent = {place.application_id for place in places if place.started_on >= day}
    known: set[str] = set()
    for table in (decisions, dead_letter_records) if recent else ():
        moments = [ERASABLE[table], table.c.submitted_at, table.c.received_at]
        query = select(table.c.application_id).where(
            table.c.application_id.in_(recent), or_(*(moment < midnight for moment in moments))
        )
        known.update(connection.scalars(query))
    return [place for place in places if place.started_on < day or place.application_id in known]


def _places(
    connection: Connection, records: Select[Any], entries: Sequence[_Entry]
) -> list[QueuePlace]:
    """Return the places of those of the records that lie under these entries, in order."""
    record = clock_starts.c
    spans = {(entry.first_at, entry.last_at) for entry in entries}
    query = records.where(
        record.seal.in_({entry.seal for entry in entries}),
        or_(*(record.recorded_at.between(*span) for span in spans)),
    )
    wanted = {entry[:2] for entry in entries}
    places = (
        QueuePlace(utc_day(row.started_at), row.seal, row.application_id, row.key)
        for row in connection.execute(query)
    )
    return sorted(place for place in places if place[:2] in wanted)


def _latest_key(status: ApplicationStatus) -> UUID:
    """Return the key of the override, or of the decision if that came after it."""
    if status.override and status.override.decision == status.basis.key:
        return status.override.key
    return status.basis.key


def _keys_that_may_wait(status: ApplicationStatus) -> Iterator[UUID]:
    """The record under which a status is counted, and any dead letters that it may yet let go.

    A decision that names nobody answers a person's dead letter only until it proves another's.
    """
    if status.pending_steps:
        yield _latest_key(status)
    if status.applicant_id is None:
        history = status.history
        yield from (each.key for each in history.dead_letters if any(history.people_of(each)))


def utc_day(moment: datetime) -> date:
    return moment.astimezone(UTC).date()
