"""`scorestream report bands`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import json_option, say
from scorestream_cli.common.table_options import TableOptions, table_options

if TYPE_CHECKING:
    from scorestream.reports import ScoreCounts

_ERRORS_SHOWN = 5


@click.command()
@click.argument("file", type=FILE)
@click.option("--target", required=True, metavar="COLUMN", help="The column of outcomes.")
@click.option("--bad", required=True, multiple=True, metavar="VALUE", help="May be repeated.")
@click.option("--good", multiple=True, metavar="VALUE", help="[default: every other value]")
@click.option("--model", "reference", metavar="MODEL", help="Score the rows with this model.")
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which baselines are computed.")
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
@output_option
@json_option
@table_options
@database_option
def bands(
    file: Path,
    target: str,
    bad: tuple[str, ...],
    good: tuple[str, ...],
    reference: str | None,
    config: Path | None,
    sample: Path | None,
    score: str | None,
    high_is_bad: bool,
    method: Literal["width", "frequency"],
    count: int,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Show how well a score ranks the loans in FILE, and what each cut-off would do.

    FILE has a score column, or the inputs of --model. A row without a score is left out, and
    makes the exit status 1.

    \b
    Example:
      scorestream report bands loans.csv --target status --bad default --output bands.html
    """
    from scorestream.reports import Document, ScoreCounts, band_edges, performance_sections
    from scorestream.reports.loans import scored_loans, to_outcomes
    from scorestream.tables import read_table
    from scorestream_cli.common.model_argument import resolve_model

    if reference and (score or high_is_bad):
        raise ScorestreamError("--score and --high-is-bad describe a column: leave out --model")
    if not reference and (config or sample):
        raise ScorestreamError("--config and --sample go with --model")
    model = resolve_model(reference, config, sample, **reading) if reference else None
    names = [field.name for field in model.inputs] if model else [score or "score"]
    table = read_table(file, expected=[target, *names], **reading)
    if not (model or score or table.find("score")):
        raise ScorestreamError(f"{file} has no score column: give --score COLUMN, or --model")
    loans = scored_loans(table, target, model or names[0])
    outcomes = to_outcomes(loans.target, target, bad, good)
    if len(outcomes.good_values) > 1 and not good:
        say(f"Warning: {', '.join(outcomes.good_values)} all count as good; --good chooses")
    high_is_bad = model.high_is_bad if model else high_is_bad
    counts = ScoreCounts.of(loans.scores, outcomes.bad, high_is_bad=high_is_bad)
    edges = band_edges(counts, method, count)
    subtitle = file.name + (f", scored by {Path(reference).name}" if reference else "")
    subtitle += f". Bands of equal {method}."
    if loans.errors:
        subtitle += f" Rows left out: {len(loans.errors):,}."
    document = Document("Score bands", subtitle, performance_sections(counts, edges, title=""))
    show(document, _figures(counts, edges, len(loans.errors)), as_json=as_json, output=output)
    if loans.errors:
        say("\n".join([*loans.errors[:_ERRORS_SHOWN], f"Rows left out: {len(loans.errors):,}"]))
        sys.exit(1)


def _figures(counts: "ScoreCounts", edges: list[float], errors: int) -> dict[str, object]:
    from scorestream import reports

    return {
        "count": round(counts.total),
        "bads": round(counts.bad_total),
        "bad_rate": counts.bad_rate,
        "without_outcome": round(float(counts.unknown.sum())),
        "errors": errors,
        "ks": reports.ks(counts),
        "gini": reports.gini(counts),
        "auc": reports.auc(counts),
        "bands": reports.bands(counts, edges),
        "cutoffs": reports.cutoffs(counts, edges),
    }
