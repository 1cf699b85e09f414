"""The model registry, for scripts, the command line and the console."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine

from scorestream.errors import Outage, ScorestreamError
from scorestream.reports.render.document import Document, Section, Text
from scorestream.reports.review_paper import describe, review_paper
from scorestream.reports.version_diff import changes, changes_document, changes_section
from scorestream.scoring import Finding, Model, amend, require_registrable
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.errors import LockTimeout
from scorestream_registry.database.roles import held_roles, require_role
from scorestream_registry.database.schema.privileges import Role
from scorestream_registry.database.session import (
    REGISTRY_LOCK,
    actor,
    blockers,
    has_logins,
    lock,
    now,
)
from scorestream_registry.models import documents, events, rollout, versions
from scorestream_registry.models.deployments import deployments
from scorestream_registry.models.events import Event
from scorestream_registry.models.feature_names import unsent_fields
from scorestream_registry.models.rollout import Rollout
from scorestream_registry.models.status import VersionStatus, version_statuses
from scorestream_registry.models.versions import Review, StoredVersion, VersionId
from scorestream_registry.monitoring.alerts import Alert, standing_alerts
from scorestream_registry.monitoring.tallies import VersionTraffic, recent_traffic
from scorestream_registry.system_status import SystemStatus, system_status

VersionReference = VersionId | str
"""`NAME@3` or `NAME@DIGEST`. Where a version is only read, `NAME` is the champion."""


@dataclass(frozen=True)
class Registration:
    """The version that has a model's content, and what `model check` found short of an error."""

    version: VersionId
    digest: str
    is_new: bool
    findings: list[Finding]


@dataclass(frozen=True)
class Reviewed:
    """A version after its approval, rejection or retirement."""

    version: VersionId
    changed: bool
    """False if it was in that state already."""
    self_declared: bool


class Registry:
    """Model versions and what is live, with the rights of the engine's login and no more.

    Each method is a transaction of its own, and threads may share the object. A refusal is a
    ScorestreamError, and NotPermitted if it is for lack of a role.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def login(self) -> str:
        """The name under which acts are recorded."""
        with reading(self._engine) as connection:
            return actor(connection)

    def roles(self) -> frozenset[Role]:
        """The roles that this login holds. The owner, and anyone on SQLite, holds them all."""
        with reading(self._engine) as connection:
            return held_roles(connection)

    def register(
        self,
        name: str,
        model: Model,
        reason: str = "",
        *,
        expect: str | Path | None = None,
        **table_options: Any,
    ) -> Registration:
        """Run `model check`, and store the model as NAME's next version. It does not go live.

        `expect` is a table of inputs with the modeller's own scores. Raises FailedCheck.
        """
        self._require("register", Role.MAKER)
        versions.require_checked_format(model.definition)
        findings = require_registrable(model, expect, **table_options)
        with self._changing() as connection:
            version, is_new = versions.add_version(connection, name, model, reason)
        return Registration(version, model.definition.digest, is_new, findings)

    def amend(
        self,
        version: VersionReference,
        settings: Iterable[str] = (),
        reason: str = "",
        *,
        sample: str | Path | None = None,
        **table_options: Any,
    ) -> Registration:
        """Register a stored version's successor, with each `KEY=VALUE` set in its model.toml.

        With no settings it only gains the fixes that the stored version lacks.
        """
        self._require("amend", Role.MAKER)
        settings = list(settings)
        stored = self._read(version)
        model = amend(Model(stored.definition()), settings, sample, **table_options)
        origin = f"Amends {stored.id}" + (f": {'; '.join(settings)}" if settings else "")
        return self.register(stored.id.model, model, f"{reason} [{origin}]" if reason else origin)

    def approve(self, version: VersionReference, reason: str) -> Reviewed:
        """Allow a version to be deployed. Its maker cannot, and it must pass `model check`."""
        self._require("approve", Role.CHECKER)
        stored = self._read(version, exact=True)
        stored.checked_model()
        return self._review("approve", stored.id, reason)

    def reject(self, version: VersionReference, reason: str) -> Reviewed:
        """Refuse a version for good."""
        self._require("reject", Role.CHECKER)
        return self._review("reject", version, reason)

    def retire(self, version: VersionReference, reason: str) -> Reviewed:
        """Take a version that is neither live nor scheduled out of use for good."""
        self._require("retire", Role.OPERATOR, Role.CHECKER)
        return self._review("retire", version, reason)

    def deploy(
        self,
        version: VersionReference,
        reason: str,
        *,
        role: str = "champion",
        percent: float | None = None,
        at: datetime | None = None,
        allow_missing: Collection[str] = (),
        dry_run: bool = False,
        based_on: int | None = None,
    ) -> Rollout:
        """Make an approved version the champion, challenger or shadow, now or `at` a later time.

        `dry_run` meets the same refusals and gives the same result, but changes nothing. Given
        that result's `based_on`, the real act is refused if the model has changed in between.
        """
        if at is not None and at.tzinfo is None:
            raise ScorestreamError("the time of a deployment needs its zone")
        self._require("deploy", Role.OPERATOR)
        stored = self._read(version, exact=True)
        model = stored.checked_model()
        with reading(self._engine) as connection:
            unsent = unsent_fields(connection, stored.id.model, model)
        if unsent and allow_missing and reason.strip():
            reason = f"{reason} [allowed missing: {', '.join(unsent)}]"

        def act(connection: Connection) -> Rollout:
            result = rollout.deploy(
                connection, stored.id, reason, role=role, percent=percent, at=at
            )
            refused = [field for field in unsent if field not in allow_missing]
            if refused and result.changed:
                flags = " ".join(f"--allow-missing {field}" for field in refused)
                raise ScorestreamError(
                    f"{stored.id} reads {', '.join(refused)}, which no recent application has "
                    "sent, so everyone would be scored as missing. Have producers send it, or "
                    f"accept that: {flags}"
                )
            return result

        return self._roll_out(stored.id.model, act, dry_run, based_on)

    def rollback(
        self, name: str, reason: str, *, dry_run: bool = False, based_on: int | None = None
    ) -> Rollout:
        """Go back to the version that was live before. Each call goes one step further back."""
        self._require("rollback", Role.OPERATOR)
        return self._roll_out(
            name, lambda connection: rollout.rollback(connection, name, reason), dry_run, based_on
        )

    def withdraw(
        self,
        name: str,
        role: str,
        reason: str,
        *,
        dry_run: bool = False,
        based_on: int | None = None,
    ) -> Rollout:
        """End a role. Withdrawing the champion ends every role, and whatever is scheduled."""
        self._require("withdraw", Role.OPERATOR)
        return self._roll_out(
            name,
            lambda connection: rollout.withdraw(connection, name, role, reason),
            dry_run,
            based_on,
        )

    def cancel(
        self, name: str, reason: str, *, dry_run: bool = False, based_on: int | None = None
    ) -> Rollout:
        """Call off a model's scheduled deployments."""
        self._require("cancel", Role.OPERATOR)
        return self._roll_out(
            name, lambda connection: rollout.cancel(connection, name, reason), dry_run, based_on
        )

    def versions(self, name: str | None = None, at: datetime | None = None) -> list[VersionStatus]:
        """Every version, or those of one model, with its roles at a time: by default, now."""
        with reading(self._engine) as connection:
            return version_statuses(connection, name, at)

    def version(self, version: VersionReference) -> VersionStatus:
        """Where one version stands."""
        with reading(self._engine) as connection:
            found = versions.find_version(connection, str(version))
            return next(s for s in version_statuses(connection, found.model) if s.id == found)

    def live(self, name: str | None = None, at: datetime | None = None) -> list[VersionStatus]:
        """The versions that have a role at a time: by default, now."""
        return [status for status in self.versions(name, at) if status.live]

    def awaiting_approval(self) -> list[VersionStatus]:
        """The versions that no checker has yet approved or rejected, oldest first."""
        waiting = [status for status in self.versions() if status.state == "registered"]
        return sorted(waiting, key=lambda status: status.registered_at)

    def history(self, name: str) -> list[Event]:
        """Every act on a model, in order."""
        with reading(self._engine) as connection:
            versions.version_states(connection, name)  # Refuses an unknown name.
            return events.history(connection, name)

    def status(self) -> SystemStatus:
        """The live versions, the workers, and what needs someone's attention."""
        with reading(self._engine) as connection:
            return system_status(connection)

    def open_alerts(self) -> list[Alert]:
        """The monitor's alerts that were raised and have not cleared, oldest first."""
        with reading(self._engine) as connection:
            return standing_alerts(connection)

    def traffic(self, period: timedelta = timedelta(days=1)) -> dict[VersionId, VersionTraffic]:
        """How many applications each version has lately decided, and how."""
        with reading(self._engine) as connection:
            return recent_traffic(connection, now(connection) - period)

    def load(self, version: VersionReference) -> Model:
        """A stored version, ready to score."""
        return Model(self._read(version).definition())

    def describe(self, version: VersionReference) -> Document:
        """A version's state, points, policy and wording."""
        status = self.version(version)
        return describe(self.load(status.id), status.name, documents.status_facts(status))

    def review_paper(self, version: VersionReference) -> Document:
        """The description, the checks, the change from the last version, and the whole record."""
        status = self.version(version)
        model = self.load(status.id)
        with reading(self._engine) as connection:
            acts = [
                e for e in events.history(connection, status.model) if e.version == status.version
            ]
            deployed = [d for d in deployments(connection, status.model) if d.id == status.id]
        record = [
            self._change_from_previous(status, model),
            Section("Approvals and other acts", [documents.events_table(acts)]),
            documents.deployments_section(deployed),
        ]
        return review_paper(model, status.name, documents.status_facts(status), record)

    def diff(self, version: VersionReference, against: VersionReference | None = None) -> Document:
        """How a version differs from another: by default, from its model's champion."""
        after = self._read(version)
        if against is None and not self.live(after.id.model):
            nothing = Text(f"No version of {after.id.model} is live to compare it with.")
            return Document(str(after.id), sections=[Section("", [nothing])])
        before = self._read(against or after.id.model)
        found = changes(Model(before.definition()), Model(after.definition()))
        return changes_document(found, str(before.id), str(after.id))

    def preview(self, change: Rollout) -> Document:
        """A dry run's result as a page, with how each new version differs from the champion."""
        champion = change.before.holder("champion")
        differences = [
            self._difference(champion.id, each.id, self.load(each.id))
            for each in change.started
            if champion and each.id != champion.id
        ]
        return documents.rollout_document(change, differences)

    def _require(self, act: str, *roles: Role) -> None:
        with reading(self._engine) as connection:
            require_role(connection, act, *roles)

    def _read(self, version: VersionReference, *, exact: bool = False) -> StoredVersion:
        with reading(self._engine) as connection:
            found = versions.find_version(connection, str(version), exact=exact)
            return versions.read_version(connection, found)

    @contextmanager
    def _changing(self) -> Iterator[Connection]:
        """A transaction that holds the registry's lock. If the wait fails, say for whom."""
        try:
            with writing(self._engine) as connection:
                lock(connection, REGISTRY_LOCK)
                yield connection
        except LockTimeout:
            with reading(self._engine) as connection:
                sessions = "; ".join(blockers(connection)) or "a session that has now ended"
            raise LockTimeout(
                f"nothing was changed, because another change is still open ({sessions}): try "
                "again, or have an administrator end it with pg_terminate_backend(PROCESS)"
            ) from None

    def _review(self, action: Review, version: VersionReference, reason: str) -> Reviewed:
        with self._changing() as connection:
            found = versions.find_version(connection, str(version), exact=True)
            changed = versions.review(connection, action, found, reason)
            return Reviewed(found, changed, self_declared=not has_logins(connection))

    def _roll_out(
        self, name: str, act: Callable[[Connection], Rollout], dry_run: bool, based_on: int | None
    ) -> Rollout:
        with self._changing() as connection:
            if based_on not in (None, events.latest_event(connection, name)):
                raise ScorestreamError(
                    f"the model {name} has changed since that preview: look at it again"
                )
            result = act(connection)
            if dry_run:
                connection.rollback()
        return result

    def _change_from_previous(self, status: VersionStatus, model: Model) -> Section:
        """The last version is the latest earlier one that was approved, or else any."""
        earlier = [each for each in self.versions(status.model) if each.version < status.version]
        candidates = [each for each in earlier if each.approved_by] or earlier
        if not candidates:
            return Section("Change", [Text("This is the model's first version.")])
        return self._difference(candidates[-1].id, status.id, model)

    def _difference(self, before: VersionId, after: VersionId, model: Model) -> Section:
        title = f"Change from {before}"
        try:
            found = changes(self.load(before), model)
        except Outage:
            raise
        except ScorestreamError as error:
            return Section(title, [Text(f"{before} cannot be read: {error}", "warning")])
        return changes_section(title, found, str(before), str(after))
