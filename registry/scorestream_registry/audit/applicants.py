"""Whom each decision of an application is about, where people come, go, or are not named."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Connection, Row, select

from scorestream_registry.audit.rows import StoredDecision
from scorestream_registry.database.bulk import has_key, has_text
from scorestream_registry.database.schema.audit import decisions, joint_applicants


class Naming(NamedTuple):
    """A decision, and the applicants whom it names."""

    key: UUID
    decided_at: datetime
    people: Collection[str]


def latest_by_person(namings: Iterable[Naming], until: datetime | None = None) -> dict[str, UUID]:
    """Each person's latest decision. One that names nobody is about all who were named before it.

    `namings` are those of one application and model, oldest first.
    """
    latest: dict[str, UUID] = {}
    for naming in namings:
        if until is None or naming.decided_at <= until:
            latest |= dict.fromkeys(naming.people or latest, naming.key)
    return latest


def first_named(namings: Iterable[Naming], after: datetime) -> set[str]:
    """The people of the first decision after that time that names any.

    They are whom an application was about, if until then it had named nobody.
    """
    later = (each.people for each in namings if each.decided_at > after)
    return set(next(filter(None, later), ()))


def load_namings(
    connection: Connection, application_ids: Collection[str]
) -> defaultdict[tuple[str, str], list[Naming]]:
    """By application and model, the decisions that are not erased, oldest first."""
    own = decisions.c
    query = (
        select(*own["key", "decided_at", "application_id", "model", "applicant_id", "applicants"])
        .where(has_text(connection, own.application_id, application_ids))
        .order_by(own.decided_at, own.seal, own.source_offset)
    )
    rows = connection.execute(query).all()
    people = people_named(connection, rows)
    found: defaultdict[tuple[str, str], list[Naming]] = defaultdict(list)
    for row in rows:
        found[row.application_id, row.model].append(
            Naming(row.key, row.decided_at, people[row.key])
        )
    return found


def people_named(
    connection: Connection, stored: Collection[StoredDecision | Row[Any]]
) -> dict[UUID, set[str]]:
    """By key, the applicants whom each decision names, less those who have been erased."""
    people = {each.key: set(filter(None, [each.applicant_id])) for each in stored}
    if joint_keys := {each.key.bytes for each in stored if each.applicants}:
        joint = joint_applicants.c
        query = select(joint.decision, joint.applicant_id).where(
            has_key(connection, joint.decision, joint_keys), joint.erased_by.is_(None)
        )
        for key, applicant_id in connection.execute(query):
            people[key].add(applicant_id)
    return people
