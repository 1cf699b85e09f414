"""`scorestream report validation`."""

import sys
from pathlib import Path

import click

from scorestream.reports.loans import Target, score_loans
from scorestream.reports.segments import split
from scorestream.reports.validation import validate
from scorestream.reports.validation_layout import validation_document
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
from scorestream_cli.common.output import json_option, say
from scorestream_cli.common.table_options import table_options


@click.command()
@click.argument("reference", metavar="MODEL")
@click.argument("file", type=FILE)
@target_options(required=True)
@click.option("--by", metavar="COLUMN", help="Also judge each segment, or each period of a date.")
@model_file_options
@output_option
@json_option
@table_options
@database_option
def validation(
    reference: str,
    file: Path,
    target: Target,
    by: str | None,
    config: Path | None,
    sample: Path | None,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Judge a model's ranking, calibration and stability on loans that it was not trained on.

    MODEL is a PMML file, NAME (the live version) or NAME@3. The exit status is 1 if the verdict
    is "act", or if a row cannot be scored.

    \b
    Example:
      scorestream report validation card/model.pmml later.csv --config card/model.toml \\
        --target status --bad default --by issued --output validation.html
    """
    model = resolve_model(reference, config, sample, **reading)
    table = read_table(file, expected=[target.column, *model.stored_fields], **reading)
    loans = score_loans(table, model, [target.column, by] if by else [target.column])
    flags = target.bad_flags(loans.columns[target.column])
    result, counts = validate(model, loans, flags, split(loans.columns[by], by) if by else {})
    source = f"On {file.name}.{rows_left_out(loans.errors)}"
    document = validation_document(result, counts, Path(reference).name, source, by)
    show(document, result, as_json=as_json, output=output)
    if as_json or output:
        say(result.verdict.summary())
    exit_if_rows_left_out(loans.errors)
    if result.verdict.level == "act":
        sys.exit(1)
