"""The underwriters' queue, and their decisions."""

from collections.abc import Sequence

from scorestream.errors import ScorestreamError
from scorestream.reports import Table, Text
from scorestream_registry.audit_log import ApplicationStatus
from scorestream_registry.compliance.override_target import overridable
from scorestream_registry.compliance.overrides import OUTCOMES, parse_terms
from scorestream_web.console.elements import (
    ConsolePage,
    Form,
    FormField,
    Link,
    Panel,
    Redirect,
    url,
)
from scorestream_web.console.pages.lists import cursor_links, model_field
from scorestream_web.console.visit import (
    DECIDERS,
    PAGE_ROWS,
    ConsoleRoute,
    Visit,
)


def application_link(application_id: str | None) -> Link | None:
    return Link(application_id, url("/application", id=application_id)) if application_id else None


def queue(visit: Visit) -> ConsolePage:
    found = visit.session.audit_log.referrals(
        visit.optional("model"), after=visit.optional("after"), limit=PAGE_ROWS
    )
    rows = [
        [
            application_link(r.application_id),
            r.model,
            r.referred_at,
            r.due_on,
            r.score,
            "; ".join(r.reasons[:2]),
        ]
        for r in found.items
    ]
    table = Table(["Application", "Model", "Referred", "Due by", "Score", "First reasons"], rows)
    listing = table if rows else Text("No application waits for an underwriter.")
    filters = Form("/referrals", "Filter", [model_field(visit)], method="get")
    blocks = [filters, listing, cursor_links(visit, "/referrals", found.next)]
    return ConsolePage("Referrals", "Oldest first.", [Panel("", blocks)])


def decision_panels(application_id: str, statuses: Sequence[ApplicationStatus]) -> list[Panel]:
    """Return a form for each decision that stands. Each says which record its reader saw."""
    statuses = overridable(statuses)
    by_record = {status.record: status for status in statuses}
    fields = [
        FormField(
            "outcome",
            "Outcome",
            choices={"": "Choose", **{o: o.capitalize() for o in OUTCOMES}},
            required=True,
        ),
        FormField("reason", "Your reason", "lines", hint="Stays inside the lender.", required=True),
        FormField(
            "notice_reasons",
            "What the applicant reads",
            "lines",
            hint="One a line: the reasons for a decline or counteroffer, or the items needed.",
        ),
        FormField("terms", "Terms", "lines", hint="For a counteroffer, one a line: limit=5000"),
    ]
    panels = []
    for record, status in by_record.items():
        people = [each.applicant_id for each in statuses if each.record == record]
        # One form decides for all who share a record.
        applicant_id = status.applicant_id if len(people) == 1 else None
        about = {"id": application_id, "model": status.model, "applicant": applicant_id}
        which = ", ".join(filter(None, [status.model, *people]))
        title = f"Your decision: {which}" if len(statuses) > 1 else "Your decision"
        form = Form("/override", "Record the decision", fields, about, seen=record)
        panels.append(Panel(title, [form]))
    return panels


def override(visit: Visit) -> Redirect:
    if not visit.text("seen"):
        raise ScorestreamError("open the application again before you decide")
    result = visit.session.audit_log.override(
        visit.text("id"),
        visit.text("outcome"),
        visit.text("reason"),
        notice_reasons=visit.lines("notice_reasons"),
        terms=parse_terms(visit.lines("terms")),
        model=visit.optional("model"),
        applicant_id=visit.optional("applicant"),
        seen=visit.text("seen"),
    )
    message = f"{visit.text('id')} is recorded as: {visit.text('outcome')}."
    was_referred = result.before.outcome == "refer"
    return Redirect(
        "/referrals" if was_referred else url("/application", id=visit.text("id")), message
    )


ROUTES = [ConsoleRoute("/referrals", queue, DECIDERS, menu="Referrals")]
