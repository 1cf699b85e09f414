"""`scorestream audit explain`."""

import sys
from pathlib import Path

import click
import msgspec

from scorestream.tables import private_output
from scorestream_cli.common.documents import print_document, write_document
from scorestream_cli.common.options import database_option
from scorestream_cli.common.output import json_option, print_json, progress, say
from scorestream_cli.common.records import (
    after_option,
    audit_log,
    nothing_found,
    subject_arguments,
    subject_of,
)
from scorestream_registry.audit_log import PAGE_SIZE, Explained, Page, Subject, explanation_document


@click.command()
@subject_arguments
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a page with a points chart (.html), or everything that is held (.json).",
)
@click.option(
    "--limit",
    type=click.IntRange(1, 10_000),
    default=PAGE_SIZE,
    show_default=True,
    help="How many of an applicant's applications to show. A .json file has them all.",
)
@after_option
@json_option
@database_option
def explain(
    application_id: str | None,
    applicant_id: str | None,
    output: Path | None,
    limit: int,
    after: str | None,
    as_json: bool,
) -> None:
    """Show every decision, override and notice of an application, with the points behind it.

    \b
    Example:
      scorestream audit explain A00017
      scorestream audit explain --applicant P-204 --output P-204.json
    """
    subject = subject_of(application_id, applicant_id)
    suffix = output.suffix.lower() if output else None
    if suffix not in (None, ".html", ".htm", ".json"):
        raise click.BadParameter("name a file that ends in .html or .json", param_hint="--output")
    is_reproduced = True
    with audit_log() as log:
        if output and applicant_id and suffix == ".json":
            with progress("Exporting") as advance:
                is_reproduced = log.export_applicant(applicant_id, output, advance)
            say(f"Wrote {output}")
            output = None
        if output or as_json or suffix is None:
            contents = as_json or suffix == ".json"
            page = log.explain(subject, after=after, limit=limit, contents=contents)
            _show(subject, page, output, as_json)
            is_reproduced &= all(each.is_reproduced for each in page.items)
    if not is_reproduced:
        say("A decision differs from what its version gives: run `scorestream audit verify`.")
        sys.exit(1)


def _show(subject: Subject, page: Page[Explained], output: Path | None, as_json: bool) -> None:
    if not page.items:
        nothing_found()
    data: object = page.items[0]
    title = f"Application {subject.application_id}"
    if subject.applicant_id:
        data = {"applicant_id": subject.applicant_id, "applications": page.items, "next": page.next}
        title = f"Applicant {subject.applicant_id}"
    if page.next:
        title += f": {len(page.items)} of their applications"
    if output and output.suffix.lower() == ".json":
        with private_output(output) as stream:
            stream.write(msgspec.json.format(msgspec.json.encode(data)) + b"\n")
    elif output:
        write_document(explanation_document(title, page.items), output)
    if output:
        say(f"Wrote {output}")
    if as_json:
        print_json(data)
    elif not output:
        print_document(explanation_document(title, page.items))
    if page.next:
        say(f"There are more: add --after {page.next}, or write them all with --output FILE.json.")
