"""The arguments and output that the `audit` and `notice` commands share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from scorestream_cli.common.options import F
from scorestream_cli.common.output import print_json, print_table, say

if TYPE_CHECKING:
    from msgspec import Struct

    from scorestream_registry.compliance.history.loading import Subject

_YES_NO = {True: "yes", False: "no"}

model_option = click.option("--model", help="Which model's decision, if several decided it.")
table_output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a .csv, .xlsx or .jsonl file that only you can read.",
)


def subject_arguments(command: F) -> F:
    help = "All of this person's applications, instead of one."
    command = click.option("--applicant", "applicant_id", metavar="ID", help=help)(command)
    return click.argument("application_id", required=False)(command)


def subject_of(application_id: str | None, applicant_id: str | None) -> "Subject":
    from scorestream_registry.compliance.history.loading import Subject

    if (application_id is None) == (applicant_id is None):
        raise click.UsageError("give either an APPLICATION_ID or --applicant ID")
    return Subject(application_id, applicant_id)


def nothing_found(
    what: str = "No record has that id: it was never received, or it was erased.",
) -> NoReturn:
    say(what)
    sys.exit(1)


def show_records(
    kind: "type[Struct]", records: "Sequence[Struct]", *, as_json: bool, output: Path | None = None
) -> None:
    """Write a file, print JSON, or both. Asked for neither, print a table."""
    from msgspec.structs import astuple

    from scorestream.tables import write_table

    if output:
        with write_table(output, kind.__struct_fields__) as writer:
            writer.write_rows(map(astuple, records))
        say(f"Wrote {output}")
    if as_json:
        print_json(records)
    elif records and not output:
        names = [name.replace("_", " ").capitalize() for name in kind.__struct_fields__]
        rows = ([_YES_NO[v] if isinstance(v, bool) else v for v in astuple(r)] for r in records)
        print_table(names, rows)
