"""The history of a model: who did what, when and why. The database keeps its rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, func, select

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.registry import model_event_refusals, model_events
from scorestream_registry.database.session import REGISTRY_LOCK, actor

_LATEST = select(func.max(model_events.c.id))


class Event(msgspec.Struct, frozen=True):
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
    """A turn at changing the registry. Other admins, and new batches, wait until it commits."""

    def __init__(self, connection: Connection) -> None:
        # Seals need Arrow, which is slow to import and of no use in reading the registry.
        from scorestream_registry.seals.sealing import OpenSeal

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
        values: dict[str, Any] = {"role": role, "percent": percent, "effective_at": at}
        values["id"] = latest_event(self.connection) + 1
        if not is_postgresql(self.connection):
            values |= self._what_a_trigger_would_stamp(at)
        row = self.seal.add(
            model_events, action=action, model=model, version=version, reason=reason, **values
        )
        if refusal := self.connection.scalar(select(model_event_refusals.c.refusal)):
            raise ScorestreamError(refusal)
        return msgspec.convert(row, Event, from_attributes=True)

    def _what_a_trigger_would_stamp(self, at: datetime | None) -> dict[str, Any]:
        return {
            "actor": actor(self.connection),
            "self_declared": True,
            "recorded_at": self.seal.time,
            "effective_at": at or self.seal.time,
        }


@contextmanager
def changing(connection: Connection) -> Iterator[RegistryChange]:
    change = RegistryChange(connection)
    yield change
    change.seal.close()


def latest_event(connection: Connection) -> int:
    """A number that grows with every change to the registry."""
    return connection.scalar(_LATEST) or 0


def history(connection: Connection, model: str) -> list[Event]:
    rows = connection.execute(
        select(model_events).where(model_events.c.model == model).order_by(model_events.c.id)
    )
    return msgspec.convert(rows.all(), list[Event], from_attributes=True)
