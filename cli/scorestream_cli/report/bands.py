"""`scorestream report bands`."""

import math
from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream.reports import BandMethod, Document, ScoreCounts, band_edges, performance_sections
from scorestream.reports.loans import LoanScores, Target, read_loans, score_loans
from scorestream.reports.performance import performance_figures
from scorestream.reports.statistics.bands import Prices
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.loan_options import (
    exit_if_rows_left_out,
    model_file_options,
    rows_left_out,
    target_options,
)
from scorestream_cli.common.model_argument import resolve_model
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import json_option
from scorestream_cli.common.table_options import table_options

_AMOUNT = click.FloatRange(0, math.inf, min_open=True, max_open=True)


@click.command()
@click.argument("file", type=FILE)
@target_options(required=True)
@click.option("--model", "reference", metavar="MODEL", help="Score the rows with this model.")
@model_file_options
@click.option("--score", metavar="COLUMN", help="The column of scores.  [default: score]")
@click.option("--high-is-bad", is_flag=True, help="In that column a high score is a risky one.")
@click.option(
    "--method",
    type=click.Choice(["width", "frequency"]),
    default="width",
    show_default=True,
    help="Bands of equal width, or of equal frequency.",
)
@click.option("--bands", "count", type=click.IntRange(1, 1000), default=10, show_default=True)
@click.option("--profit", type=_AMOUNT, metavar="AMOUNT", help="What a good loan earns.")
@click.option("--loss", type=_AMOUNT, metavar="AMOUNT", help="What a bad loan loses.")
@click.option("--weight", metavar="COLUMN", help="How many loans each row stands for.")
@output_option
@json_option
@table_options
@database_option
def bands(
    file: Path,
    target: Target,
    reference: str | None,
    config: Path | None,
    sample: Path | None,
    score: str | None,
    high_is_bad: bool,
    method: BandMethod,
    count: int,
    profit: float | None,
    loss: float | None,
    weight: str | None,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Show how well a score ranks the loans in FILE, and what each cut-off would do.

    FILE has a score column, or the inputs of --model. A row without a score is left out, and
    makes the exit status 1. With --profit and --loss, the best cut-off is marked.

    \b
    Example:
      scorestream report bands loans.csv --target status --bad default --output bands.html
    """
    if reference and (score or high_is_bad):
        raise ScorestreamError("--score and --high-is-bad describe a column: leave out --model")
    if not reference and (config or sample):
        raise ScorestreamError("--config and --sample go with --model")
    if (profit is None) != (loss is None):
        raise ScorestreamError("--profit and --loss go together")
    weights = [weight] if weight else []
    subtitle = file.name
    loans: LoanScores
    if reference:
        model = resolve_model(reference, config, sample, **reading)
        table = read_table(file, expected=[target.column, *model.stored_fields], **reading)
        loans = score_loans(table, model, [target.column, *weights], weights)
        high_is_bad = model.high_is_bad
        subtitle += f", scored by {Path(reference).name}"
    else:
        table = read_table(file, expected=[target.column, score or "score"], **reading)
        if not (score or table.find("score")):
            raise ScorestreamError(f"{file} has no score column: give --score COLUMN, or --model")
        loans = read_loans(table, score or "score", [target.column, *weights], weights)
    counts = ScoreCounts.of(
        loans.score,
        target.bad_flags(loans.columns[target.column]),
        loans.weights(weight) if weight else None,
        high_is_bad=high_is_bad,
    )
    edges = band_edges(counts, method, count)
    prices = Prices(profit, loss) if profit and loss else None
    subtitle += f", weighted by {weight}" if weight else ""
    subtitle += f". Bands of equal {method}.{rows_left_out(loans.errors)}"
    document = Document("Score bands", subtitle, performance_sections(counts, edges, "", prices))
    figures = performance_figures(counts, edges, prices) | {"errors": len(loans.errors)}
    show(document, figures, as_json=as_json, output=output)
    exit_if_rows_left_out(loans.errors)
