"""`scorestream audit explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scorestream_cli.common.documents import print_document, write_document
from scorestream_cli.common.options import database_option, transaction
from scorestream_cli.common.output import json_option, print_json, say
from scorestream_cli.common.records import nothing_found, subject_arguments, subject_of

if TYPE_CHECKING:
    from sqlalchemy import Connection


@click.command()
@subject_arguments
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write a page with a points chart (.html), or everything that is held (.json).",
)
@json_option
@database_option
def explain(
    application_id: str | None, applicant_id: str | None, output: Path | None, as_json: bool
) -> None:
    """Show every decision, override and notice of an application, with the points behind it.

    \b
    Example:
      scorestream audit explain A00017
      scorestream audit explain --applicant P-204 --output P-204.json
    """
    from scorestream_registry.compliance.history import explanation
    from scorestream_registry.compliance.history.document import explanation_document

    subject = subject_of(application_id, applicant_id)
    if output and output.suffix.lower() not in (".html", ".htm", ".json"):
        raise click.BadParameter("name a file that ends in .html or .json", param_hint="--output")
    with transaction() as connection:
        found = explanation.explain(connection, subject)
    if not found:
        nothing_found()
    title = f"Application {application_id}" if application_id else f"Applicant {applicant_id}"
    document = explanation_document(title, found)
    data = found[0] if application_id else {"applicant_id": applicant_id, "applications": found}
    if output and output.suffix.lower() == ".json":
        _write_json(data, output)
    elif output:
        write_document(document, output)
    if output:
        say(f"Wrote {output}")
    if as_json:
        print_json(data)
    elif not output:
        print_document(document)
    if not all(decision["reproduced"] for each in found for decision in each.decisions):
        say("A decision differs from what its version gives: run `scorestream audit verify`.")
        sys.exit(1)


def print_explanation(connection: "Connection", application_id: str) -> None:
    """Print what `audit explain` prints."""
    from scorestream_registry.compliance.history import explanation
    from scorestream_registry.compliance.history.document import explanation_document

    found = explanation.explain(connection, subject_of(application_id, None))
    print_document(explanation_document(f"Application {application_id}", found))


def _write_json(data: object, path: Path) -> None:
    import msgspec

    from scorestream.tables import private_output

    with private_output(path) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(data)) + b"\n")
