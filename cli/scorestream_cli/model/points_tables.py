"""`scorestream model import`, and the formats of `model export` that are points tables."""

from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream.points_tables.bin_labels import write_label
from scorestream.points_tables.bins import ClosedSide
from scorestream.points_tables.card import PointsTable
from scorestream.points_tables.importing import import_table
from scorestream.points_tables.sql import write_sql
from scorestream.points_tables.workbook import write_workbook
from scorestream.scoring import Model
from scorestream.tables import TableOptions, private_output
from scorestream_cli.common.options import FILE
from scorestream_cli.common.output import cell, print_facts, print_table, say
from scorestream_cli.common.table_options import table_options


@click.command("import")
@click.argument("table", type=FILE)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for model.pmml and model.toml.",
)
@click.option(
    "--closed",
    type=click.Choice(["left", "right"], case_sensitive=False),
    help="Which end belongs to a range where two share an edge, as 18-25 and 25-40 do.",
)
@click.option("--points", metavar="COLUMN", help="The column of points, where it is unclear.")
@click.option("--high-is-bad", is_flag=True, help="More points mean more risk, as on a fraud card.")
@table_options
def import_(
    table: Path,
    out: Path,
    closed: ClosedSide | None,
    points: str | None,
    high_is_bad: bool,
    reading: TableOptions,
) -> None:
    """Turn a points table in CSV, xlsx or JSON into a PMML Scorecard and a model.toml.

    It prints each bin as it understood it. Whatever the table leaves in doubt is refused.

    \b
    Example:
      scorestream model import scorecard.xlsx --out personal-loan
    """
    imported = import_table(
        table,
        closed=closed,
        points_column=points,
        high_is_bad=high_is_bad,
        charset=reading["charset"],
        decimal=reading["decimal"],
        sheet=reading["sheet"],
        missing=reading["missing"],
        header=reading["header"],
    )
    imported.save(out)
    _print_points(imported.table, imported.points_column)
    for note in imported.table.notes:
        say(f"Note: {note}")
    say(f"Wrote model.pmml and model.toml in {out}. Set the cut-offs and wording in model.toml.")


def export_points_table(
    model: Model, title: str, format: str, out: Path | None, sql_table: str
) -> None:
    """Write a version as "xlsx" or "sql" to the file `out`. SQL may go to standard output."""
    if out is not None and out.is_dir():
        raise ScorestreamError(f"{out} is a folder; --format {format} writes one file")
    notes: list[str] = []
    if format == "sql":
        content = write_sql(model, sql_table).encode()
    elif out is None:
        raise ScorestreamError("--format xlsx needs --out FILE.xlsx")
    else:
        content, notes = write_workbook(model, title)
    with private_output(out) as file:
        file.write(content)
    for note in notes:
        say(f"Note: {note}")
    if out is not None:
        click.echo(out)


def _print_points(table: PointsTable, points_column: str) -> None:
    rows = [
        (
            each.name if bin is each.bins[0] else None,
            each.kind if bin is each.bins[0] else None,
            write_label(bin.condition, each.kind),
            bin.points,
        )
        for each in table.characteristics
        for bin in each.bins
    ]
    print_table(["Characteristic", "Type", "Bin", "Points"], rows)
    needed = [
        each.field
        for each in table.characteristics
        if not any(bin.condition.missing for bin in each.bins)
    ]
    print_facts(
        [
            ("Points column", points_column),
            ("Base points", table.base_points),
            ("Score range", " to ".join(map(cell, table.score_range))),
            ("A higher score is", "worse" if table.high_is_bad else "better"),
            ("An error if missing", ", ".join(needed) or None),
        ]
    )
