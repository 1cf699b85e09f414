"""What is live at a given time, read from the history."""

from datetime import UTC, datetime

import msgspec
from sqlalchemy import Connection, case, or_, select

from scorestream_registry.database.schema.registry import deployment_history
from scorestream_registry.database.session import now
from scorestream_registry.models.version_id import VersionId

# Schema 0001 accepted times, such as 'infinity', that Python cannot hold and that never come.
END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)
_IN_RANGE = deployment_history.c.effective_at <= END_OF_TIME


class Deployment(msgspec.Struct, frozen=True):
    """A version's time in a role: champion, challenger or shadow."""

    model: str
    version: int
    role: str
    percent: float | None
    action: str
    effective_at: datetime
    ended_at: datetime | None
    actor: str
    reason: str

    @property
    def id(self) -> VersionId:
        return VersionId(self.model, self.version)


def deployments(
    connection: Connection, model: str | None = None, *, unended_at: datetime | None = None
) -> list[Deployment]:
    """Deployments in the order they take effect; with `unended_at`, those live or due then."""
    history = deployment_history.c
    ended_at = case((history.ended_at <= END_OF_TIME, history.ended_at)).label("ended_at")
    others = [column for column in history if column.name != "ended_at"]
    query = select(*others, ended_at).where(history.version.is_not(None), _IN_RANGE)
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
    unended = deployments(connection, model, unended_at=at)
    return [deployment for deployment in unended if deployment.effective_at <= at]
