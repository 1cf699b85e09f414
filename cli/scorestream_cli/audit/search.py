"""`scorestream audit search` and `export`."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scorestream_cli.common.options import F, Moment, database_option, transaction
from scorestream_cli.common.output import json_option, print_json, print_table, progress, say
from scorestream_cli.common.records import nothing_found, table_output_option

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from scorestream_registry.audit.search import Selection

_SHOWN = ["application_id", "model", "version", "decided_at", "score", "outcome", "override"]
_NO_MATCH = "No decision matches."


def period_options(command: F) -> F:
    for option in (
        click.option("--model", metavar="NAME[@V]", help="One model, or one version of it."),
        click.option("--to", "end", type=Moment(), help="Decisions before this time."),
        click.option("--from", "start", type=Moment(), help="Decisions from this time."),
    ):
        command = option(command)
    return command


def _criteria_options(command: F) -> F:
    outcomes = click.Choice(["approve", "refer", "decline"], case_sensitive=False)
    for option in (
        click.option("--seed", default=0, help="The same seed draws the same sample."),
        click.option("--sample", type=click.IntRange(1), metavar="N", help="Draw N at random."),
        click.option("--applicant", "applicant_id", metavar="ID", help="One person's."),
        click.option("--application", "application_id", metavar="ID", help="One application's."),
        click.option("--max-score", type=float, help="This score or less."),
        click.option("--min-score", type=float, help="This score or more."),
        click.option("--reason", metavar="CODE", help="With this among its reasons."),
        click.option("--outcome", type=outcomes, help="The model's outcome."),
        click.option("--version", type=click.IntRange(1, 2**31 - 1), help="One version."),
        period_options,
    ):
        command = option(command)
    return command


@click.command()
@_criteria_options
@click.option("--limit", type=click.IntRange(1), help="How many to list. By default 100.")
@json_option
@database_option
def search(
    sample: int | None, seed: int, limit: int | None, as_json: bool, **criteria: Any
) -> None:
    """List decisions, oldest first, and count all that match.

    \b
    Example:
      scorestream audit search --outcome decline --reason annual_inc
      scorestream audit search --from 2027-01-01 --to 2027-04-01 --sample 50 --seed 7
    """
    from scorestream_registry.audit.search import find

    with transaction() as connection:
        selection, population = _select(connection, criteria, sample, seed)
        found = list(chain.from_iterable(find(connection, selection, limit or sample or 100)))
    if as_json:
        print_json({"population": population, "seed": seed if sample else None, "decisions": found})
    if not found:
        nothing_found(_NO_MATCH)
    if not as_json:
        columns = [name.replace("_", " ").capitalize() for name in [*_SHOWN, "reasons"]]
        rows = [
            [*(each[name] for name in _SHOWN), ", ".join(r["code"] for r in each["reasons"])]
            for each in found
        ]
        print_table(columns, rows, _extent(len(found), population, sample, seed))
    if len(found) < min(population, sample or population):
        say("To see them all, raise --limit, or use `scorestream audit export`.")


@click.command()
@_criteria_options
@table_output_option
@click.option(
    "--format",
    type=click.Choice(["csv", "xlsx", "jsonl"], case_sensitive=False),
    help="By default as the file's name ends, and otherwise csv.",
)
@database_option
def export(
    sample: int | None, seed: int, output: Path | None, format: str | None, **criteria: Any
) -> None:
    """Write every matching decision, with its reasons and inputs.

    \b
    Example:
      scorestream audit export --model personal-loan@3 --outcome decline --output declines.xlsx
    """
    from scorestream.tables import output_format, write_table
    from scorestream_registry.audit.export import FlatLayout
    from scorestream_registry.audit.search import FIELDS, find

    format = format or output_format(output)
    if format == "xlsx" and output is None:
        raise click.UsageError("a workbook needs a file: give --output")
    with transaction() as connection:
        selection, population = _select(connection, criteria, sample, seed)
        total = min(population, sample or population)
        flat = None if format == "jsonl" else FlatLayout(connection, selection)
        with (
            write_table(output, flat.columns if flat else FIELDS, format) as writer,
            progress("Exporting", total) as advance,
        ):
            for found in find(connection, selection):
                writer.write_rows(flat.rows(found) if flat else ([*r.values()] for r in found))
                advance(len(found))
    if not total:
        nothing_found(_NO_MATCH)
    say(f"Wrote {_extent(total, population, sample, seed)}.")
    if criteria["applicant_id"] or criteria["application_id"]:
        say("For notices, overrides and dead letters too: `audit explain --output FILE.json`.")


def _select(
    connection: "Connection", criteria: dict[str, Any], size: int | None, seed: int
) -> "tuple[Selection, int]":
    from scorestream_registry.audit.search import Criteria, count, sample

    matching = Criteria(**criteria).conditions(connection)
    chosen = sample(connection, matching, size, seed) if size else matching
    return chosen, count(connection, matching)


def _extent(shown: int, population: int, sample: int | None, seed: int) -> str:
    if sample:
        return f"{shown} decisions drawn with seed {seed} from a population of {population}"
    return f"{shown} of {population} matching decisions"
