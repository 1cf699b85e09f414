"""`scorestream report fairness`."""

from datetime import datetime
from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream.reports.fairness import fairness_document
from scorestream.reports.fairness_on_file import fairness_on_file
from scorestream.reports.loans import Target, group_labels, score_loans
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.loan_options import (
    exit_if_rows_left_out,
    model_file_options,
    rows_left_out,
    target_options,
)
from scorestream_cli.common.model_argument import resolve_model
from scorestream_cli.common.options import FILE, Moment, database_option, transaction
from scorestream_cli.common.output import json_option
from scorestream_cli.common.table_options import table_options
from scorestream_registry.monitoring.groups import fairness_on_log
from scorestream_registry.monitoring.periods import Period

_IDS = ("application_id", "applicant_id")


@click.command()
@click.argument("name", metavar="MODEL")
@click.option("--groups", type=FILE, help="A table of application_id or applicant_id, and a group.")
@click.option("--file", type=FILE, help="Score this table, which has the groups too, instead.")
@click.option("--column", help="The column of groups.  [default: group, or the only other one]")
@click.option("--reference", metavar="GROUP", help="[default: the group most often approved]")
@click.option("--from", "start", type=Moment(), help="Decisions from this time.")
@click.option("--to", "end", type=Moment(), help="Decisions before this time.")
@model_file_options
@target_options(required=False)
@output_option
@json_option
@table_options
@database_option
def fairness(
    name: str,
    groups: Path | None,
    file: Path | None,
    column: str | None,
    reference: str | None,
    start: datetime | None,
    end: datetime | None,
    config: Path | None,
    sample: Path | None,
    target: Target | None,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Compare approval rates between groups, and show the characteristics behind a gap.

    With --groups it reads the audit log: NAME is every version that decided in the period, and
    NAME@3 that one. The groups are never sent to the database.

    With --file, MODEL may be a PMML file too, and the report shows what dropping each
    characteristic would do to the impact ratio and, with --target, to Gini.

    \b
    Example:
      scorestream report fairness personal-loan --groups groups.csv --output fairness.html
      scorestream report fairness model.pmml --config model.toml --file loans.csv --column sex
    """
    if file and not (groups or start or end):
        column = column or "group"
        model = resolve_model(name, config, sample, **reading)
        table = read_table(file, expected=[column, *model.stored_fields], **reading)
        loans = score_loans(table, model, [column, target.column] if target else [column])
        source = f"On {file.name}, by {column}.{rows_left_out(loans.errors)}"
        result = fairness_on_file(Path(name).name, source, model, loans, column, reference, target)
        show(fairness_document(result), result, as_json=as_json, output=output)
        exit_if_rows_left_out(loans.errors)
    elif groups and not (file or config or sample or target):
        id_column, by_id = _read_groups(groups, column, reading)
        with transaction() as connection:
            period = Period(start, end)
            result = fairness_on_log(connection, name, period, id_column, by_id, reference)
        show(fairness_document(result), result, as_json=as_json, output=output)
    else:
        raise click.UsageError(
            "give either --groups, to read the audit log (with --from and --to), or --file"
            " (with --config, --sample and --target)"
        )


def _read_groups(
    path: Path, column: str | None, reading: TableOptions
) -> tuple[str, dict[str, str]]:
    """Return which id the file has, and each id's group."""
    table = read_table(path, expected=[*_IDS, column or "group"], **reading)
    ids = {id: found for id in _IDS if (found := table.find(id))}
    if not ids:
        raise ScorestreamError(f"{path} needs a column {' or '.join(_IDS)}")
    others = [other for other in table.columns if other not in ids.values()]
    if not (column or table.find("group") or len(others) == 1):
        raise ScorestreamError(f"name the column of groups in {path} with --column")
    id_column = next(iter(ids))
    return id_column, group_labels(table, id_column, column or table.find("group") or others[0])
