"""Gathering the records of an application, of an applicant, or of very many applications."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Executable, FromClause, Table, select, union

from scorestream_registry.compliance.history.records import (
    DeadLetter,
    Decision,
    JointApplicant,
    Notice,
    Override,
    Record,
    Sending,
)
from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.database.schema.compliance import (
    ERASABLE,
    override_records,
)
from scorestream_registry.database.schema.notices import notice_records, sendings

APPLICATIONS_AT_A_TIME = 1_000

# A history's list: the table that it comes from, and the kind of its records.
_SOURCES: dict[str, tuple[Table, type[Record]]] = {
    "decisions": (decisions, Decision),
    "dead_letters": (dead_letter_records, DeadLetter),
    "overrides": (override_records, Override),
    "notices": (notice_records, Notice),
    "sendings": (sendings, Sending),
}


class Subject(NamedTuple):
    """One application, or one applicant."""

    application_id: str | None = None
    applicant_id: str | None = None

    def matches(self, table: FromClause) -> ColumnElement[bool]:
        if self.application_id is not None:
            return table.c.application_id == self.application_id
        return table.c.applicant_id == self.applicant_id


@dataclass
class ApplicationHistory:
    """One application's records, oldest first. A dead letter without that id stands alone."""

    application_id: str | None
    decisions: list[Decision] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    sendings: list[Sending] = field(default_factory=list)
    joint_applicants: list[JointApplicant] = field(default_factory=list)

    @cached_property
    def scored_or_refused(self) -> dict[UUID, Decision | DeadLetter]:
        """The decisions and dead letters, by key."""
        records: list[Decision | DeadLetter] = [*self.decisions, *self.dead_letters]
        return {record.key: record for record in records}

    @cached_property
    def joint_parts(self) -> dict[UUID, list[JointApplicant]]:
        """The applicants of each joint decision or dead letter by its key, the primary first."""
        parts = defaultdict(list)
        for part in sorted(self.joint_applicants, key=lambda part: part.position):
            parts[part.decision].append(part)
        return dict(parts)

    def by_table(self) -> dict[Table, list[Record]]:
        return {table: getattr(self, name) for name, (table, _) in _SOURCES.items()}

    def applicants(self) -> set[str]:
        records = chain(self.decisions, self.dead_letters)
        return {record.applicant_id for record in records if record.applicant_id is not None}

    def sent_at(self, notice: Notice) -> datetime | None:
        """When the notice first went out."""
        return min((s.sent_at for s in self.sendings if s.notice == notice.key), default=None)

    def of(self, subject: Subject) -> "ApplicationHistory":
        """The history without the records that name another applicant than the subject."""
        if subject.applicant_id is None:
            return self
        own = (None, subject.applicant_id)
        lists = {n: [r for r in getattr(self, n) if r.applicant_id in own] for n in _SOURCES}
        return ApplicationHistory(self.application_id, **lists)


def find_histories(connection: Connection, subject: Subject) -> list[ApplicationHistory]:
    """The whole history of each of the subject's applications."""
    if subject.application_id is not None:
        return load_histories(connection, [subject.application_id])
    tables = decisions, dead_letter_records
    ids = union(*(select(table.c.application_id).where(subject.matches(table)) for table in tables))
    found = chain.from_iterable(
        load_histories(connection, some) for some in id_batches(connection, ids)
    )
    return [*found, *loose_dead_letters(connection, subject.matches(dead_letter_records))]


def id_batches(connection: Connection, query: Executable) -> Iterator[Sequence[Any]]:
    """Stream a query's one column in runs that are short enough to load together."""
    options = {"yield_per": APPLICATIONS_AT_A_TIME}
    with connection.scalars(query, execution_options=options) as found:
        yield from found.partitions()


def load_histories(
    connection: Connection, application_ids: Collection[str], *, contents: bool = True
) -> list[ApplicationHistory]:
    """The histories of those applications that have a record."""
    histories: dict[str, ApplicationHistory] = {}
    for name, (table, kind) in _SOURCES.items():
        for record in _read(connection, table, kind, table.c.application_id.in_(application_ids)):
            if record.application_id not in histories:
                histories[record.application_id] = ApplicationHistory(record.application_id)
            getattr(histories[record.application_id], name).append(record)
    return list(histories.values())


def loose_dead_letters(
    connection: Connection, which: ColumnElement[bool]
) -> list[ApplicationHistory]:
    """A history for each of these dead letters that names no application."""
    loose = which & dead_letter_records.c.application_id.is_(None)
    found = _read(connection, dead_letter_records, DeadLetter, loose)
    return [ApplicationHistory(None, dead_letters=[letter]) for letter in found]


def _read(
    connection: Connection, table: Table, kind: type[Record], which: ColumnElement[bool]
) -> list[Any]:
    query = (
        select(*(table.c[name] for name in kind.__struct_fields__ if name in table.c))
        .where(which, table.c.erased_by.is_(None))
        .order_by(ERASABLE[table], table.c.seal, table.c.get("source_offset", table.c.key))
    )
    return [kind(*row) for row in connection.execute(query).all()]


load_dossiers = load_histories
id_runs = id_batches
