"""The overview: what is live, how it is deciding, and what waits for this person."""

from collections.abc import Iterator

from scorestream.reports import Column, Figure, Headline, Table, Text, formatted
from scorestream.reports.statistics.discrimination import ratio
from scorestream_registry import Role
from scorestream_web.console.elements import ConsolePage, Link, Panel, url
from scorestream_web.console.pages.models import version_link
from scorestream_web.console.visit import (
    COMPLIANCE,
    DECIDERS,
    EVERYONE,
    PAGE_ROWS,
    ConsoleRoute,
    Visit,
)

_MOST_VERSIONS = 5


def overview(visit: Visit) -> ConsolePage:
    registry = visit.session.registry
    status = registry.status()
    traffic = registry.traffic()
    alerts = registry.open_alerts()
    volume = sum(each.volume for each in traffic.values())
    approved = sum(each.outcomes.get("approve", 0) for each in traffic.values())
    headline = Headline(
        [
            Figure("Decisions", f"{volume:,}", note="in the last day"),
            Figure(
                "Approved", formatted(ratio(approved, volume), ".1%") or "n/a", note="by models"
            ),
            Figure("Open alerts", str(len(alerts)), "bad" if alerts else "plain"),
            Figure(
                "Workers and servers",
                str(len(status.running)),
                "plain" if status.running else "warning",
                "running now",
            ),
        ]
    )
    live = []
    for version in status.versions:
        own = traffic.get(version.id)
        figures = (
            [own.volume, ratio(own.outcomes.get("approve", 0), own.volume)] if own else [0, None]
        )
        live.append([version_link(version), version.roles, *figures])
    columns: list[Column | str] = ["Version", "Live as", Column("Decisions", ",")]
    columns.append(Column("Approved", ".1%"))
    raised = [[alert.at, alert.model, alert.message] for alert in alerts[-PAGE_ROWS:]]
    tasks = list(_tasks(visit))
    return ConsolePage(
        "Overview",
        f"Your roles: {', '.join(sorted(visit.roles))}.",
        [
            Panel("", [headline]),
            Panel(
                "Waiting for you", [Table(["What", "Detail"], tasks) if tasks else Text("Nothing.")]
            ),
            Panel("Live", [Table(columns, live) if live else Text("No version is deployed yet.")]),
            Panel(
                "Open alerts",
                [
                    Table(["Since", "Model", "Alert"], raised)
                    if raised
                    else Text("The monitor has none open.")
                ],
            ),
        ],
    )


def _tasks(visit: Visit) -> Iterator[tuple[Link, str]]:
    session = visit.session
    if visit.holds(DECIDERS) and (oldest := session.audit_log.referrals(limit=1).items):
        yield Link("Referrals", "/referrals"), f"The oldest is due by {oldest[0].due_on}."
    if visit.holds(COMPLIANCE) and (urgent := session.notices.most_urgent(patience_seconds=0)):
        link = (
            Link("Overdue notices", url("/notices", overdue="yes"))
            if urgent.overdue
            else Link("Notices", "/notices")
        )
        yield link, f"The first in the queue is due by {urgent.due_on}."
    if visit.holds({Role.CHECKER}):
        for version in session.registry.awaiting_approval()[:_MOST_VERSIONS]:
            yield version_link(version), f"Made by {version.registered_by}, and not yet reviewed."
    if visit.holds({Role.OPERATOR}):
        newest = {
            each.model: each for each in session.registry.versions() if each.state == "approved"
        }
        for version in newest.values():
            if not (version.live or version.scheduled):
                yield version_link(version), f"Approved by {version.approver}, and not live."


ROUTES = [ConsoleRoute("/", overview, EVERYONE, menu="Overview")]
