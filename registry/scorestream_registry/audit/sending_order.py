"""The order in which an application's messages were first sent.

It differs from that of their records when a dead letter is retried, or is scored after all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, func, select

from scorestream_registry.audit.applicants import may_be_the_same, people_named
from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.dead_letters import CONFLICT, meant_model
from scorestream_registry.audit.rows import decisions, redecided_event_id
from scorestream_registry.database.bulk import has_key, has_text
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.database.schema.compliance import override_records

_SHARED = (
    "key",
    "application_id",
    "model",
    "event_id",
    "applicant_id",
    "applicants",
    "source_offset",
    "first_failed_at",
    "first_offset",
)


def first_sent_at() -> ColumnElement[datetime]:
    """When a dead letter's message first failed. A producer's retry of it is no news.

    The query must select all the dead letters of an application.
    """
    letter = dead_letter_records.c
    same_message = letter["application_id", "model", "event_id", "payload"]
    failed_at = func.coalesce(letter.first_failed_at, letter.recorded_at)
    return func.min(failed_at).over(partition_by=list(same_message))


Place = tuple[datetime, int]
"""A time, and an offset for the records of schema 0001, where a whole batch has one time."""
AFTER_ALL: Place = datetime.max.replace(tzinfo=UTC), 0


class Recorded(Protocol):
    """A decision or a dead letter."""

    @property
    def key(self) -> UUID: ...
    @property
    def application_id(self) -> str | None: ...
    @property
    def event_id(self) -> str | None: ...
    @property
    def recorded_at(self) -> datetime: ...
    @property
    def source_offset(self) -> int | None: ...
    @property
    def first_failed_at(self) -> datetime | None: ...
    @property
    def first_offset(self) -> int | None: ...


class EventPlaces:
    """Where the events of some applications were first sent. Records are given oldest first."""

    def __init__(self, letters: Iterable[Recorded], decided: Iterable[Recorded]) -> None:
        self._replaced = {redecided_event_id(each.key): each for each in decided}
        self.first_failures: dict[tuple[str | None, str | UUID], Place] = {}
        for each in letters:
            self.first_failures[each.application_id, each.event_id or each.key] = self.of(each)

    def of(self, record: Recorded) -> Place:
        """The place of the record's event: that of its first failure, if it had one before."""
        record = self.as_sent(record)
        own = _place(record)
        if record.first_failed_at:
            own = record.first_failed_at, record.first_offset or 0
        event = record.application_id, record.event_id or record.key
        return min(own, self.first_failures.get(event, own))

    def as_sent(self, record: Recorded) -> Recorded:
        """What `audit redecide` decided stands for the decision that it replaced."""
        while record.event_id in self._replaced:
            record = self._replaced[record.event_id]
        return record


def _place(record: Recorded) -> Place:
    return record.recorded_at, record.source_offset or 0


class Sent(NamedTuple):
    """A decision, an override or a dead letter, and where its message was first sent."""

    application_id: str | None
    model: str | None
    """None if it may be meant for any."""
    event_id: str | None
    people: set[str]
    place: Place
    is_answer: bool
    looked_at: UUID | None = None
    """For an override, the key of the record that the underwriter decided."""


class SendingOrder:
    """The records of some applications, and some more dead letters, which may name none."""

    def __init__(
        self,
        connection: Connection,
        application_ids: Collection[str],
        letters: Iterable[bytes] = (),
    ) -> None:
        failed = _dead_letter_rows(connection, application_ids, letters)
        decided = _decision_rows(connection, application_ids)
        self.letters = _as_sent(connection, failed)
        self._decisions: dict[UUID, Recorded] = {row.key: row for row in decided}
        self._events = EventPlaces((row for row in failed if row.code != CONFLICT.code), decided)
        self._by_application: dict[str | None, list[Sent]] = defaultdict(list)
        for each in self.letters.values():
            self._by_application[each.application_id].append(each)
        people = people_named(connection, decided)
        for row in decided:
            place = self._events.of(row)
            sent = Sent(row.application_id, row.model, row.event_id, people[row.key], place, True)
            self._by_application[row.application_id].append(sent)
        self._add_overrides(connection, application_ids)

    def _add_overrides(self, connection: Connection, application_ids: Collection[str]) -> None:
        override = override_records.c
        query = select(
            *override["application_id", "model", "applicant_id", "recorded_at", "decision"]
        )
        own = has_text(connection, override.application_id, application_ids)
        for id, model, person, at, looked_at in connection.execute(query.where(own)):
            sent = Sent(id, model, None, {person} - {None}, (at, 0), True, looked_at)
            self._by_application[id].append(sent)

    def is_overtaken(self, application: Application, letter_key: UUID) -> bool:
        """Whether a dead letter's message has been decided since, or a later one in its place.

        Its sender may have corrected it under a new event_id. The stale one must not come last.
        """
        letter = self.letters.get(letter_key)
        return letter is not None and any(
            each.event_id == application.event_id or each.place > letter.place
            for each in self._about(application)
            if each.is_answer and not self._was_blind_to(each, letter)
        )

    def _was_blind_to(self, answer: Sent, letter: Sent) -> bool:
        """Whether an underwriter decided an earlier message, while this one's id was unreadable."""
        if answer.looked_at is None or letter.application_id:
            return False
        seen = self.letters.get(answer.looked_at)
        return seen is None or seen.place < letter.place

    def has_failed_correction(self, application: Application, key: UUID) -> bool:
        """Whether a message that was sent after this decision's is a dead letter."""
        decision = self._events.as_sent(self._decisions[key])
        sent_at = self._events.of(decision)
        return any(
            each.place > (_place(decision) if each.event_id == decision.event_id else sent_at)
            for each in self._about(application)
            if not each.is_answer
        )

    def has_failed(self, application: Application) -> bool:
        """Whether this event is on record as a dead letter."""
        return (application.application_id, application.event_id) in self._events.first_failures

    def _about(self, application: Application) -> Iterator[Sent]:
        people = set(application.applicant_ids())
        for each in self._by_application.get(application.application_id, ()):
            is_for_model = each.model is None or application.model in ("", each.model)
            if is_for_model and may_be_the_same(people, each.people):
                yield each


def _decision_rows(connection: Connection, application_ids: Collection[str]) -> Sequence[Any]:
    decided = decisions.c
    query = select(*decided[_SHARED], decided.decided_at.label("recorded_at"))
    own = has_text(connection, decided.application_id, application_ids)
    return connection.execute(query.where(own)).all()


def _dead_letter_rows(
    connection: Connection, application_ids: Collection[str], keys: Iterable[bytes]
) -> Sequence[Any]:
    letter = dead_letter_records.c
    query = select(
        *letter[_SHARED], *letter["recorded_at", "code", "field"], first_sent_at().label("sent_at")
    )
    own = has_text(connection, letter.application_id, application_ids)
    wanted = query.where(own | has_key(connection, letter.key, keys))
    return connection.execute(wanted.order_by(letter.recorded_at, letter.source_offset)).all()


def _as_sent(connection: Connection, rows: Sequence[Any]) -> dict[UUID, Sent]:
    people = people_named(connection, rows)
    first_offsets: dict[object, int] = {}
    found = {}
    for row in rows:
        message = row.application_id, row.model, row.event_id or row.key, row.sent_at
        offset = row.first_offset if row.first_failed_at else row.source_offset
        place = row.sent_at, first_offsets.setdefault(message, offset or 0)
        model = meant_model(row.model, row.code, row.field)
        found[row.key] = Sent(
            row.application_id, model, row.event_id, people[row.key], place, False
        )
    return found
