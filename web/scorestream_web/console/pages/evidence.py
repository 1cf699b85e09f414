"""Samples, the monitoring pack, verification and legal holds."""

from pathlib import Path
from tempfile import TemporaryDirectory

from scorestream.errors import ScorestreamError
from scorestream.reports import Document, Table, Text
from scorestream.reports.monitoring_layout import pack_document
from scorestream_registry.audit_log import Criteria, Sample, Subject
from scorestream_registry.compliance.overrides import OUTCOMES
from scorestream_registry.database.connection import reading
from scorestream_registry.monitoring.pack import monitoring_pack
from scorestream_registry.monitoring.periods import Period, reported_version
from scorestream_registry.verification.document import verification_document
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
from scorestream_web.console.jobs import Download, Progress
from scorestream_web.console.pages.lists import model_field, numbered_page
from scorestream_web.console.visit import COMPLIANCE, ConsoleRoute, Outcome, Visit

PERIOD = [FormField("from", "From (UTC)", "date"), FormField("to", "Before (UTC)", "date")]

# A download waits in memory. The command line exports any number.
_LARGEST_SAMPLE = 5_000
_SAMPLE_FORMATS = {"xlsx": "Workbook", "csv": "CSV", "zip": "Zip, with letters and proof"}


def outcome_field(value: str = "") -> FormField:
    choices = {"": "Any", **{name: name.capitalize() for name in ("refer", *OUTCOMES)}}
    return FormField("outcome", "Outcome", value=value, choices=choices)


def evidence(visit: Visit) -> ConsolePage:
    versions = [each for each in visit.session.registry.versions() if each.approved_by]
    names = [*sorted({each.model for each in versions}), *(each.name for each in versions)]
    model = FormField(
        "model", "Model or version", value=visit.text("model"), choices={n: n for n in names}
    )
    pack = Form("/pack", "Make the pack", [model, *PERIOD])
    sample_fields = [
        model_field(visit),
        outcome_field("decline"),
        *PERIOD,
        FormField("size", "How many", "number", "50", required=True),
        FormField("seed", "Seed", "number", "0", "The same seed draws the same sample."),
        FormField("format", "Format", choices=_SAMPLE_FORMATS),
    ]
    verifying = Text("Every record is hashed again, and checked against its seal and its chain.")
    return ConsolePage(
        "Evidence",
        "For a committee, an auditor or an examiner.",
        [
            Panel("Monitoring pack", [pack if names else Text("No version is approved yet.")]),
            Panel(
                "A sample of final decisions", [Form("/sample", "Draw the sample", sample_fields)]
            ),
            Panel("Verification", [verifying, Form("/verify", "Verify the log")]),
        ],
    )


def make_pack(visit: Visit) -> Redirect:
    period = Period(visit.time("from"), visit.time("to"))

    def work(_progress: Progress) -> Document:
        with reading(visit.session.engine) as connection:
            version = reported_version(connection, visit.text("model"), period)
            found = monitoring_pack(connection, version, period)
        if found is None:
            raise ScorestreamError(f"{version} decided nothing in that period")
        return pack_document(*found)

    return visit.in_background("Monitoring pack", work)


def draw_sample(visit: Visit) -> Redirect:
    criteria = Criteria(
        visit.time("from"),
        visit.time("to"),
        visit.optional("model"),
        outcome=visit.optional("outcome"),
        final=True,
    )
    sample = Sample(visit.whole_number("size") or 0, visit.whole_number("seed") or 0)
    format = visit.text("format")
    if not 0 < sample.size <= _LARGEST_SAMPLE or format not in _SAMPLE_FORMATS:
        raise ScorestreamError(
            f"a sample here has 1 to {_LARGEST_SAMPLE:,}: `audit export` takes more"
        )

    def work(progress: Progress) -> Download:
        audit_log = visit.session.audit_log
        settings = visit.session.settings
        with TemporaryDirectory() as folder:
            path = Path(folder, f"sample.{format}")
            if format == "zip":
                population = audit_log.export_with_letters(
                    criteria,
                    path,
                    sample,
                    checkpoint=settings.checkpoint_path,
                    public_key=Path(settings.public_key),
                    progress=progress,
                ).population
            else:
                population = audit_log.export(criteria, path, sample, progress=progress).population
            name = (
                f"sample-{min(sample.size, population)}-of-{population}-seed-{sample.seed}.{format}"
            )
            return Download(name, path.read_bytes())

    return visit.in_background("Sample", work)


def verify(visit: Visit) -> Redirect:
    settings = visit.session.settings

    def work(progress: Progress) -> Document:
        public_key = Path(settings.public_key)
        result = visit.session.audit_log.verify(settings.checkpoint_path, public_key, progress)
        return verification_document(result)

    return visit.in_background("Verification", work)


def job(visit: Visit) -> Outcome:
    found = visit.session.jobs.find(visit.text("id"))
    if found is None:
        raise ScorestreamError("that job ended with an earlier session: start it again")
    match found.result:
        case None:
            so_far = f"{found.records:,} records so far." if found.records else "Working."
            return ConsolePage(
                found.title, f"{so_far} This page reloads by itself.", unfinished=True
            )
        case str(error):
            raise ScorestreamError(error)
        case Download() as file if visit.text("download"):
            return file
        case Download() as file:
            link = Link(f"Download {file.name}", url("/job", id=visit.text("id"), download="yes"))
            return ConsolePage(found.title, "It is ready.", [Panel("", [Links([link])])])
        case document:
            return ConsolePage(document.title, document.subtitle, document.sections)


def holds(visit: Visit) -> ConsolePage:
    found = visit.session.audit_log.holds()[::-1]
    if not visit.text("released"):
        found = [hold for hold in found if hold.released_at is None]
    shown, links = numbered_page(visit, "/holds", found)
    rows = [
        [
            _subject_link(Subject(h.application_id, h.applicant_id)),
            h.placed_at,
            h.placed_by,
            h.reason,
            h.released_at,
        ]
        for h in shown
    ]
    table = Table(["On", "Placed", "By", "Reason", "Released"], rows)
    nothing = Text("There is none. Place one from the page of an application or an applicant.")
    choice = FormField("released", "Show", choices={"": "Standing", "yes": "Released too"})
    filters = Form("/holds", "Filter", [choice], method="get")
    return ConsolePage(
        "Legal holds",
        "Nothing under a hold is erased or purged.",
        [Panel("", [filters, table if rows else nothing, links])],
    )


def hold_panel(action: str, id: str) -> Panel:
    reason = FormField("hold_reason", "Matter", hint="Such as a complaint's number.", required=True)
    return Panel("Legal hold", [Form(action, "Place a hold", [reason], {"id": id})])


def place_hold(visit: Visit, subject: Subject) -> Redirect:
    visit.session.audit_log.hold(subject, visit.text("hold_reason"))
    return Redirect("/holds", "The hold is in place.")


def _subject_link(subject: Subject) -> Link | str:
    if subject.application_id:
        return Link(subject.application_id, url("/application", id=subject.application_id))
    if subject.applicant_id:
        return Link(f"Applicant {subject.applicant_id}", url("/applicant", id=subject.applicant_id))
    return "Everything"


ROUTES = [
    ConsoleRoute("/evidence", evidence, COMPLIANCE, menu="Evidence"),
    ConsoleRoute("/pack", make_pack, COMPLIANCE, back=evidence),
    ConsoleRoute("/sample", draw_sample, COMPLIANCE, back=evidence),
    ConsoleRoute("/verify", verify, COMPLIANCE, back=evidence),
    ConsoleRoute("/job", job, COMPLIANCE),
    ConsoleRoute("/holds", holds, COMPLIANCE, menu="Holds"),
]
