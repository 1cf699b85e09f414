"""Where each version stands: its state, its roles and its next review."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime

import msgspec
from sqlalchemy import Connection

from scorestream_registry.database.session import now
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.versions import VersionId, VersionState, load_model, version_states


class VersionStatus(VersionState, frozen=True):
    live: list[Deployment]
    scheduled: list[Deployment]

    @property
    def name(self) -> str:
        return str(VersionId(self.model, self.version))


class OverdueReview(msgspec.Struct, frozen=True):
    model: str
    version: int
    owner: str | None
    next_review: date


def standings(
    connection: Connection, model: str | None = None, at: datetime | None = None
) -> list[VersionStatus]:
    """Every version, with its roles at a time: by default, now."""
    at = at or now(connection)
    unended = defaultdict(list)
    for deployment in deployments(connection, model, unended_at=at):
        unended[deployment.model, deployment.version].append(deployment)
    return [
        VersionStatus(
            **msgspec.structs.asdict(state),
            live=[d for d in unended[state.model, state.version] if d.effective_at <= at],
            scheduled=[d for d in unended[state.model, state.version] if d.effective_at > at],
        )
        for state in version_states(connection, model)
    ]


def overdue_reviews(
    connection: Connection, versions: Iterable[VersionStatus]
) -> list[OverdueReview]:
    today, overdue = now(connection).date(), []
    for each in versions:
        about = load_model(connection, VersionId(each.model, each.version)).config.about
        if about.next_review and about.next_review < today:
            overdue.append(OverdueReview(each.model, each.version, about.owner, about.next_review))
    return overdue
