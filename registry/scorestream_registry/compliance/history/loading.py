"""Gathering the records of an application, of an applicant, or of very many applications."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Table,
    func,
    null,
    select,
    union,
)

from scorestream_registry.audit import rows
from scorestream_registry.audit.applicants import Naming, for_model
from scorestream_registry.audit.dead_letters import CONFLICT
from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.sending_order import EventPlaces, first_sent_at
from scorestream_registry.compliance.history.records import (
    Decision,
    JointApplicant,
    Notice,
    Override,
    Record,
    Sending,
    StoredDeadLetter,
)
from scorestream_registry.database.bulk import has_text
from scorestream_registry.database.schema.audit import (
    dead_letter_records,
    decisions,
    joint_applicants,
)
from scorestream_registry.database.schema.compliance import (
    ERASABLE,
    override_records,
)
from scorestream_registry.database.schema.notices import notice_records, sendings

APPLICATIONS_AT_A_TIME = 1_000
_MOST_PAYLOAD_BYTES = 1024 * 1024

# The tables that workers fill. Every application on record has a row in one of them.
FROM_WORKERS = (decisions, dead_letter_records, joint_applicants)

# For each list of a history: the table that it comes from, and the kind of its records.
_SOURCES: dict[str, tuple[Table, type[Record]]] = {
    "decisions": (decisions, Decision),
    "dead_letters": (dead_letter_records, StoredDeadLetter),
    "joint_applicants": (joint_applicants, JointApplicant),
    "overrides": (override_records, Override),
    "notices": (notice_records, Notice),
    "sendings": (sendings, Sending),
}

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class Subject(NamedTuple):
    """One application, or one applicant."""

    application_id: str | None = None
    applicant_id: str | None = None

    def matches(self, table: FromClause) -> ColumnElement[bool]:
        if self.application_id is not None:
            return table.c.application_id == self.application_id
        return table.c.applicant_id == self.applicant_id


class FinalRow(NamedTuple):
    """A row of `final_decisions`: an outcome, and the keys of the records that it rests on."""

    applicant_id: str | None
    outcome: str | None
    decision: UUID
    override: UUID | None


@dataclass
class ApplicationHistory:
    """One application's records, oldest first. A dead letter without that id stands alone."""

    application_id: str | None
    final: list[FinalRow] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    dead_letters: list[StoredDeadLetter] = field(default_factory=list)
    joint_applicants: list[JointApplicant] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    sendings: list[Sending] = field(default_factory=list)

    @cached_property
    def scored_or_refused(self) -> dict[UUID, Decision | StoredDeadLetter]:
        """The decisions and dead letters, by key."""
        records: list[Decision | StoredDeadLetter] = [*self.decisions, *self.dead_letters]
        return {record.key: record for record in records}

    @cached_property
    def joint_parts(self) -> dict[UUID, list[JointApplicant]]:
        """The applicants of each joint decision or dead letter by its key, the primary first."""
        parts = defaultdict(list)
        for part in sorted(self.joint_applicants, key=lambda part: part.position):
            parts[part.decision].append(part)
        return dict(parts)

    @cached_property
    def failed_messages(self) -> list[StoredDeadLetter]:
        """The dead letters as their messages were first sent, less retries that failed alike."""
        firsts: dict[object, StoredDeadLetter] = {}
        for each in sorted(self.dead_letters, key=lambda letter: letter.first_sent_at):
            message = each.first_sent_at, each.model, each.event_id, *self.people_of(each)
            firsts.setdefault((message, each.code, each.field), each)
        return list(firsts.values())

    def was_scored(self, letter: StoredDeadLetter, person: str | None) -> bool:
        """Whether its `event_id` has a decision, and not one that is only about other people."""
        if (decision := self._by_event.get((letter.model, letter.event_id))) is None:
            return False
        return person is None or person in (self.people_meant_by(decision) or {person})

    def sent_at_beside(
        self, letter: StoredDeadLetter, basis: Decision | StoredDeadLetter
    ) -> datetime:
        """When a dead letter counts as sent, seen from the record that stands.

        A decision's own event may have failed at first. A correction of that comes after it.
        """
        places = self.event_places
        follows = isinstance(basis, Decision) and places.of(letter) > places.of(basis)
        if follows and not self.was_scored(letter, None):
            return max(letter.first_sent_at, basis.recorded_at + timedelta(microseconds=1))
        return letter.first_sent_at

    @cached_property
    def event_places(self) -> EventPlaces:
        failed = (each for each in self.dead_letters if each.code != CONFLICT.code)
        return EventPlaces(failed, self.decisions)

    @cached_property
    def _by_event(self) -> dict[tuple[str | None, str | None], Decision]:
        return {(each.model, each.event_id): each for each in self.decisions}

    def by_table(self) -> dict[Table, list[Record]]:
        return {table: getattr(self, name) for name, (table, _) in _SOURCES.items()}

    def applicants(self) -> set[str]:
        records = [*self.scored_or_refused.values(), *self.joint_applicants]
        return {record.applicant_id for record in records if record.applicant_id is not None}

    def only_applicant(self) -> str | None:
        """The one person whom the application names, if it names just one."""
        people = self.applicants()
        return people.pop() if len(people) == 1 else None

    def people_of(self, record: Decision | StoredDeadLetter) -> list[str | None]:
        """The applicants that a record names, or one None if it names nobody."""
        parts = self.joint_parts.get(record.key)
        return [part.applicant_id for part in parts] if parts else [record.applicant_id]

    def people_meant_by(self, record: Decision | StoredDeadLetter) -> set[str]:
        """Those whom a record names. One that names nobody means those named before it."""
        if named := set(filter(None, self.people_of(record))):
            return named
        meant = record.meant_model
        return {
            person
            for (model, person), moment in self._first_named_at.items()
            if moment <= record.recorded_at and (None in (model, meant) or model == meant)
        }

    @cached_property
    def _first_named_at(self) -> dict[tuple[str | None, str], datetime]:
        """By model and person."""
        first: dict[tuple[str | None, str], datetime] = {}
        for naming in sorted(self._namings, key=lambda each: each.recorded_at):
            for person in naming.people:
                first.setdefault((naming.model, person), naming.recorded_at)
        return first

    @cached_property
    def _namings(self) -> list[Naming]:
        records: list[Decision | StoredDeadLetter] = [*self.dead_letters, *self.decisions]
        return [
            Naming(
                each.key,
                each.recorded_at,
                each.meant_model,
                list(filter(None, self.people_of(each))),
                is_scored=isinstance(each, Decision),
            )
            for each in records
        ]

    def namings(self, model: str | None) -> list[Naming]:
        """Whom each decision and dead letter names that counts for a model, oldest first."""
        return for_model(self._namings, model)

    def sent_at(self, notice: Notice) -> datetime | None:
        """When the notice first went out."""
        return min((s.sent_at for s in self.sendings if s.notice == notice.key), default=None)

    def without(self, keys: Collection[UUID]) -> "ApplicationHistory":
        """The history less the records that have these keys."""
        kept: dict[str, Any] = {
            name: [each for each in getattr(self, name) if each.key not in keys]
            for name in _SOURCES
        }
        return replace(self, **kept)


def application_ids_of(subject: Subject, after: str | None = None) -> Select[str]:
    """A query for the ids of the subject's applications, in their order."""
    named = union(*(select(t.c.application_id).where(subject.matches(t)) for t in FROM_WORKERS))
    application_id = named.subquery().c.application_id
    later = application_id.is_not(None) if after is None else application_id > after
    return select(application_id).where(later).order_by(application_id)


def loose_keys_of(subject: Subject, after: UUID | None = None) -> Select[UUID]:
    """A query for the keys of the subject's dead letters that name no application, in order."""
    letter = dead_letter_records.c
    joint = joint_applicants.c
    shared = select(joint.decision).where(subject.matches(joint_applicants))
    own = select(letter.key).where(subject.matches(dead_letter_records))
    keys = union(
        own.where(letter.application_id.is_(None)), shared.where(joint.application_id.is_(None))
    ).subquery()
    query = select(keys.c.key).order_by(keys.c.key)
    return query if after is None else query.where(keys.c.key > after)


def id_batches(
    connection: Connection, query: Select[T], size: int | None = None
) -> Iterator[Sequence[T]]:
    """Stream a query's one column in batches that are small enough to load together."""
    options = {"yield_per": size or APPLICATIONS_AT_A_TIME}
    with connection.scalars(query, execution_options=options) as found:
        yield from found.partitions()


def load_histories(
    connection: Connection,
    application_ids: Collection[str],
    *,
    contents: bool = True,
    inputs: bool = False,
) -> list[ApplicationHistory]:
    """The histories of those applications that have a record, in the order of the ids.

    Without `contents`, payloads and the text of letters are not read, nor inputs without `inputs`.
    """
    histories = {id: ApplicationHistory(id) for id in application_ids}
    ids = list(histories)
    # The view is read first, so that every record that it names is among those read after it.
    final = final_decisions_of(connection, ids).c
    query = select(final.application_id, *final[FinalRow._fields])
    for application_id, *row in connection.execute(query):
        histories[application_id].final.append(FinalRow(*row))
    for name, (table, kind) in _SOURCES.items():
        whole = contents or (inputs and table is decisions)
        for record in _read(connection, table, kind, "application_id", ids, whole):
            getattr(histories[str(record.application_id)], name).append(record)
    return [history for history in histories.values() if any(history.by_table().values())]


def loose_dead_letters(
    connection: Connection, keys: Collection[UUID], *, contents: bool = True
) -> list[ApplicationHistory]:
    """A history for each of these dead letters, which name no application."""
    histories = {key: ApplicationHistory(None) for key in keys}
    for letter in read_dead_letters(connection, "key", keys, contents=contents):
        histories[letter.key].dead_letters.append(letter)
    joint = joint_applicants.c
    its_parts = select(joint.key).where(joint.application_id.is_(None), joint.decision.in_(keys))
    for part in _read(connection, joint_applicants, JointApplicant, "key", its_parts, contents):
        histories[part.decision].joint_applicants.append(part)
    return [history for history in histories.values() if any(history.by_table().values())]


def read_dead_letters(
    connection: Connection, column: str, values: Collection[object], *, contents: bool
) -> list[StoredDeadLetter]:
    """The dead letters that have one of these values in that column, oldest first."""
    return _read(connection, dead_letter_records, StoredDeadLetter, column, list(values), contents)


def read_decisions(connection: Connection, application_ids: Collection[str]) -> list[Decision]:
    """The decisions of these applications, oldest first. A worker's login may read them."""
    return _read(connection, decisions, Decision, "application_id", list(application_ids), True)


def read_joint_applicants(
    connection: Connection, application_ids: Collection[str]
) -> list[JointApplicant]:
    """The joint applicants of these applications. A worker's login may read them."""
    ids = list(application_ids)
    return _read(connection, joint_applicants, JointApplicant, "application_id", ids, True)


def _field(table: Table, source: FromClause, name: str, contents: bool) -> ColumnElement[Any]:
    """What to select for a field of a record."""
    column = source.c
    if name == "first_sent_at":
        return first_sent_at()
    if table.c[name].info.get("bulky") and not contents:
        return null().label(name)
    if name == "payload":
        # Schema 0001 kept a dead letter's message whole, whatever its size.
        return func.substr(column.payload, 1, _MOST_PAYLOAD_BYTES, type_=column.payload.type)
    return column[name]


def _read(
    connection: Connection,
    table: Table,
    kind: type[R],
    column: str,
    values: Sequence[object] | Select[UUID],
    contents: bool,
) -> list[R]:
    source = rows.decisions if table is decisions else table
    columns = [_field(table, source, name, contents) for name in kind.__struct_fields__]
    order = [ERASABLE[table].name, "seal", "source_offset", "source_partition", "key"]
    has_value: ColumnElement[bool] = source.c[column].in_(values)
    if isinstance(values, list) and column == "application_id":
        has_value = has_text(connection, source.c[column], values)
    query = (
        select(*columns)
        .where(has_value, source.c.erased_by.is_(None))
        .order_by(*(source.c[name] for name in order if name in table.c))
    )
    return [kind(*row) for row in connection.execute(query).all()]
