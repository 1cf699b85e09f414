"""`scorestream report fairness`."""

from datetime import datetime
from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.options import FILE, Moment, database_option, transaction
from scorestream_cli.common.output import json_option
from scorestream_cli.common.table_options import TableOptions, table_options

_IDS = ("application_id", "applicant_id")


@click.command()
@click.argument("name")
@click.option(
    "--groups",
    type=FILE,
    required=True,
    help="A table of application_id or applicant_id, and a group.",
)
@click.option("--column", help="The column of groups.  [default: group, or the only other one]")
@click.option("--reference", metavar="GROUP", help="[default: the group most often approved]")
@click.option("--from", "start", type=Moment(), help="Decisions from this time.")
@click.option("--to", "end", type=Moment(), help="Decisions before this time.")
@output_option
@json_option
@table_options
@database_option
def fairness(
    name: str,
    groups: Path,
    column: str | None,
    reference: str | None,
    start: datetime | None,
    end: datetime | None,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Compare approval rates between groups, and show the characteristics behind a gap.

    The groups are never sent to the database. NAME is the champion at the end of the period;
    NAME@3 is that version.

    \b
    Example:
      scorestream report fairness personal-loan --groups groups.csv --output fairness.html
    """
    from scorestream.reports.fairness import Fairness, compare_groups, fairness_document
    from scorestream.reports.loans import group_labels
    from scorestream.tables import read_table
    from scorestream_registry.models.versions import load_model
    from scorestream_registry.monitoring.groups import count_groups
    from scorestream_registry.monitoring.period import Period, reported_version

    table = read_table(groups, expected=[*_IDS, column or "group"], **reading)
    ids = {id: found for id in _IDS if (found := table.find(id))}
    if not ids:
        raise ScorestreamError(f"{groups} needs a column {' or '.join(_IDS)}")
    others = [other for other in table.columns if other not in ids.values()]
    if not (column or table.find("group") or len(others) == 1):
        raise ScorestreamError(f"name the column of groups in {groups} with --column")
    id_column, period = next(iter(ids)), Period(start, end)
    labels = group_labels(table, id_column, column or table.find("group") or others[0])
    with transaction() as connection:
        version = reported_version(connection, name, period)
        model = load_model(connection, version)
        counts, unmatched = count_groups(connection, version, model, period, id_column, labels)
    if not counts:
        raise ScorestreamError(f"no {id_column} of {groups} has a decision by {version} to compare")
    chosen, shown = compare_groups(model.description, counts, reference)
    result = Fairness(*version, chosen, shown, len(counts) - len(shown), unmatched)
    show(fairness_document(result, model.high_is_bad), result, as_json=as_json, output=output)
