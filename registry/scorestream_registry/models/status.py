"""Where each version stands: its state, its roles, who answers for it, and what it lacks."""

from collections import defaultdict
from datetime import date, datetime

import msgspec
from sqlalchemy import Connection, select

from scorestream.errors import ScorestreamError
from scorestream.reports.render.document import formatted
from scorestream.scoring import Definition
from scorestream_registry.database.schema.registry import versions
from scorestream_registry.database.session import now
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.versions import VersionId, VersionState, version_states


class VersionStatus(VersionState, frozen=True):
    """A version's state, with its deployments and what its settings say about it."""

    live: list[Deployment]
    scheduled: list[Deployment]
    owner: str | None = None
    purpose: str | None = None
    next_review: date | None = None
    missing_fixes: tuple[str, ...] = ()
    """What later versions do and this one does not. `model amend` makes one that does."""
    problem: str | None = None
    """Why the version's settings cannot be read, if they cannot."""

    @property
    def name(self) -> str:
        return str(self.id)

    @property
    def roles(self) -> str:
        """Its roles in words, such as "challenger (10%), champion from 2027-03-01 09:00"."""
        live = [role_label(each.role, each.percent) for each in self.live]
        due = [
            f"{role_label(each.role, each.percent)} from {formatted(each.effective_at)}"
            for each in self.scheduled
        ]
        return ", ".join([*live, *due])

    @property
    def approver(self) -> str | None:
        return self.approved_by and actor_label(self.approved_by, bool(self.self_declared))


def role_label(role: str | None, percent: float | None) -> str:
    """A role, with a challenger's share."""
    return f"{role} ({formatted(percent)}%)" if percent else role or ""


def actor_label(actor: str, self_declared: bool) -> str:
    """Who acted, marked if no login vouches for it."""
    return f"{actor} (self-declared)" if self_declared else actor


def version_statuses(
    connection: Connection, model: str | None = None, at: datetime | None = None
) -> list[VersionStatus]:
    """Every version, or those of a model, with its roles at a time: by default, now."""
    at = at or now(connection)
    unended: dict[VersionId, list[Deployment]] = defaultdict(list)
    for deployment in deployments(connection, model, unended_at=at):
        unended[deployment.id].append(deployment)
    statuses = []
    for state in version_states(connection, model):
        status = VersionStatus(
            **msgspec.structs.asdict(state),
            live=[each for each in unended[state.id] if each.effective_at <= at],
            scheduled=[each for each in unended[state.id] if each.effective_at > at],
        )
        statuses.append(_with_settings(connection, status))
    return statuses


def _with_settings(connection: Connection, status: VersionStatus) -> VersionStatus:
    """Add what the settings say. The PMML, which can be large, is not fetched."""
    settings = select(versions.c.settings).where(status.id.matches(versions))
    definition = Definition(b"", connection.execute(settings).scalar_one())
    try:
        about = definition.config.about
        missing_fixes = tuple(fix.value for fix in definition.missing_fixes)
    except ScorestreamError as error:
        return msgspec.structs.replace(status, problem=str(error))
    return msgspec.structs.replace(
        status,
        owner=about.owner,
        purpose=about.purpose,
        next_review=about.next_review,
        missing_fixes=missing_fixes,
    )
