"""Finding the dead letters to resubmit, and those that have gone stale on their way back."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Connection, case, func, select

from scorestream_registry.audit.applicants import may_be_the_same
from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.origins import FirstFailure
from scorestream_registry.audit.sending_order import AFTER_ALL, Place, SendingOrder
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.copy_format import to_microseconds
from scorestream_registry.database.schema.audit import dead_letter_records

_ROWS_PER_FETCH = 32
_LETTERS_PER_GROUP = 500
_BYTES_PER_GROUP = 2 * 1024 * 1024


@dataclass(frozen=True)
class DeadLetterChoice:
    """Which dead letters. Each part that is given narrows the choice."""

    codes: Collection[str] = ()
    models: Collection[str] = ()
    application_ids: Collection[str] = ()
    start: datetime | None = None
    end: datetime | None = None


class ChosenLetter(NamedTuple):
    key: UUID
    code: str
    model: str | None
    event_id: str | None
    application_id: str | None
    recorded_at: datetime
    payload: bytes | None
    """None if the message was empty or too large."""


def chosen_letters(
    connection: Connection, topic: str, choice: DeadLetterChoice, max_payload_bytes: int
) -> Iterator[list[ChosenLetter]]:
    """Yield those that came from the topic and are not erased, oldest first, in small groups."""
    letter = dead_letter_records.c
    is_whole = (letter.code != "too_large") & (func.length(letter.payload) <= max_payload_bytes)
    query = (
        select(*letter[ChosenLetter._fields[:-1]], case((is_whole, letter.payload)))
        .where(letter.source_topic == topic, letter.erased_by.is_(None))
        .order_by(letter.recorded_at, letter.source_offset)
    )
    if choice.codes:
        query = query.where(letter.code.in_(choice.codes))
    if choice.models:
        query = query.where(letter.model.in_(choice.models))
    if choice.application_ids:
        query = query.where(letter.application_id.in_(choice.application_ids))
    if choice.start:
        query = query.where(letter.recorded_at >= choice.start)
    if choice.end:
        query = query.where(letter.recorded_at < choice.end)
    group: list[ChosenLetter] = []
    group_bytes = 0
    for row in connection.execute(query.execution_options(yield_per=_ROWS_PER_FETCH)):
        group.append(ChosenLetter._make(row))
        group_bytes += len(group[-1].payload or b"")
        if len(group) == _LETTERS_PER_GROUP or group_bytes >= _BYTES_PER_GROUP:
            yield group
            group = []
            group_bytes = 0
    if group:
        yield group


def first_failures(
    connection: Connection, redriven: Mapping[int, bytes]
) -> dict[int, FirstFailure]:
    """Return, by index, what each redriven message inherits from the dead letter with its key."""
    letter = dead_letter_records.c
    query = select(
        letter.key,
        func.coalesce(letter.first_offset, letter.source_offset),
        func.coalesce(letter.received_at, letter.recorded_at),
        func.coalesce(letter.first_failed_at, letter.recorded_at),
    ).where(has_key(connection, letter.key, redriven.values()))
    found = {
        key.bytes: FirstFailure(offset, *map(to_microseconds, times))
        for key, offset, *times in connection.execute(query)
    }
    return {index: found[key] for index, key in redriven.items() if key in found}


def overtaken_on_the_way(
    connection: Connection, undecided: Mapping[int, Application], redriven: Mapping[int, bytes]
) -> set[int]:
    """Return those redriven messages of a batch whose correction is decided, or is ahead of them.

    Both are by index. `redriven` has the key of the dead letter that each such message came from.
    """
    ids = {undecided[index].application_id for index in undecided.keys() & redriven.keys()}
    order = SendingOrder(connection, ids, redriven.values())
    ahead: dict[tuple[str, str], list[tuple[Place, list[str]]]] = defaultdict(list)
    stale = set()
    for index, application in undecided.items():
        earlier = ahead[application.application_id, application.model]
        people = application.applicant_ids()
        key = UUID(bytes=redriven[index]) if index in redriven else None
        if key is None or key not in order.letters:
            if not order.has_failed(application):
                earlier.append((AFTER_ALL, people))
            continue
        letter = order.letters[key]
        if order.is_overtaken(application, key) or any(
            place > letter.place and may_be_the_same(set(people), others)
            for place, others in earlier
        ):
            stale.add(index)
        earlier.append((letter.place, people))
    return stale
