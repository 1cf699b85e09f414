"""The arguments and output that the commands on the audit log and on notices share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import click
from msgspec import Struct
from msgspec.structs import astuple

from scorestream.tables import write_table
from scorestream_cli.common.options import F, database
from scorestream_cli.common.output import print_json, print_table, say
from scorestream_cli.common.settings import section
from scorestream_registry.audit_log import AuditLog, NothingOnRecord, Retention, Subject

_YES_NO = {True: "yes", False: "no"}

model_option = click.option("--model", help="Which model's decision, if several decided it.")
after_option = click.option("--after", metavar="CURSOR", help="Go on where the page before ended.")
table_output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a .csv, .xlsx, .jsonl or .parquet file that only you can read.",
)


@contextmanager
def audit_log() -> Iterator[AuditLog]:
    """The configured audit log. An id that is not on record ends the command as a finding."""
    with database() as engine:
        try:
            yield AuditLog(engine, section("retention", Retention))
        except NothingOnRecord as error:
            nothing_found(str(error))


def subject_arguments(command: F) -> F:
    help = "All of this person's applications, instead of one."
    command = click.option("--applicant", "applicant_id", metavar="ID", help=help)(command)
    return click.argument("application_id", required=False)(command)


def subject_of(application_id: str | None, applicant_id: str | None) -> Subject:
    if (application_id is None) == (applicant_id is None):
        raise click.UsageError("give either an APPLICATION_ID or --applicant ID")
    return Subject(application_id, applicant_id)


def nothing_found(message: str = str(NothingOnRecord())) -> NoReturn:
    """End the command with a finding."""
    say(message)
    sys.exit(1)


def show_records(
    kind: type[Struct], records: Sequence[Struct], *, as_json: bool, output: Path | None = None
) -> None:
    """Write a file, print JSON, or both. Asked for neither, print a table."""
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
