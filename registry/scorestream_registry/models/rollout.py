"""Changing what is live. An act whose result already holds adds nothing to the history."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.events import RegistryChange, changing, history, latest_event
from scorestream_registry.models.versions import VersionId, version_states

ROLES = ("champion", "challenger", "shadow")


class Schedule(msgspec.Struct, frozen=True):
    """A model's deployments at one moment: those that are live, and those still to come."""

    live: list[Deployment]
    scheduled: list[Deployment]

    def holder(self, role: str) -> Deployment | None:
        """The deployment that is live in a role."""
        return next((each for each in self.live if each.role == role), None)


class Rollout(msgspec.Struct, frozen=True):
    """What an act did, or would do, to a model's deployments."""

    model: str
    before: Schedule
    after: Schedule
    based_on: int
    """The model's latest event before the act. See `Registry.deploy`."""

    @property
    def changed(self) -> bool:
        """False if the result already held."""
        return self.before != self.after

    @property
    def started(self) -> list[Deployment]:
        """The deployments that the act made, live or scheduled."""
        return _without(_everything(self.after), _everything(self.before))

    @property
    def ended(self) -> list[Deployment]:
        """The versions that were live in a role, and no longer are."""
        staying = {(each.version, each.role) for each in self.after.live}
        return [each for each in self.before.live if (each.version, each.role) not in staying]

    @property
    def cancelled(self) -> list[Deployment]:
        return _without(self.before.scheduled, _everything(self.after))


def schedule(connection: Connection, model: str, at: datetime) -> Schedule:
    """What is live at a time, and what is scheduled for after it."""
    unended = deployments(connection, model, unended_at=at)
    return Schedule(
        live=[each for each in unended if each.effective_at <= at],
        scheduled=[each for each in unended if each.effective_at > at],
    )


def deploy(
    connection: Connection,
    version: VersionId,
    reason: str,
    *,
    role: str = "champion",
    percent: float | None = None,
    at: datetime | None = None,
) -> Rollout:
    """Give a version a role, now or at a future time."""
    with _changing(connection, version.model) as act:
        candidates = act.before.live if at is None else _everything(act.before)
        holds = any(
            (each.id, each.role, each.percent) == (version, role, percent)
            and at in (None, each.effective_at)
            for each in candidates
        )
        if not holds:
            act.change.add_event("deploy", *version, reason, role=role, percent=percent, at=at)
        return act.result()


def withdraw(connection: Connection, model: str, role: str, reason: str) -> Rollout:
    """End a role now. Without its champion a model's applications become dead letters."""
    if role not in ROLES:
        raise ScorestreamError(f"a role is one of {', '.join(ROLES)}, and not {role}")
    with _changing(connection, model) as act:
        if role == "champion" and _everything(act.before):
            act.change.add_event("cancel", model, None, reason)
        if act.before.holder(role):
            act.change.add_event("withdraw", model, None, reason, role=role)
        return act.result()


def cancel(connection: Connection, model: str, reason: str) -> Rollout:
    """Call off every scheduled deployment of a model."""
    with _changing(connection, model) as act:
        if act.before.scheduled:
            act.change.add_event("cancel", model, None, reason)
        return act.result()


def rollback(connection: Connection, model: str, reason: str) -> Rollout:
    """Undo the latest change to who decides, end any challenger, and cancel what is scheduled.

    Rolling back again goes further back, never forward to the version that was just left.
    """
    with _changing(connection, model) as act:
        champion = act.before.holder("champion")
        challenger = act.before.holder("challenger")
        if champion is None:
            raise ScorestreamError(f"{model} is not deployed: use `scorestream model deploy`")
        target = champion.version
        # A trial that was scheduled before its version's promotion changes nothing when it starts.
        if (
            challenger is None
            or challenger.version == champion.version
            or challenger.effective_at < champion.effective_at
        ):
            target = _champion_before(connection, champion) or target
        if target == champion.version and challenger is None and not act.before.scheduled:
            raise ScorestreamError(
                f"no version of {model} was live before {model}@{target}: deploy another, or "
                f"stop deciding with `scorestream model withdraw {model} --as champion`"
            )
        act.change.add_event("rollback", model, target, reason, role="champion")
        return act.result()


class _Act:
    """A change to one model that is under way, with what was live when it began."""

    def __init__(self, change: RegistryChange, model: str) -> None:
        self.change = change
        self.before = schedule(change.connection, model, change.seal.time)
        self._model = model
        self._based_on = latest_event(change.connection, model)

    def result(self) -> Rollout:
        connection = self.change.connection
        if latest_event(connection, self._model) == self._based_on:
            return Rollout(self._model, self.before, self.before, self._based_on)
        recorded_at = history(connection, self._model)[-1].recorded_at
        after = schedule(connection, self._model, recorded_at)
        return Rollout(self._model, self.before, after, self._based_on)


@contextmanager
def _changing(connection: Connection, model: str) -> Iterator[_Act]:
    version_states(connection, model)  # Refuses an unknown name.
    with changing(connection) as change:
        yield _Act(change, model)


def _everything(schedule: Schedule) -> list[Deployment]:
    return [*schedule.live, *schedule.scheduled]


def _without(these: list[Deployment], those: list[Deployment]) -> list[Deployment]:
    """A deployment is the same one whenever it now ends."""
    known = {(each.version, each.role, each.effective_at) for each in those}
    return [each for each in these if (each.version, each.role, each.effective_at) not in known]


def _champion_before(connection: Connection, current: Deployment) -> int | None:
    """Play the champions back onto a stack, from which each rollback took one."""
    stack: list[int] = []
    for deployment in deployments(connection, current.model):
        if deployment.role != "champion" or deployment.effective_at > current.effective_at:
            continue
        # One that was replaced by another for the same moment was never live.
        if deployment.action == "deploy" and deployment.ended_at == deployment.effective_at:
            continue
        if deployment.action == "rollback" and stack[-1:] != [deployment.version]:
            del stack[-1:]
        if stack[-1:] != [deployment.version]:
            stack.append(deployment.version)
    return stack[-2] if len(stack) > 1 else None
