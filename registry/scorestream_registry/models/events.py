"""The history of a model: who did what, when and why. The database keeps its rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
from sqlalchemy import Connection, case, func, literal, select

from scorestream.errors import ScorestreamError
from scorestream_registry.database.schema.columns import Time
from scorestream_registry.database.schema.registry import model_event_refusals, model_events
from scorestream_registry.database.session import REGISTRY_LOCK, actor, has_logins
from scorestream_registry.models.deployments import END_OF_TIME
from scorestream_registry.seals.sealing import OpenSeal

_LATEST = select(func.max(model_events.c.id))


class Event(msgspec.Struct, frozen=True):
    """One act in a model's history."""

    model: str
    version: int | None
    action: str
    role: str | None
    percent: float | None
    effective_at: datetime
    recorded_at: datetime
    actor: str
    self_declared: bool
    reason: str


class RegistryChange:
    """A transaction's changes to the registry, under one seal. Others wait until it commits."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.seal = OpenSeal(connection, REGISTRY_LOCK)

    def add_event(
        self,
        action: str,
        model: str,
        version: int | None,
        reason: str,
        *,
        role: str | None = None,
        percent: float | None = None,
        at: datetime | None = None,
    ) -> Event:
        """Append to the history, or raise the rule that forbids it."""
        if at is not None and at > END_OF_TIME:
            raise ScorestreamError("a deployment is scheduled for before the year 9999")
        # Where there are logins, a trigger sets the number, the actor and the times anew.
        stamped = has_logins(self.connection)
        row = self.seal.add(
            model_events,
            id=latest_event(self.connection) + 1,
            model=model,
            version=version,
            action=action,
            role=role,
            percent=percent,
            effective_at=at if stamped else at or self.seal.time,
            recorded_at=self.seal.time,
            actor=actor(self.connection),
            self_declared=True,
            reason=reason,
        )
        if refusal := self.connection.scalar(select(model_event_refusals.c.refusal)):
            raise ScorestreamError(refusal)
        return msgspec.convert(row, Event, from_attributes=True)


@contextmanager
def changing(connection: Connection) -> Iterator[RegistryChange]:
    """Lock the registry, and seal whatever events are added."""
    change = RegistryChange(connection)
    before = latest_event(connection)
    yield change
    if latest_event(connection) != before:
        change.seal.close()


def latest_event(connection: Connection, model: str | None = None) -> int:
    """A number that grows with every change to the registry, or to one model."""
    query = _LATEST if model is None else _LATEST.where(model_events.c.model == model)
    return connection.scalar(query) or 0


def history(connection: Connection, model: str) -> list[Event]:
    """A model's events, in the order in which they were recorded."""
    events = model_events.c
    effective_at = case(
        (events.effective_at > END_OF_TIME, literal(END_OF_TIME, Time)), else_=events.effective_at
    )
    others = [column for column in events if column.name != "effective_at"]
    query = select(*others, effective_at.label("effective_at")).where(events.model == model)
    rows = connection.execute(query.order_by(events.id)).all()
    return msgspec.convert(rows, list[Event], from_attributes=True)
