"""`scorestream score`: score a file of applications."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import progress, say
from scorestream_cli.common.table_options import TableOptions, table_options

if TYPE_CHECKING:
    from scorestream.scoring.files import ScoredRows

_ID = "application_id"
_ERRORS_SHOWN = 5


@click.command()
@click.argument("reference", metavar="MODEL")
@click.argument("file", type=FILE)
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which baselines are computed.")
@click.option(
    "--format",
    type=click.Choice(["jsonl", "csv", "xlsx"], case_sensitive=False),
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
    reading: TableOptions,
) -> None:
    """Score each row of a CSV, xlsx, Parquet or JSON Lines file. Nothing is recorded.

    MODEL is a PMML file, NAME for the live version, or NAME@3. A row that cannot be scored gets
    an error in its place, and makes the exit status 1.

    \b
    Example:
      scorestream score model.pmml applicants.csv --config model.toml --output scores.csv
    """
    from scorestream.scoring.files import score_table, write_scores
    from scorestream.tables import output_format, read_table
    from scorestream_cli.common.model_argument import resolve_model

    format = format or output_format(output)
    _check_output(output, format, [file, config, sample, Path(reference)])
    model = resolve_model(reference, config, sample, **reading)
    table = read_table(file, expected=[_ID, *(field.name for field in model.inputs)], **reading)
    for name in keep:
        table.require(name)
    # Finding a key in JSON Lines means reading it all, and a line of JSON needs no header.
    has_id = (table.is_json and format == "jsonl") or table.find(_ID)
    kept = [*dict.fromkeys([_ID, *keep] if has_id else keep)]
    runs = score_table(model, table, kept)
    summary = _Summary([], {field.name for field in model.inputs if field.used and table.is_json})
    with write_scores(model, output, format, kept) as write:
        for scored in _with_progress(runs, shown=bool(output) or not sys.stdout.isatty()):
            write(scored)
            summary.add(scored)
    summary.tell()
    if summary.errors:
        sys.exit(1)


@dataclass
class _Summary:
    first_errors: list[str]
    keys_never_sent: set[str]
    rows: int = 0
    errors: int = 0
    unexplained: int = 0

    def add(self, scored: "ScoredRows") -> None:
        self.rows += len(scored.rows)
        self.errors += len(scored.errors)
        self.unexplained += scored.unexplained_declines()
        for row in sorted(scored.errors)[: _ERRORS_SHOWN - len(self.first_errors)]:
            place = "" if row in scored.rows.faults else f"line {scored.rows.lines[row]}: "
            self.first_errors.append(f"{place}{scored.errors[row]}")
        if self.keys_never_sent:
            self.keys_never_sent.difference_update(*scored.rows.objects or ())

    def tell(self) -> None:
        if self.rows and self.keys_never_sent:
            names = ", ".join(sorted(self.keys_never_sent))
            say(f"Warning: no line has {names}, which counted as missing")
        if self.unexplained:
            say(f"Warning: declines without a reason: {self.unexplained:,}; `model check` says why")
        for error in self.first_errors:
            say(error)
        in_error = f"; {self.errors:,} in error" if self.errors else ""
        say(f"Scored {self.rows - self.errors:,} of {self.rows:,} rows{in_error}")


def _check_output(output: Path | None, format: str, inputs: list[Path | None]) -> None:
    if output is None:
        if format == "xlsx":
            raise ScorestreamError("--format xlsx needs --output")
    elif output.exists() and any(
        path and path.exists() and path.samefile(output) for path in inputs
    ):
        raise ScorestreamError(f"--output would replace {output}, which is an input")


def _with_progress(runs: "Iterator[ScoredRows]", shown: bool) -> "Iterator[ScoredRows]":
    if not (shown and sys.stderr.isatty()):
        yield from runs
        return
    with progress("Scoring", total=100) as advance:
        done = 0
        for scored in runs:
            yield scored
            percent = round(100 * scored.rows.progress)
            advance(percent - done)
            done = percent
