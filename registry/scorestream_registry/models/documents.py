"""The registry's records as parts of reports."""

from collections.abc import Sequence

from scorestream.reports.render.document import Document, Section, Table, Text, formatted
from scorestream_registry.models.deployments import Deployment
from scorestream_registry.models.events import Event
from scorestream_registry.models.rollout import Rollout, Schedule
from scorestream_registry.models.status import VersionStatus, actor_label, role_label


def status_facts(status: VersionStatus) -> list[tuple[str, object]]:
    """Where a version stands, and who made and approved it."""
    approved = status.approved_at and f"{formatted(status.approved_at)} by {status.approver}"
    return [
        ("State", status.state),
        ("Live as", status.roles or None),
        ("Registered", f"{formatted(status.registered_at)} by {status.registered_by}"),
        ("Approved", approved),
    ]


def events_table(events: Sequence[Event]) -> Table:
    """Who did what, when and why."""
    rows = [
        (
            event.recorded_at,
            event.action,
            event.version,
            role_label(event.role, event.percent),
            event.effective_at if event.effective_at > event.recorded_at else None,
            actor_label(event.actor, event.self_declared),
            event.reason,
        )
        for event in events
    ]
    return Table(["Time", "Action", "Version", "As", "Scheduled for", "By", "Reason"], rows)


def deployments_section(deployments: Sequence[Deployment]) -> Section:
    """A version's time in each role."""
    rows = [
        (
            role_label(each.role, each.percent),
            each.effective_at,
            each.ended_at,
            each.actor,
            each.reason,
        )
        for each in deployments
    ]
    table = Table(["As", "From", "Until", "By", "Reason"], rows)
    return Section("Deployments", [table if rows else Text("It has never been deployed.")])


def rollout_document(rollout: Rollout, differences: Sequence[Section] = ()) -> Document:
    """A model's deployments before and after an act."""
    title = f"What changes for {rollout.model}"
    if not rollout.changed:
        return Document(title, sections=[Section("", [Text("Nothing: that already holds.")])])
    sections = [_schedule("Before", rollout.before), _schedule("After", rollout.after)]
    return Document(title, sections=[*sections, *differences])


def _schedule(title: str, schedule: Schedule) -> Section:
    rows = [
        (str(each.id), role_label(each.role, each.percent), state, each.effective_at)
        for state, deployments in (("live", schedule.live), ("scheduled", schedule.scheduled))
        for each in deployments
    ]
    table = Table(["Version", "As", "State", "From"], rows)
    return Section(title, [table if rows else Text("No version decides.", "warning")])
