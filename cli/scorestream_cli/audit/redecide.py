"""`scorestream audit redecide`."""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click
from msgspec.structs import astuple

from scorestream.scoring import OUTCOMES
from scorestream.tables import write_table
from scorestream_cli.common.options import database_option, reason_option
from scorestream_cli.common.output import json_option, print_json, print_table, progress, say
from scorestream_cli.common.records import audit_log, show_records, table_output_option
from scorestream_registry.audit_log import Redecision
from scorestream_registry.compliance.redecide import DEFAULT_OUTCOMES

_MOST_SHOWN = 100
_NOT_DECIDED = "not decided again"


@click.command()
@click.option("--model", "version", required=True, metavar="NAME@V", help="The faulty version.")
@reason_option
@click.option(
    "--outcome",
    "outcomes",
    multiple=True,
    default=DEFAULT_OUTCOMES,
    show_default=True,
    type=click.Choice(OUTCOMES, case_sensitive=False),
    help="Which of its decisions to take. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Show who would change, and record nothing.")
@table_output_option
@json_option
@database_option
def redecide(
    version: str,
    reason: str,
    outcomes: tuple[str, ...],
    dry_run: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Decide again, with the live version, those on whom a faulty version's decision stands.

    It never takes an application that an underwriter has decided. It exits 1 if any could not
    be decided again.

    \b
    Example:
      scorestream audit redecide --model personal-loan@4 --reason "Incident 31" --dry-run
    """
    if output and output.is_file():
        raise click.UsageError(
            f"{output} exists, and this run would list nobody whom an earlier one decided: "
            "give another --output"
        )
    moves = Counter[tuple[str | None, str | None]]()
    notable: list[Redecision] = []
    with audit_log() as log, progress("Deciding again") as advance, ExitStack() as stack:
        columns = Redecision.__struct_fields__
        writer = stack.enter_context(write_table(output, columns)) if output else None
        for result in log.redecide(version, reason, outcomes, dry_run=dry_run):
            moves[result.old_outcome, _NOT_DECIDED if result.problem else result.new_outcome] += 1
            if (result.changes or result.problem) and (as_json or len(notable) < _MOST_SHOWN):
                notable.append(result)
            if writer:
                writer.write_rows([astuple(result)])
            advance(1)
    failed = sum(count for (_, new), count in moves.items() if new == _NOT_DECIDED)
    changed = sum(count for (old, new), count in moves.items() if new != old) - failed
    decided = moves.total() - failed
    if as_json:
        counts = {"decided": decided, "changed": changed, "not_decided": failed}
        print_json({**counts, "dry_run": dry_run, "applications": notable})
    elif moves:
        show_records(Redecision, notable, as_json=False)
        print_table(["Was", "Becomes", "Decisions"], [(*move, n) for move, n in moves.items()])
    if output:
        say(f"Wrote {output}")
    elif len(notable) < changed + failed:
        say(f"The first {len(notable)} are listed. For all of them, give --output FILE.")
    if dry_run:
        say(f"Would decide {decided} again, and change the outcome of {changed}.")
    else:
        say(f"Decided {decided} again, and changed the outcome of {changed}. Workers publish them.")
    if failed:
        say(f"{failed} could not be decided again, and their old decisions stand.")
        sys.exit(1)
