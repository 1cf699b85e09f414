"""Whom each decision of an application is about, where people come, go, or are not named."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Set
from datetime import UTC, datetime
from typing import NamedTuple, Protocol
from uuid import UUID

from sqlalchemy import Connection, select

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.dead_letters import meant_model
from scorestream_registry.database.bulk import has_key, has_text
from scorestream_registry.database.schema.audit import (
    dead_letter_records,
    decisions,
    joint_applicants,
)

_AFTER_ALL = datetime.max.replace(tzinfo=UTC)


class Naming(NamedTuple):
    """A decision or a dead letter, and the applicants whom it names."""

    key: UUID
    recorded_at: datetime
    model: str | None
    """None for a dead letter that may be meant for any."""
    people: Collection[str]
    is_scored: bool


def unstored_naming(application: Application, error: InvalidApplication | None = None) -> Naming:
    """That of a message in the batch under way, which comes after all that are stored."""
    model = meant_model(application.model, error.code, error.field) if error else application.model
    return Naming(UUID(int=0), _AFTER_ALL, model, application.applicant_ids(), error is None)


def for_model(namings: Iterable[Naming], model: str | None) -> list[Naming]:
    """Those of an application's namings that count for a model, oldest first.

    Those of one time keep their order. Schema 0001 gave a whole batch one time, and its dead
    letters are taken to have come first.
    """
    own = (each for each in namings if each.model in (None, model))
    return sorted(own, key=lambda each: each.recorded_at)


def may_be_the_same(people: Set[str], others: Collection[str]) -> bool:
    """Whether two records may be about one person. One that names nobody may be about anyone."""
    return not (people and others) or not people.isdisjoint(others)


def everyone_named(namings: Iterable[Naming]) -> set[str]:
    return set[str]().union(*(each.people for each in namings))


def latest_by_person(namings: Iterable[Naming], until: datetime | None = None) -> dict[str, UUID]:
    """The key of each person's latest decision. `namings` come from `for_model`."""
    latest: dict[str, UUID] = {}
    for decision in _with_people_meant(namings):
        if until is None or decision.recorded_at <= until:
            latest |= dict.fromkeys(decision.people, decision.key)
    return latest


def first_named(namings: Iterable[Naming], after: datetime) -> set[str]:
    """The people of the first decision after that time that is about any.

    They are whom an application was about, if until then it had named nobody.
    """
    later = (each.people for each in _with_people_meant(namings) if each.recorded_at > after)
    return set(next(filter(None, later), ()))


def _with_people_meant(namings: Iterable[Naming]) -> Iterator[Naming]:
    """The decisions. One that names nobody is about all who were named before it."""
    named: frozenset[str] = frozenset()
    for each in namings:
        if not named.issuperset(each.people):
            named = named.union(each.people)
        if each.is_scored:
            yield each if each.people else each._replace(people=named)


def load_namings(
    connection: Connection, application_ids: Collection[str]
) -> defaultdict[str, list[Naming]]:
    """By application, the decisions and dead letters that are not erased."""
    own = decisions.c
    letter = dead_letter_records.c
    columns = "key", "application_id", "model", "applicant_id", "applicants"
    scored = connection.execute(
        select(*own[columns], own.decided_at)
        .where(has_text(connection, own.application_id, application_ids))
        .order_by(own.decided_at, own.seal, own.source_offset)
    ).all()
    refused = connection.execute(
        select(*letter[columns], *letter["recorded_at", "code", "field"]).where(
            has_text(connection, letter.application_id, application_ids)
        )
    ).all()
    people = people_named(connection, scored) | people_named(connection, refused)
    found: defaultdict[str, list[Naming]] = defaultdict(list)
    for row in refused:
        model = meant_model(row.model, row.code, row.field)
        naming = Naming(row.key, row.recorded_at, model, people[row.key], is_scored=False)
        found[row.application_id].append(naming)
    for row in scored:
        naming = Naming(row.key, row.decided_at, row.model, people[row.key], is_scored=True)
        found[row.application_id].append(naming)
    return found


class _Stored(Protocol):
    @property
    def key(self) -> UUID: ...
    @property
    def applicant_id(self) -> str | None: ...
    @property
    def applicants(self) -> int | None: ...


def people_named(connection: Connection, stored: Collection[_Stored]) -> dict[UUID, set[str]]:
    """By key, the applicants whom each record names, less those who have been erased."""
    people = {each.key: set(filter(None, [each.applicant_id])) for each in stored}
    if joint_keys := {each.key.bytes for each in stored if each.applicants}:
        joint = joint_applicants.c
        query = select(joint.decision, joint.applicant_id).where(
            has_key(connection, joint.decision, joint_keys), joint.erased_by.is_(None)
        )
        for key, applicant_id in connection.execute(query):
            people[key].add(applicant_id)
    return people
