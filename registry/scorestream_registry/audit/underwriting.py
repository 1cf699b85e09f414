"""Underwriters' decisions, as recording and publishing need them.

A person's decision outlasts the model's. A later event on the same application is still scored
and recorded, but its row names the override, and what is published follows from that.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, select

from scorestream_registry.audit.applicants import (
    Naming,
    everyone_named,
    first_named,
    latest_by_person,
)
from scorestream_registry.audit.batch import Application
from scorestream_registry.database.bulk import has_key, has_text
from scorestream_registry.database.schema.compliance import override_records


class StoredOverride(NamedTuple):
    key: UUID
    recorded_at: datetime
    application_id: str
    applicant_id: str | None
    model: str | None
    decision: UUID
    """The key of the decision or dead letter that the underwriter looked at."""
    outcome: str
    notice_reasons: str | None
    """A JSON array of text."""
    offer: str | None
    """A JSON object."""

    @property
    def event_id(self) -> str:
        """Its own, so that a consumer that drops duplicates keeps it."""
        return f"override-{self.key.hex}"

    def is_about(self, application: Application, namings: Sequence[Naming]) -> bool:
        """Whether it is about this model and any of these people. What is not named matches any.

        `namings` are the application's records that count for its model.
        """
        people = set(application.applicant_ids())
        if not is_for_model(self, application.model, namings):
            return False
        if people and self.applicant_id is not None:
            return self.applicant_id in people
        return not people or not people <= decided_apart(self, namings)

    def covers_the_same(self, application: Application, namings: Sequence[Naming]) -> bool:
        """Whether nobody has joined or left the people for whom the underwriter decided.

        If the application had named nobody, to name people at last changes nothing. `namings` end
        with this event's.
        """
        named = set(application.applicant_ids())
        if latest := latest_by_person(namings, self.recorded_at):
            covered = {person for person, key in latest.items() if key == self.decision}
            were_together = any(each.people for each in namings if each.key == self.decision)
        else:
            covered = first_named(namings, self.recorded_at)
            were_together = True
        if named and were_together:
            return covered == named
        return covered >= (named or everyone_named(namings))


class EarlierOverride(NamedTuple):
    """An underwriter's decision that came before an event."""

    key: UUID
    outlasting: bytes | None
    """Its message, if it stands for the event too. It does not outlast changed inputs."""

    @property
    def inputs_changed(self) -> bool:
        return self.outlasting is None


class _Overriding(Protocol):
    @property
    def decision(self) -> UUID: ...
    @property
    def model(self) -> str | None: ...
    @property
    def recorded_at(self) -> datetime: ...


def is_for_model(override: _Overriding, model: str | None, namings: Sequence[Naming]) -> bool:
    """An override of a message that named no registered model holds wherever that is sent next."""
    return override.model == model or _unrouted_basis(override, namings) is not None


def _unrouted_basis(override: _Overriding, namings: Sequence[Naming]) -> Naming | None:
    unrouted = (each for each in namings if each.model is None)
    return next((each for each in unrouted if each.key == override.decision), None)


def decided_apart(override: _Overriding, namings: Sequence[Naming]) -> set[str]:
    """Those who had another decision than the overridden one, such as after leaving a joint one.

    The override is not about them. One of a lone applicant's unrouted message always is.
    """
    if (unrouted := _unrouted_basis(override, namings)) and len(unrouted.people) <= 1:
        return set()
    latest = latest_by_person(namings, override.recorded_at)
    return {person for person, key in latest.items() if key != override.decision}


def overrides_by_key(connection: Connection, keys: Collection[UUID]) -> dict[UUID, StoredOverride]:
    if not keys:
        return {}
    wanted = has_key(connection, override_records.c.key, (key.bytes for key in keys))
    return {override.key: override for override in _load(connection, wanted)}


def overrides_by_application(
    connection: Connection, application_ids: Collection[str]
) -> dict[str, list[StoredOverride]]:
    """Each application's overrides, the latest first."""
    found = defaultdict(list)
    wanted = has_text(connection, override_records.c.application_id, application_ids)
    for override in _load(connection, wanted):
        found[override.application_id].append(override)
    return found


def _load(connection: Connection, which: ColumnElement[bool]) -> list[StoredOverride]:
    columns = override_records.c
    query = select(*columns[StoredOverride._fields])
    query = query.where(which, columns.erased_by.is_(None)).order_by(columns.seal.desc())
    return list(map(StoredOverride._make, connection.execute(query)))
