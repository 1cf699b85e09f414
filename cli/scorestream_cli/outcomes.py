"""`scorestream outcomes`."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from scorestream.reports.loans import Target
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.options import FILE, database, database_option
from scorestream_cli.common.output import json_option, print_facts, print_json, progress, say
from scorestream_cli.common.table_options import table_options
from scorestream_registry.monitoring.outcome_files import record_outcome_file


@click.command()
@click.argument("file", type=FILE)
@click.option("--target", default="outcome", show_default=True, help="The column of outcomes.")
@click.option("--bad", multiple=True, metavar="VALUE", help="May be repeated.  [default: bad]")
@click.option(
    "--good", multiple=True, metavar="VALUE", help="[default: good, or the one other value]"
)
@json_option
@table_options
@database_option
def outcomes(
    file: Path,
    target: str,
    bad: tuple[str, ...],
    good: tuple[str, ...],
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Record which loans turned out good or bad, for `report monitoring`.

    FILE has application_id, the outcome and, if you wish, observed_at. The outcome observed last
    stands, so loading a file again is harmless and a later one corrects it. An application that
    has no decision is skipped, and makes the exit status 1.

    \b
    Example:
      scorestream outcomes loans.csv --target status --bad "Charged Off" --good "Fully Paid"
    """
    if not bad:
        bad = ("bad",)
        good = good or ("good",)
    table = read_table(file, expected=["application_id", target], **reading)
    with database() as engine, progress("Recording") as advance:
        counts = record_outcome_file(engine, table, Target(target, bad, good), advance)
    if as_json:
        print_json(counts)
    else:
        print_facts((name.replace("_", " ").capitalize(), n) for name, n in asdict(counts).items())
    if counts.outdated:
        say("Some loans were later seen to end otherwise. To correct one, give a later observed_at")
    if counts.without_decision:
        say("Some applications have no decision: they were never scored, or have been erased")
        sys.exit(1)
