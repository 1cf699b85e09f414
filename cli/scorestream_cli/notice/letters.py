"""`scorestream notice issue`, `show` and `templates`."""

import re
import shutil
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import database, database_option, transaction
from scorestream_cli.common.output import cell, print_json, progress, say
from scorestream_cli.common.records import model_option, nothing_found

if TYPE_CHECKING:
    from scorestream_registry.compliance.history.records import Notice
    from scorestream_registry.compliance.notices.issuing import Issued, Issuer
    from scorestream_registry.compliance.notices.letters import LetterTemplates

format_option = click.option(
    "--format",
    type=click.Choice(["text", "html"], case_sensitive=False),
    help="By default html for a file that ends in .html, and otherwise text.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the notice's facts, text and page as JSON."
)
output_option = click.option(
    "--output", "-o", type=click.Path(path_type=Path), help="A file, instead of standard output."
)


@click.command()
@click.argument("application_id", required=False)
@click.option(
    "--all",
    "--due",
    "everything",
    is_flag=True,
    help="Every notice that is owed and not yet sent. --output is then a folder.",
)
@output_option
@format_option
@model_option
@json_option
@database_option
def issue(
    application_id: str | None,
    everything: bool,
    output: Path | None,
    format: str | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Write, store and print the notice for a decline. Asked again, it gives the same bytes.

    \b
    Example:
      scorestream notice issue A00017 --output A00017.html
      scorestream notice issue --all --output outbox
    """
    from scorestream_registry.compliance.notices.issuing import Issuer

    if everything == (application_id is not None):
        raise click.UsageError("give either an APPLICATION_ID or --all")
    if everything and as_json:
        raise click.UsageError("--json is for one notice: --all prints an id on each line")
    issuer = Issuer(cache(_stationery))
    if application_id is None:
        _issue_all(issuer, output, format, model)
        return
    with transaction(write=True) as connection:
        issued = issuer.issue(connection, application_id, model)
    if issued is None:
        nothing_found()
    _hand_over(issued.notice, output, format, as_json)
    stored = f"Already issued on {issued.notice.recorded_at.date()}: this is the stored notice."
    say(f"Issued. It is due by {issued.notice.due_on}." if issued.is_new else stored)
    for warning in _warnings(issued):
        say(f"Warning: {warning}.")
    say(f"Once it has gone out: scorestream notice sent {application_id}")


@click.command()
@click.argument("application_id")
@click.option("--number", type=click.IntRange(1), help="Which of several, from 1. Else the last.")
@output_option
@format_option
@model_option
@json_option
@database_option
def show(
    application_id: str,
    number: int | None,
    output: Path | None,
    format: str | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Print a notice as it was issued, whatever has changed since.

    \b
    Example:
      scorestream notice show A00017 --output A00017.html
    """
    from scorestream_registry.compliance.notices.issuing import stored_notices

    with transaction() as connection:
        notices = stored_notices(connection, application_id, model)
    number = number or len(notices)
    if not 0 < number <= len(notices):
        nothing_found(f"There is no such notice: {len(notices)} are stored under that id.")
    _hand_over(notices[number - 1], output, format, as_json)
    say(f"Notice {number} of {len(notices)}, issued on {notices[number - 1].recorded_at.date()}.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def templates(folder: Path) -> None:
    """Copy the built-in templates and English wording into a new folder.

    \b
    Example:
      scorestream notice templates letters
    """
    from scorestream_registry.compliance.notices.letters import BUILT_IN

    if folder.exists():
        raise ScorestreamError(f"{folder} exists already: name a new folder")
    folder.mkdir(parents=True)
    for path in BUILT_IN.iterdir():
        shutil.copyfile(path, folder / path.name)
    say(f'Edit the files, and set templates = "{folder}" under [notices] in scorestream.toml.')


def _stationery() -> "LetterTemplates":
    from scorestream_cli.common.settings import section
    from scorestream_registry.compliance.notices.letters import LetterTemplates
    from scorestream_registry.compliance.notices.settings import Lender, NoticeSettings

    return LetterTemplates(section("lender", Lender), section("notices", NoticeSettings))


def _issue_all(
    issuer: "Issuer", folder: Path | None, format: str | None, model: str | None
) -> None:
    from scorestream_registry.compliance.notices.deadlines import maybe_waiting
    from scorestream_registry.database.connection import reading, writing

    if folder:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    counts, warnings = Counter[str](), Counter[str]()
    with database() as engine, reading(engine) as snapshot, progress("Issuing") as advance:
        for ids in maybe_waiting(snapshot):
            with writing(engine) as connection:
                issued, refused = issuer.issue_unsent(connection, ids, model)
            for each in issued:
                if folder:
                    _write_into(folder, each.notice, format)
                click.echo(cell(each.notice.application_id))
                warnings.update(_warnings(each))
            for application_id, problem in refused:
                say(f"{application_id} has no notice: {problem}")
            counts.update("new" if each.is_new else "earlier" for each in issued)
            counts["refused"] += len(refused)
            advance(len(ids))
    say("Issued {new}; {earlier} issued earlier and unsent; {refused} refused.".format_map(counts))
    for warning, count in warnings.items():
        say(f"Warning, for {count} of them: {warning}.")
    if counts["refused"]:
        sys.exit(1)


def _warnings(issued: "Issued") -> list[str]:
    notice, asked = issued.notice, (issued.asked_language or "").strip().lower()
    warnings = []
    if notice.recorded_at.date() > notice.due_on:
        warnings.append("the notice is late: it was issued after its 30 days")
    if asked and not asked.startswith(notice.language):
        warnings.append("the standard text is in English, for want of the applicant's language")
    return warnings


def _hand_over(notice: "Notice", path: Path | None, format: str | None, as_json: bool) -> None:
    import msgspec

    if path or not as_json:
        _write(notice, path, format)
    if as_json:
        names = "application_id", "applicant_id", "model", "due_on", "language", "text", "html"
        facts = {"issued_at": notice.recorded_at, "reasons": msgspec.json.decode(notice.reasons)}
        print_json({name: getattr(notice, name) for name in names} | facts)


def _write_into(folder: Path, notice: "Notice", format: str | None) -> None:
    # An id is the sender's text. The key keeps apart the ids that this makes alike.
    name = re.sub(r"^-|[^A-Za-z0-9_-]", "_", str(notice.application_id))[:100]
    for kind, suffix in ("text", "txt"), ("html", "html"):
        if format in (None, kind):
            _write(notice, folder / f"{name}.{notice.key.hex[:8]}.{suffix}", kind)


def _write(notice: "Notice", path: Path | None, format: str | None) -> None:
    from scorestream.tables import private_output

    as_html = format == "html" if format else path and path.suffix.lower() in (".html", ".htm")
    with private_output(path) as stream:
        stream.write((notice.html if as_html else notice.text).encode())
