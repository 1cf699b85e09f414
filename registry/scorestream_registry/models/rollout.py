"""Changing what is live."""

from collections.abc import Collection
from datetime import datetime

import msgspec
from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.events import Event, changing
from scorestream_registry.models.feature_names import recent_feature_names
from scorestream_registry.models.versions import VersionId, load_model, version_states


class Rollback(msgspec.Struct, frozen=True):
    champion: VersionId
    ended: list[Deployment]
    cancelled: list[Deployment]


def deploy(
    connection: Connection,
    version: VersionId,
    reason: str,
    *,
    role: str = "champion",
    percent: float | None = None,
    at: datetime | None = None,
    allow_missing: Collection[str] = (),
) -> Event:
    """Give a version a role, now or at a future time."""
    # Compiled before the registry is locked, since workers wait for that lock.
    model = load_model(connection, version)
    sent = recent_feature_names(connection, version.model)
    unsent = model.unsent(sent) if sent else []
    if unsent and allow_missing:
        reason = f"{reason} [allowed missing: {', '.join(unsent)}]" if reason.strip() else reason
    with changing(connection) as change:
        event = change.add_event("deploy", *version, reason, role=role, percent=percent, at=at)
    if refused := [name for name in unsent if name not in allow_missing]:
        flags = " ".join(f"--allow-missing {name}" for name in refused)
        raise ScorestreamError(
            f"{version} reads {', '.join(refused)}, which no recent application has sent, so "
            f"everyone would be scored as missing. Have producers send it, or accept that: {flags}"
        )
    return event


def withdraw(connection: Connection, model: str, role: str, reason: str) -> Deployment:
    """End a role now. Without its champion a model's applications become dead letters."""
    with changing(connection) as change:
        live, _ = _live_and_scheduled(connection, model, change.seal.time)
        if role not in live:
            raise ScorestreamError(f"{model} has no {role}: see `scorestream status`")
        if role == "champion":
            change.add_event("cancel", model, None, reason)
        change.add_event("withdraw", model, None, reason, role=role)
    return live[role]


def cancel(connection: Connection, model: str, reason: str) -> list[Deployment]:
    """Call off every scheduled deployment of a model."""
    with changing(connection) as change:
        _, scheduled = _live_and_scheduled(connection, model, change.seal.time)
        if not scheduled:
            raise ScorestreamError(f"nothing is scheduled for {model}: see `scorestream status`")
        change.add_event("cancel", model, None, reason)
    return scheduled


def rollback(connection: Connection, model: str, reason: str) -> Rollback:
    """Undo the latest change to who decides, end any challenger, and cancel what is scheduled.

    Rolling back again goes further back, never forward to the version that was just left.
    """
    with changing(connection) as change:
        live, scheduled = _live_and_scheduled(connection, model, change.seal.time)
        if "champion" not in live:
            raise ScorestreamError(f"{model} is not deployed: use `scorestream model deploy`")
        champion, challenger = live["champion"], live.get("challenger")
        target = champion.version
        if challenger is None or challenger.effective_at < champion.effective_at:
            target = _champion_before(connection, champion) or target
        ended = [d for d in (champion, challenger) if d and d.version != target]
        if not ended and not scheduled:
            raise ScorestreamError(
                f"no version of {model} was live before {model}@{target}: deploy another, or "
                f"stop deciding with `scorestream model withdraw {model} --as champion`"
            )
        change.add_event("rollback", model, target, reason, role="champion")
    return Rollback(VersionId(model, target), ended, scheduled)


def _live_and_scheduled(
    connection: Connection, model: str, at: datetime
) -> tuple[dict[str, Deployment], list[Deployment]]:
    version_states(connection, model)
    unended = deployments(connection, model, unended_at=at)
    live = {deployment.role: deployment for deployment in unended if deployment.effective_at <= at}
    return live, [deployment for deployment in unended if deployment.effective_at > at]


def _champion_before(connection: Connection, current: Deployment) -> int | None:
    stack: list[int] = []
    for deployment in deployments(connection, current.model):
        if deployment.role != "champion" or deployment.effective_at > current.effective_at:
            continue
        if deployment.action == "rollback" and stack[-1:] != [deployment.version]:
            del stack[-1:]
        if stack[-1:] != [deployment.version]:
            stack.append(deployment.version)
    return stack[-2] if len(stack) > 1 else None
