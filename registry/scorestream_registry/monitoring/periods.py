"""A report's period, and the versions that were live in it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, true

from scorestream.errors import ScorestreamError
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.versions import VersionId, find_version

INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Period:
    """From `start` up to but not including `end`. None leaves that side open."""

    start: datetime | None = None
    end: datetime | None = None

    def __post_init__(self) -> None:
        if self.start and self.end and self.start >= self.end:
            raise ScorestreamError("the period must end after it starts")

    def holds(self, column: ColumnElement[Any]) -> ColumnElement[bool]:
        return and_(
            column >= self.start if self.start else true(),
            column < self.end if self.end else true(),
        )

    def overlap(self, first: datetime, last: datetime) -> tuple[datetime, datetime] | None:
        """Return the first and last instants that the period shares with these, if any."""
        first = max(first, self.start) if self.start else first
        last = min(last, self.end - INSTANT) if self.end else last
        return (first, last) if first <= last else None


def reported_version(connection: Connection, reference: str, period: Period) -> VersionId:
    """Return NAME@3, or the champion of NAME at the end of the period."""
    if "@" not in reference and period.end:
        champions = [
            deployment
            for deployment in deployments(connection, reference)
            if deployment.role == "champion" and was_live(deployment, period)
        ]
        if champions:
            return VersionId(reference, champions[-1].version)
    return find_version(connection, reference)


def was_live(deployment: Deployment, period: Period) -> bool:
    started = period.end is None or deployment.effective_at < period.end
    ended = period.start and deployment.ended_at and deployment.ended_at <= period.start
    return started and not ended
