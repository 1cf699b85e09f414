"""What is due, and an application's letters: preview, issue, download and mark as sent."""

from typing import cast, get_args

from scorestream.errors import ScorestreamError
from scorestream.reports import Facts, Table, Text, Tone
from scorestream_registry import Role
from scorestream_registry.audit_log import NothingOnRecord
from scorestream_registry.notice_desk import Addressee, Letter, LetterFormat, file_name
from scorestream_web.console.elements import (
    ConsolePage,
    Form,
    FormField,
    Link,
    Links,
    Panel,
    Preformatted,
    Redirect,
    url,
)
from scorestream_web.console.jobs import Download
from scorestream_web.console.pages.lists import cursor_links, model_field, still_looking
from scorestream_web.console.visit import (
    COMPLIANCE,
    PAGE_ROWS,
    PATIENCE_SECONDS,
    ConsoleRoute,
    Visit,
)

_PRIVACY = {Role.PRIVACY}


def due(visit: Visit) -> ConsolePage:
    found = visit.session.notices.due(
        model=visit.optional("model"),
        overdue_only=bool(visit.text("overdue")),
        limit=PAGE_ROWS,
        after=visit.optional("after"),
        patience_seconds=PATIENCE_SECONDS,
    )
    if found.next and not found.items:
        return still_looking(visit, "Notices", "/notices", found.next)
    rows = []
    for each in found.items:
        path = "/letters" if each.waiting_for in ("notice", "sending") else "/application"
        link = each.application_id and Link(each.application_id, url(path, id=each.application_id))
        rows.append(
            [
                link,
                each.applicant_id,
                each.model,
                each.outcome,
                each.waiting_for,
                each.due_on,
                each.days_left,
            ]
        )
    columns = ["Application", "Applicant", "Model", "Outcome", "Waiting for", "Due by", "Days left"]
    tones: dict[int, Tone] = {row: "bad" for row, each in enumerate(found.items) if each.overdue}
    fields = [
        model_field(visit),
        FormField("overdue", "Show", choices={"": "All", "yes": "Overdue"}),
    ]
    blocks = [
        Form("/notices", "Filter", fields, method="get"),
        Table(columns, rows, tones=tones) if rows else Text("Nothing of that kind is due."),
        cursor_links(visit, "/notices", found.next),
    ]
    subtitle = "What the 30 days are running for, the most urgent first."
    return ConsolePage("Notices", subtitle, [Panel("", blocks)])


def letters(visit: Visit) -> ConsolePage:
    id = visit.text("id")
    panels = [Panel("", [Links([Link("The application's history", url("/application", id=id))])])]
    if not (statuses := visit.session.audit_log.statuses(id)):
        raise NothingOnRecord
    for status in (each.adverse_action for each in statuses):
        if status and not status.notice:
            panels.append(_preview(visit, status.model, status.applicant_id))
    panels += [_issued(visit, letter) for letter in reversed(visit.session.notices.letters(id))]
    if len(panels) == 1:
        panels.append(Panel("", [Text("No letter is owed on this application.")]))
    return ConsolePage("Letters", id, panels)


def issue(visit: Visit) -> Redirect:
    result = visit.session.notices.issue(
        visit.text("id"), model=visit.optional("model"), applicant_id=visit.optional("applicant")
    )
    if result.held_back:
        raise ScorestreamError(result.held_back[0].problem)
    return Redirect(url("/letters", id=visit.text("id")), "The letter is issued and on record.")


def download(visit: Visit) -> Download:
    """A POST, so that no name or address is ever in a URL."""
    notices = visit.session.notices
    found = [
        each for each in notices.letters(visit.text("id")) if each.letter_id == visit.text("letter")
    ]
    if not found or visit.text("format") not in get_args(LetterFormat):
        raise ScorestreamError("there is no such letter, in that format")
    format = cast(LetterFormat, visit.text("format"))
    addressee = None
    if visit.text("name") or visit.text("address"):
        addressee = Addressee(visit.text("name"), "\n".join(visit.lines("address")))
    [letter] = found
    if letter.state == "unsent" and visit.holds(_PRIVACY):
        # What may yet be mailed is put on record, so that a resend is the same.
        printed = notices.issue(
            letter.application_id,
            model=letter.model,
            applicant_id=letter.applicant_id,
            formats=[format],
            addresses=addressee,
        )
        if printed.held_back:
            raise ScorestreamError(printed.held_back[0].problem)
    file = notices.reprint(letter, format, addressee).files[format]
    return Download(file_name(letter, format), file.content)


def mark_sent(visit: Visit) -> Redirect:
    visit.session.notices.record_sent([visit.text("letter")], channel=visit.optional("channel"))
    return Redirect(url("/letters", id=visit.text("id")), "The letter is recorded as sent.")


def _preview(visit: Visit, model: str | None, applicant_id: str | None) -> Panel:
    id = visit.text("id")
    title = f"Not yet issued: {', '.join(filter(None, [model, applicant_id]))}"
    try:
        previews = visit.session.notices.preview(id, model=model, applicant_id=applicant_id)
    except ScorestreamError as error:
        return Panel(title, [Text(f"It is held back: {error}", "warning")])
    form = Form(
        "/letters/issue",
        "Issue this letter",
        hidden={"id": id, "model": model, "applicant": applicant_id},
    )
    draft = Text("This is a draft. The letter gets its own id and date when it is issued.")
    shown: list[Text | Preformatted] = [draft, *(Preformatted(letter.text) for letter in previews)]
    return Panel(title, [*shown, form] if visit.holds(_PRIVACY) else shown)


def _issued(visit: Visit, letter: Letter) -> Panel:
    about = {"id": letter.application_id, "letter": letter.letter_id}
    facts = [
        ("State", letter.state),
        ("Applicant", letter.applicant_id),
        ("Issued", letter.issued_at),
        ("Due by", letter.due_on),
        ("Sent", letter.sent_at),
    ]
    fields = [
        FormField("format", "Format", choices={"pdf": "PDF", "html": "HTML", "text": "Text"}),
        FormField("name", "Name", hint="Leave both empty for an unaddressed letter."),
        FormField("address", "Address", "lines"),
    ]
    forms = [Form("/letters/download", "Download", fields, about)]
    if letter.state == "unsent" and visit.holds(_PRIVACY):
        channel = FormField("channel", "Sent by", hint="Such as post or email.")
        forms.append(Form("/letters/sent", "Record as sent", [channel], about))
    return Panel(f"Letter {letter.letter_id}", [Facts(facts), Preformatted(letter.text), *forms])


ROUTES = [
    ConsoleRoute("/notices", due, COMPLIANCE, menu="Notices"),
    ConsoleRoute("/letters", letters, COMPLIANCE),
    ConsoleRoute("/letters/issue", issue, _PRIVACY, back=letters),
    ConsoleRoute("/letters/download", download, COMPLIANCE, back=letters),
    ConsoleRoute("/letters/sent", mark_sent, _PRIVACY, back=letters),
]
