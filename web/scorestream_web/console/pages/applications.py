"""Finding applications and people, and reading what is on record about them."""

from scorestream.reports import Section, Table, Text
from scorestream_registry import Role
from scorestream_registry.audit_log import Criteria, Subject, explanation_document
from scorestream_web.console.elements import ConsolePage, Form, FormField, Link, Links, Panel, url
from scorestream_web.console.pages import referrals
from scorestream_web.console.pages.evidence import PERIOD, hold_panel, outcome_field, place_hold
from scorestream_web.console.pages.lists import cursor_links, model_field, still_looking
from scorestream_web.console.visit import (
    COMPLIANCE,
    DECIDERS,
    PAGE_ROWS,
    PATIENCE_SECONDS,
    READERS_OF_APPLICATIONS,
    ConsoleRoute,
    Visit,
)

_PRIVACY = {Role.PRIVACY}
_APPLICATIONS_OF_A_PERSON = 10


def search_page(visit: Visit, *results: Table | Text | Links) -> ConsolePage:
    fields = [
        FormField("id", "Application or person"),
        model_field(visit),
        outcome_field(),
        *PERIOD,
    ]
    form = Form("/applications", "Search", fields, method="get")
    return ConsolePage(
        "Applications", "What stands now, oldest first.", [Panel("", [form, *results])]
    )


def search(visit: Visit) -> ConsolePage:
    if id := visit.text("id"):
        return search_page(visit, _matches(visit, id))
    criteria = Criteria(
        visit.time("from"),
        visit.time("to"),
        visit.optional("model"),
        outcome=visit.optional("outcome"),
        final=True,
    )
    found = visit.session.audit_log.search(
        criteria, after=visit.optional("after"), limit=PAGE_ROWS, patience_seconds=PATIENCE_SECONDS
    )
    if found.next and not found.items:
        return still_looking(visit, "Applications", "/applications", found.next)
    rows = [
        [
            referrals.application_link(each["application_id"]),
            _applicant_link(each["applicant_id"]),
            *(each[name] for name in ("model", "decided_at", "score", "outcome", "decided_by")),
        ]
        for each in found.items
    ]
    table = Table(["Application", "Applicant", "Model", "Decided", "Score", "Outcome", "By"], rows)
    listing = table if rows else Text("No decision matches. Try a longer period.")
    links = cursor_links(visit, "/applications", found.next)
    return search_page(visit, listing, links)


def application(visit: Visit) -> ConsolePage:
    id = visit.text("id")
    audit_log = visit.session.audit_log
    # Read first: if it changes before the history is read, the form is stale and is refused.
    statuses = audit_log.statuses(id)
    summary, *history = audit_log.explanation(id).sections
    people = dict.fromkeys(status.applicant_id for status in statuses if status.applicant_id)
    links = [Link(f"All applications of {each}", url("/applicant", id=each)) for each in people]
    if visit.holds(COMPLIANCE):
        links.append(Link("Letters", url("/letters", id=id)))
    sections: list[Section | Panel] = [summary, Panel("", [Links(links)]), *history]
    if visit.holds(DECIDERS):
        sections += referrals.decision_panels(id, statuses)
    if visit.holds(_PRIVACY):
        sections.append(hold_panel("/application/hold", id))
    return ConsolePage("Application", id, sections)


def applicant(visit: Visit) -> ConsolePage:
    id = visit.text("id")
    found = visit.session.audit_log.explain(
        Subject(applicant_id=id), after=visit.optional("after"), limit=_APPLICATIONS_OF_A_PERSON
    )
    if not found.items:
        return ConsolePage(
            "Applicant", id, [Panel("", [Text("No application names this person.")])]
        )
    links = [referrals.application_link(each.application_id) for each in found.items]
    sections: list[Section | Panel] = [
        Panel("", [Links(list(filter(None, links)))]),
        *explanation_document(id, found.items).sections,
        Panel("", [cursor_links(visit, "/applicant", found.next)]),
    ]
    if visit.holds(_PRIVACY):
        sections.append(hold_panel("/applicant/hold", id))
    return ConsolePage("Applicant", id, sections)


def _matches(visit: Visit, id: str) -> Links | Text:
    audit_log = visit.session.audit_log
    links = (
        [Link(f"Application {id}", url("/application", id=id))] if audit_log.statuses(id) else []
    )
    if audit_log.explain(Subject(applicant_id=id), limit=1).items:
        links.append(Link(f"Applicant {id}", url("/applicant", id=id)))
    nothing = "No record has exactly that id: it was never received, or it was erased."
    return Links(links) if links else Text(nothing)


def _applicant_link(id: str | None) -> Link | None:
    return Link(id, url("/applicant", id=id)) if id else None


ROUTES = [
    ConsoleRoute(
        "/applications",
        search,
        READERS_OF_APPLICATIONS,
        menu="Applications",
        search_form=search_page,
    ),
    ConsoleRoute("/application", application, READERS_OF_APPLICATIONS),
    ConsoleRoute("/applicant", applicant, READERS_OF_APPLICATIONS),
    ConsoleRoute("/override", referrals.override, DECIDERS, back=application),
    ConsoleRoute(
        "/application/hold",
        lambda visit: place_hold(visit, Subject(application_id=visit.text("id"))),
        _PRIVACY,
        back=application,
    ),
    ConsoleRoute(
        "/applicant/hold",
        lambda visit: place_hold(visit, Subject(applicant_id=visit.text("id"))),
        _PRIVACY,
        back=applicant,
    ),
]
