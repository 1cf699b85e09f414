"""`scorestream model export`."""

import sys
from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream.scoring import Model
from scorestream_cli.common.model_argument import resolve_model
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import say
from scorestream_cli.model.points_tables import export_points_table


@click.command()
@click.argument("reference", metavar="MODEL")
@click.option(
    "--out",
    "--output",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="For pmml a folder, and otherwise a file. Default: standard output.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["pmml", "xlsx", "sql"], case_sensitive=False),
    default="pmml",
    show_default=True,
    help="The PMML and its model.toml, a points table, or a query that scores.",
)
@click.option(
    "--table",
    default="applications",
    metavar="NAME",
    show_default=True,
    help="For sql: the table that the query reads.",
)
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which its baselines are computed.")
@database_option
def export(
    reference: str,
    out: Path | None,
    file_format: str,
    table: str,
    config: Path | None,
    sample: Path | None,
) -> None:
    """Write a version's PMML, byte for byte, and a model.toml that reproduces its digest.

    A scorecard can also be written as a points table in a workbook, or as a SQL query.

    \b
    Example:
      scorestream model export personal-loan@3 --out personal-loan-3
    """
    model = resolve_model(reference, config, sample)
    if file_format != "pmml":
        export_points_table(model, title=reference, format=file_format, out=out, sql_table=table)
    elif out is None:
        sys.stdout.buffer.write(model.definition.pmml)
        say("That is the PMML alone. For its model.toml too, use --out DIR.")
    else:
        write_model_files(model, out)


def write_model_files(model: Model, folder: Path) -> None:
    """Write the version, with a folder for each other card. No different file is overwritten."""
    files = {folder / name: content for name, content in model.files().items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise ScorestreamError(f"{path} exists with other content: choose another folder")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        click.echo(path)
