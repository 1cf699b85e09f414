"""What `scorestream status` reads from the database."""

from datetime import date

import msgspec
from sqlalchemy import Connection

from scorestream_registry.database.connection import schema_revision
from scorestream_registry.database.session import blockers, now
from scorestream_registry.models.heartbeats import RunningWorker, running_workers
from scorestream_registry.models.status import VersionStatus, version_statuses


class OverdueReview(msgspec.Struct, frozen=True):
    """A live or scheduled version whose `next_review` has passed."""

    model: str
    version: int
    owner: str | None
    next_review: date


class SystemStatus(msgspec.Struct, frozen=True):
    """The state of one installation."""

    schema: str | None
    versions: list[VersionStatus]
    """Those that are live or scheduled."""
    workers: list[RunningWorker]
    overdue_reviews: list[OverdueReview]
    open_changes: list[str]
    """The sessions of people who are in the middle of a change, which others may wait for."""


def system_status(connection: Connection) -> SystemStatus:
    today = now(connection).date()
    in_use = [each for each in version_statuses(connection) if each.live or each.scheduled]
    return SystemStatus(
        schema=schema_revision(connection),
        versions=in_use,
        workers=running_workers(connection),
        overdue_reviews=[
            OverdueReview(each.model, each.version, each.owner, each.next_review)
            for each in in_use
            if each.next_review and each.next_review < today
        ],
        open_changes=blockers(connection),
    )
