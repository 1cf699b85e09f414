"""Finding every row that an erasure must empty, including those that a history does not list."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from sqlalchemy import Connection, Table, exists, select

from scorestream_registry.audit.applicants import people_named
from scorestream_registry.compliance.history.loading import (
    FROM_WORKERS,
    ApplicationHistory,
    Subject,
    read_dead_letters,
)
from scorestream_registry.compliance.history.records import StoredDeadLetter
from scorestream_registry.compliance.retention.holds import StandingHolds
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.schema.audit import joint_applicants
from scorestream_registry.database.schema.compliance import holds, override_records, releases
from scorestream_registry.database.schema.staff_actions import staff_action_tables

Keys = dict[Table, list[UUID]]

_IDS_AT_A_TIME = 5_000


def with_stray_dead_letters(
    connection: Connection, histories: Sequence[ApplicationHistory]
) -> list[ApplicationHistory]:
    """Add the dead letters that repeat a history's events under another application id, or none.

    One that names another applicant, or that an underwriter decided, is a record in its own right.
    """
    owners = defaultdict(list)
    for number, history in enumerate(histories):
        for record in history.scored_or_refused.values():
            if record.event_id is not None:
                owners[record.event_id].append((number, record.model))
    events = list(owners)
    strays: dict[int, dict[UUID, StoredDeadLetter]] = defaultdict(dict)
    for start in range(0, len(events), _IDS_AT_A_TIME):
        some = events[start : start + _IDS_AT_A_TIME]
        letters = read_dead_letters(connection, "event_id", some, contents=False)
        people = people_named(connection, letters)
        for letter in letters:
            for number, model in owners[str(letter.event_id)]:
                history = histories[number]
                if (
                    letter.key not in history.scored_or_refused
                    and letter.is_for(model)
                    and people[letter.key] <= history.applicants()
                    and not _was_decided(connection, letter)
                ):
                    strays[number][letter.key] = letter
    return [
        replace(history, dead_letters=[*history.dead_letters, *strays[number].values()])
        if number in strays
        else history
        for number, history in enumerate(histories)
    ]


def _was_decided(connection: Connection, letter: StoredDeadLetter) -> bool:
    override = override_records.c
    decided = exists().where(
        override.application_id == letter.application_id, override.decision == letter.key
    )
    return bool(connection.scalar(select(decided)))


def keys_to_empty(
    connection: Connection,
    parts: Sequence[ApplicationHistory],
    subject: Subject,
    standing_holds: StandingHolds,
) -> Keys:
    """The keys of these records, and of all else that names them: in each table, once each."""
    found: dict[Table, set[UUID]] = defaultdict(set)
    for part in parts:
        for table, records in part.by_table().items():
            found[table].update(record.key for record in records)
    found[joint_applicants].update(_parts_of_strays(connection, parts))
    ids = [part.application_id for part in parts if part.application_id is not None]
    listed = {*ApplicationHistory(None).by_table(), holds, releases}
    for table in (table for table in staff_action_tables() if table not in listed):
        query = select(table.c.key, table.c.applicant_id).where(table.c.application_id.in_(ids))
        for key, person in connection.execute(query):
            if subject.applicant_id is None or person in (None, subject.applicant_id):
                found[table].add(key)
    keys = {table: sorted(own) for table, own in found.items()}
    return keys | _spent_holds(connection, standing_holds, keys)


def _parts_of_strays(connection: Connection, parts: Sequence[ApplicationHistory]) -> list[UUID]:
    joint = joint_applicants.c
    return [
        key
        for part in parts
        for letter in part.dead_letters
        if letter.application_id != part.application_id
        for key in connection.scalars(
            select(joint.key).where(
                joint.application_id == letter.application_id, joint.decision == letter.key
            )
        )
    ]


def _spent_holds(connection: Connection, standing_holds: StandingHolds, going: Keys) -> Keys:
    """Released holds that would be the last records to name their subject."""
    release = releases.c
    query = select(*release["hold", "key", "application_id", "applicant_id"])
    query = query.where(release.erased_by.is_(None))
    for table in FROM_WORKERS:
        stays = ~has_key(connection, table.c.key, (key.bytes for key in going.get(table, ())))
        for id in Subject._fields:
            query = query.where(~exists().where(table.c[id] == release[id], stays))
    spent = [
        (hold, key)
        for hold, key, *ids in connection.execute(query)
        if any(ids) and not standing_holds.names(Subject(*ids))
    ]
    return {holds: [hold for hold, _ in spent], releases: [key for _, key in spent]}
