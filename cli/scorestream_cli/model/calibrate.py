"""`scorestream model calibrate`."""

from pathlib import Path

import click

from scorestream.reports.loans import Target, score_loans
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.loan_options import exit_if_rows_left_out, target_options
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import FILE, database_option
from scorestream_cli.common.output import say
from scorestream_cli.common.table_options import table_options
from scorestream_cli.model.export import write_model_files


@click.command()
@click.argument("reference", metavar="MODEL")
@click.argument("file", type=FILE)
@target_options(required=True)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new folder for the model.pmml and model.toml.",
)
@click.option("--weight", metavar="COLUMN", help="How many loans each row stands for.")
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option(
    "--sample", type=FILE, help="Typical applicants, for baselines and drift.  [default: FILE]"
)
@table_options
@database_option
def calibrate(
    reference: str,
    file: Path,
    target: Target,
    out: Path,
    weight: str | None,
    config: Path | None,
    sample: Path | None,
    reading: TableOptions,
) -> None:
    """Move a model to the bad rate of recent loans, and keep its ranking, scale and policy.

    MODEL is a PMML file, NAME (the live version) or NAME@3. Register DIR as a new version.
    The exit status is 1 if a row cannot be scored.

    \b
    Example:
      scorestream model calibrate personal-loan recent.csv --target status --bad default --out v2
    """
    from scorestream.training.calibration import calibrated, find_shift  # The train extra.

    model = resolve_model(reference, config, sample if is_file(reference) else None, **reading)
    table = read_table(file, expected=[target.column, *model.stored_fields], **reading)
    weighed = [weight] if weight else []
    loans = score_loans(table, model, [target.column, *weighed], weighed)
    flags = target.bad_flags(loans.columns[target.column])
    shift = find_shift(loans, flags, loans.weights(weight) if weight else None)
    sample_reading = reading | {"sheet": None} if sample else reading
    write_model_files(calibrated(model, shift, sample or file, **sample_reading), out)
    say(
        f"Of {shift.loans:,} loans {shift.observed_bad_rate:.2%} went bad, where the model "
        f"expected {shift.expected_bad_rate:.2%}. Its odds of bad are now "
        f"{shift.odds_factor:.3g} times what they were, and the scores move with them. "
        "The cut-offs are as they were: `model backtest` shows who would be decided otherwise."
    )
    exit_if_rows_left_out(loans.errors)
