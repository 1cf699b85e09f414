"""The monitor's memory, and its alerts. An alert is stored first and published afterwards."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from scorestream_registry.audit.rows import decisions, was_sent
from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.database.schema.monitoring import alerts, watches
from scorestream_registry.database.session import now

# How long a monitor has to publish the alerts that it claimed, before another may.
_CLAIM = timedelta(seconds=15)


class Alert(msgspec.Struct, frozen=True):
    """An alert that was raised or has cleared. If it is published twice, it has the same id."""

    id: int
    at: datetime
    model: str | None
    version: int | None
    state: str
    kind: str
    subject: str | None
    value: float
    applications: int
    message: str


def load_state(connection: Connection, name: str) -> str:
    """Return what a watch remembers, as JSON. A new one remembers nothing."""
    return connection.scalar(select(watches.c.memory).where(watches.c.name == name)) or "{}"


def save_state(connection: Connection, name: str, memory: msgspec.Struct) -> None:
    upsert(connection, watches, [{"name": name, "memory": msgspec.json.encode(memory).decode()}])


def store_alerts(
    connection: Connection,
    model: str | None,
    version: int | None,
    changes: Sequence[msgspec.Struct],
) -> None:
    if changes:
        rows = [msgspec.structs.asdict(change) for change in changes]
        connection.execute(insert(alerts).values(model=model, version=version), rows)


def claim_alerts(connection: Connection) -> list[Alert]:
    """Take on the publishing of all waiting alerts, unless another monitor is at it.

    Leaving them all to one monitor at a time keeps a clearing from overtaking its alert.
    """
    moment = now(connection)
    waiting = alerts.c.published_at.is_(None)
    claimed_at = connection.scalar(select(func.max(alerts.c.claimed_at)).where(waiting))
    if claimed_at is not None and moment - claimed_at < _CLAIM:
        return []
    rows = connection.execute(
        update(alerts).where(waiting).values(claimed_at=moment).returning(alerts)
    ).all()
    return sorted(msgspec.convert(rows, list[Alert], from_attributes=True), key=lambda a: a.id)


def mark_published(connection: Connection, published: Sequence[Alert]) -> None:
    chosen = alerts.c.id.in_([alert.id for alert in published])
    connection.execute(update(alerts).where(chosen).values(published_at=now(connection)))


def stored_alerts(connection: Connection, *conditions: ColumnElement[bool]) -> list[Alert]:
    rows = connection.execute(select(alerts).where(*conditions).order_by(alerts.c.id)).all()
    return msgspec.convert(rows, list[Alert], from_attributes=True)


def count_unrouted(connection: Connection, after: datetime, through: datetime) -> int:
    """Count the dead letters that reached no version, and so are in no tally."""
    letters = dead_letter_records.c
    stray = (letters.version.is_(None), letters.erased_by.is_(None))
    during = (letters.recorded_at > after, letters.recorded_at <= through)
    return connection.execute(select(func.count()).where(*stray, *during)).scalar_one()


def count_decisions(connection: Connection, after: datetime, through: datetime) -> int:
    during = (decisions.c.decided_at > after, decisions.c.decided_at <= through)
    return connection.execute(select(func.count()).where(*during)).scalar_one()


def decided_at_least(
    connection: Connection, model: str, count: int, after: datetime, through: datetime
) -> bool:
    """Return whether a model made that many decisions in a span. It reads no more than that."""
    during = (decisions.c.decided_at > after, decisions.c.decided_at <= through)
    own = decisions.c.model == model, was_sent
    some = select(decisions.c.decided_at).where(*own, *during).limit(count)
    return connection.scalar(select(func.count()).select_from(some.subquery())) == count


def standing_alerts(connection: Connection) -> list[Alert]:
    """Return the alerts that were raised and have not cleared, oldest first."""
    latest = select(func.max(alerts.c.id)).group_by(
        *alerts.c["model", "version", "kind", "subject"]
    )
    return stored_alerts(connection, alerts.c.id.in_(latest), alerts.c.state == "raised")
