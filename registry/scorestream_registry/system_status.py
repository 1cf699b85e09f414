"""What `scorestream status` reads from the database."""

from datetime import date, datetime, timedelta

import msgspec
from sqlalchemy import Connection

from scorestream_registry.audit.outbox import backlog
from scorestream_registry.database.connection import schema_revision
from scorestream_registry.database.session import blockers, now
from scorestream_registry.models.heartbeats import RunningWorker, running_workers
from scorestream_registry.models.status import VersionStatus, version_statuses

# A running worker publishes within a second or two.
_OUTBOX_PATIENCE = timedelta(seconds=30)


class OverdueReview(msgspec.Struct, frozen=True):
    """A live or scheduled version whose `next_review` has passed."""

    model: str
    version: int
    owner: str | None
    next_review: date


class OutboxStatus(msgspec.Struct, frozen=True):
    """The decisions made outside the stream that have yet to reach Kafka."""

    waiting: int
    oldest: datetime | None
    unattended: bool
    """Whether nobody publishes them: no worker is running, or the oldest has waited too long."""


class SystemStatus(msgspec.Struct, frozen=True):
    """The state of one installation."""

    schema: str | None
    versions: list[VersionStatus]
    """Those that are live or scheduled."""
    workers: list[RunningWorker]
    overdue_reviews: list[OverdueReview]
    outbox: OutboxStatus
    open_changes: list[str]
    """The sessions of people who are in the middle of a change, which others may wait for."""

    @property
    def running(self) -> list[RunningWorker]:
        """The workers and HTTP servers that have not fallen silent."""
        return [each for each in self.workers if not each.silent]


def system_status(connection: Connection) -> SystemStatus:
    """Read it all from one snapshot. Any role may."""
    moment = now(connection)
    workers = running_workers(connection)
    waiting, oldest = backlog(connection)
    overdue = oldest is not None and moment - oldest > _OUTBOX_PATIENCE
    no_publisher = not any(worker.partitions and not worker.silent for worker in workers)
    in_use = [each for each in version_statuses(connection) if each.live or each.scheduled]
    return SystemStatus(
        schema=schema_revision(connection),
        versions=in_use,
        workers=workers,
        overdue_reviews=[
            OverdueReview(each.model, each.version, each.owner, each.next_review)
            for each in in_use
            if each.next_review and each.next_review < moment.date()
        ],
        outbox=OutboxStatus(waiting, oldest, unattended=overdue or (waiting > 0 and no_publisher)),
        open_changes=blockers(connection),
    )
