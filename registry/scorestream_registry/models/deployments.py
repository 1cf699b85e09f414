"""What is live at a given time, read from the history."""

from datetime import datetime

import msgspec
from sqlalchemy import Connection, or_, select

from scorestream_registry.database.schema.registry import deployment_history
from scorestream_registry.database.session import now


class Deployment(msgspec.Struct, frozen=True):
    model: str
    version: int
    role: str
    percent: float | None
    action: str
    effective_at: datetime
    ended_at: datetime | None
    actor: str
    reason: str


def deployments(
    connection: Connection, model: str | None = None, *, unended_at: datetime | None = None
) -> list[Deployment]:
    """Deployments in the order they take effect; with `unended_at`, those live or due then."""
    history = deployment_history.c
    query = select(deployment_history).where(history.version.is_not(None))
    if model is not None:
        query = query.where(history.model == model)
    if unended_at is not None:
        query = query.where(or_(history.ended_at.is_(None), history.ended_at > unended_at))
    rows = connection.execute(query.order_by(history.effective_at, history.id)).all()
    return msgspec.convert(rows, list[Deployment], from_attributes=True)


def live_deployments(
    connection: Connection, model: str | None = None, at: datetime | None = None
) -> list[Deployment]:
    """The champions, challengers and shadows at a time: by default, now."""
    at = at or now(connection)
    return [d for d in deployments(connection, model, unended_at=at) if d.effective_at <= at]
