"""`scorestream score`: score a file of applications."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream.runtime import prepare_for_files
from scorestream.scoring import Model
from scorestream.scoring.files import ID_COLUMN, FileSummary, score_file
from scorestream.tables import TableOptions, output_format, read_table
from scorestream.tables.writer import OUTPUT_FORMATS
from scorestream_cli.common.model_argument import resolve_model
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import progress, say
from scorestream_cli.common.table_options import table_options


@click.command()
@click.argument("reference", metavar="MODEL")
@click.argument("file", type=FILE)
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which baselines are computed.")
@click.option(
    "--format",
    type=click.Choice(OUTPUT_FORMATS, case_sensitive=False),
    help="[default: as the name of --output says, or csv]",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write here, not to standard output.",
)
@click.option(
    "--keep", metavar="COLUMN", multiple=True, help="Copy a column to the results. May be repeated."
)
@click.option(
    "--only",
    metavar="RESULT",
    multiple=True,
    help="Write just this result column, such as score or reason_1. May be repeated.",
)
@table_options
@database_option
def score(
    reference: str,
    file: Path,
    config: Path | None,
    sample: Path | None,
    format: str | None,
    output: Path | None,
    keep: tuple[str, ...],
    only: tuple[str, ...],
    reading: TableOptions,
) -> None:
    """Score each row of a CSV, xlsx, Parquet or JSON Lines file. Nothing is recorded.

    MODEL is a PMML file, NAME for the live version, or NAME@3. A row that cannot be scored gets
    an error in its place, and makes the exit status 1.

    \b
    Example:
      scorestream score model.pmml applicants.csv --config model.toml --output scores.csv
    """
    prepare_for_files()
    format = format or output_format(output)
    _check_output(output, format, [file, config, sample, Path(reference)])
    model = resolve_model(reference, config, sample, **reading)
    _say_which_result(model)
    expected = [ID_COLUMN, *(each.name for each in model.inputs)]
    with ThreadPoolExecutor(1) as thread:
        compiling = thread.submit(model.score_records, [])
        table = read_table(file, expected=expected, **reading)
        compiling.result()
    with _progress_bar(shown=bool(output) or not sys.stdout.isatty()) as on_progress:
        summary = score_file(model, table, output, format, keep, only, on_progress)
    _report(summary)
    if summary.errors:
        sys.exit(1)


def _check_output(output: Path | None, format: str, inputs: list[Path | None]) -> None:
    if output is None:
        if format in ("xlsx", "parquet"):
            raise ScorestreamError(f"--format {format} needs --output")
    elif output.exists() and any(
        path and path.exists() and path.samefile(output) for path in inputs
    ):
        raise ScorestreamError(f"--output would replace {output}, which is an input")


def _say_which_result(model: Model) -> None:
    if output_field := model.config.scaling.output_field:
        say(f"The result is taken from the Output field {output_field}")
    elif others := model.scorer.engine.transforming_outputs:
        say(
            "Warning: the result is the model's own prediction, and not the Output field"
            f" {' or '.join(others)}. To use that, set output_field under [scaling]"
        )


def _report(summary: FileSummary) -> None:
    if summary.rows and summary.keys_never_sent:
        names = ", ".join(sorted(summary.keys_never_sent))
        say(f"Warning: no line has {names}, which counted as missing")
    if count := summary.unexplained_declines:
        say(f"Warning: declines without a reason: {count:,}; `model check` says why")
    for error in summary.first_errors:
        say(error)
    in_error = f"; {summary.errors:,} in error" if summary.errors else ""
    say(f"Scored {summary.rows - summary.errors:,} of {summary.rows:,} rows{in_error}")


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the file that is done."""
    if not (shown and sys.stderr.isatty()):
        yield lambda share: None
        return
    with progress("Scoring", total=100) as advance:
        percent_shown = 0

        def on_progress(share: float) -> None:
            nonlocal percent_shown
            advance(round(100 * share) - percent_shown)
            percent_shown = round(100 * share)

        yield on_progress
