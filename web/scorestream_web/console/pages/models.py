"""Versions: the inventory, a checker's review, and an operator's roll-outs."""

from collections.abc import Sequence

from scorestream.errors import ScorestreamError
from scorestream.reports import Section, Table, Text
from scorestream_registry import Role
from scorestream_registry.models.documents import events_table
from scorestream_registry.models.rollout import ROLES, Rollout
from scorestream_registry.models.status import VersionStatus
from scorestream_web.console.elements import (
    ConsolePage,
    Form,
    FormField,
    Link,
    Links,
    Panel,
    Redirect,
    url,
)
from scorestream_web.console.pages.lists import model_field, numbered_page
from scorestream_web.console.visit import COMPLIANCE, EVERYONE, ConsoleRoute, Visit

_CHECKER = {Role.CHECKER}
_OPERATOR = {Role.OPERATOR}
_REASON = FormField(
    "reason", "Reason", "lines", hint="Kept on the permanent record.", required=True
)
_ROLLOUT_VALUES = ("act", "model", "version", "role", "percent", "at", "allow_missing", "reason")


def version_link(version: VersionStatus) -> Link:
    return Link(version.name, url("/version", version=version.name))


def versions_table(versions: Sequence[VersionStatus]) -> Table:
    rows = [
        [version_link(v), v.state, v.roles, v.registered_by, v.approver, v.owner, v.next_review]
        for v in versions
    ]
    columns = ["Version", "State", "Live as", "Made by", "Approved by", "Owner", "Next review"]
    return Table(columns, rows)


def inventory(visit: Visit) -> ConsolePage:
    versions = visit.session.registry.versions()
    states = sorted({each.state for each in versions})
    fields = [
        model_field(visit),
        FormField("state", "State", choices={"": "Any", **{state: state for state in states}}),
    ]
    chosen = [
        each
        for each in sorted(versions, key=lambda each: (each.model, -each.version))
        if visit.text("model") in ("", each.model) and visit.text("state") in ("", each.state)
    ]
    shown, links = numbered_page(visit, "/models", chosen)
    nothing = "No version matches." if versions else "A maker adds the first with `model register`."
    listing = versions_table(shown) if shown else Text(nothing)
    filters = Form("/models", "Filter", fields, method="get")
    return ConsolePage(
        "Models", "Every version, newest first.", [Panel("", [filters, listing, links])]
    )


def version(visit: Visit) -> ConsolePage:
    registry = visit.session.registry
    status = registry.version(visit.text("version"))
    links = [Link("Differences from the live version", url("/differences", version=status.name))]
    links.append(Link(f"History of {status.model}", url("/history", model=status.model)))
    if visit.holds(COMPLIANCE):
        links.append(Link("Monitoring pack", url("/evidence", model=status.name)))
    acts = [*_review_panel(visit, status), *_rollout_panels(visit, status)]
    if status.problem:
        return ConsolePage(status.name, sections=[Panel("", [Text(status.problem, "bad")]), *acts])
    paper = registry.review_paper(status.id)
    summary, *details = paper.sections
    return ConsolePage(
        paper.title, paper.subtitle, [summary, Panel("", [Links(links)]), *acts, *details]
    )


def differences(visit: Visit) -> ConsolePage:
    status = visit.session.registry.version(visit.text("version"))
    changes = visit.session.registry.diff(status.id)
    back = Panel("", [Links([Link("Review paper", version_link(status).href)])])
    return ConsolePage(changes.title, changes.subtitle, [back, *changes.sections])


def history(visit: Visit) -> ConsolePage:
    events = visit.session.registry.history(visit.text("model"))
    shown, links = numbered_page(visit, "/history", events[::-1])
    return ConsolePage(
        f"History of {visit.text('model')}",
        "Newest first.",
        [Panel("", [events_table(shown), links])],
    )


def review(visit: Visit) -> Redirect:
    registry = visit.session.registry
    acts = {"approved": registry.approve, "rejected": registry.reject}
    if visit.text("verdict") not in acts:
        raise ScorestreamError("choose whether to approve or reject it")
    reviewed = acts[visit.text("verdict")](visit.text("version"), visit.text("reason"))
    message = f"{reviewed.version} is {visit.text('verdict')}."
    return Redirect(url("/version", version=reviewed.version), message)


def preview_rollout(visit: Visit) -> ConsolePage:
    change = _roll_out(visit, dry_run=True)
    document = visit.session.registry.preview(change)
    hidden = {name: visit.text(name) for name in _ROLLOUT_VALUES} | {"based_on": change.based_on}
    confirm = Form("/rollout/confirm", "Make this change", hidden=hidden)
    leave = Links(
        [Link("Leave things as they are", url("/version", version=visit.text("version")))]
    )
    reason = Section("", [Text(f"Reason: {visit.text('reason')}")])
    last = Panel("", [confirm, leave] if change.changed else [leave])
    return ConsolePage(
        document.title, "Nothing has changed yet.", [reason, *document.sections, last]
    )


def confirm_rollout(visit: Visit) -> Redirect:
    change = _roll_out(visit, dry_run=False)
    champion = change.after.holder("champion")
    message = f"Done. {champion.id} is the champion." if champion else "Done."
    return Redirect(url("/history", model=change.model), message)


def _roll_out(visit: Visit, *, dry_run: bool) -> Rollout:
    registry = visit.session.registry
    model = visit.text("model")
    reason = visit.text("reason")
    based_on = visit.whole_number("based_on")
    match visit.text("act"):
        case "deploy":
            return registry.deploy(
                visit.text("version"),
                reason,
                role=visit.text("role"),
                percent=visit.number("percent"),
                at=visit.time("at"),
                allow_missing=visit.lines("allow_missing"),
                dry_run=dry_run,
                based_on=based_on,
            )
        case "rollback":
            return registry.rollback(model, reason, dry_run=dry_run, based_on=based_on)
        case "cancel":
            return registry.cancel(model, reason, dry_run=dry_run, based_on=based_on)
        case role if role in ROLES:
            return registry.withdraw(model, role, reason, dry_run=dry_run, based_on=based_on)
    raise ScorestreamError("choose what to do")


def _review_panel(visit: Visit, status: VersionStatus) -> list[Panel]:
    if status.state != "registered" or not visit.holds(_CHECKER):
        return []
    choices = {"": "Choose", "approved": "Approve", "rejected": "Reject for good"}
    fields = [FormField("verdict", "Verdict", choices=choices, required=True), _REASON]
    form = Form("/review", "Record the verdict", fields, {"version": status.name})
    return [Panel("Your review", [form])]


def _rollout_panels(visit: Visit, status: VersionStatus) -> list[Panel]:
    if status.state != "approved" or not visit.holds(_OPERATOR):
        return []
    about = {"model": status.model, "version": status.name}
    live_roles = [each.role for each in status.live]
    endings = {"rollback": "Roll back to the version before"} if "champion" in live_roles else {}
    endings |= {role: f"Withdraw the {role}" for role in live_roles}
    endings |= {"cancel": "Cancel the model's scheduled deployments"} if status.scheduled else {}
    panels = []
    if endings:
        fields = [FormField("act", "Change", choices=endings), _REASON]
        panels.append(Panel("Take out of service", [Form("/withdrawal", "Preview", fields, about)]))
    if "champion" not in live_roles:
        fields = [
            FormField("role", "As", choices={role: role.capitalize() for role in ROLES}),
            FormField("percent", "Percent", "number", hint="A challenger's share of applications."),
            FormField("at", "From (UTC)", "datetime-local", hint="Leave it empty for now."),
            _REASON,
            FormField(
                "allow_missing",
                "Inputs that may be missing",
                "lines",
                hint="One a line, if producers do not send them yet.",
            ),
        ]
        deploy = Form("/rollout", "Preview", fields, about | {"act": "deploy"})
        panels.append(Panel("Deploy", [deploy]))
    return panels


ROUTES = [
    ConsoleRoute("/models", inventory, EVERYONE, menu="Models"),
    ConsoleRoute("/version", version, EVERYONE),
    ConsoleRoute("/differences", differences, EVERYONE),
    ConsoleRoute("/history", history, EVERYONE),
    ConsoleRoute("/review", review, _CHECKER, back=version),
    ConsoleRoute("/rollout", preview_rollout, _OPERATOR, back=version),
    ConsoleRoute("/withdrawal", preview_rollout, _OPERATOR, back=version),
    ConsoleRoute("/rollout/confirm", confirm_rollout, _OPERATOR, back=version),
]
