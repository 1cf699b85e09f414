"""`scorestream model backtest`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import FILE, Moment, database_option, transaction
from scorestream_cli.common.output import json_option, progress, say
from scorestream_cli.common.table_options import TableOptions, table_options

if TYPE_CHECKING:
    from scorestream.reports.backtest import Comparison
    from scorestream.scoring import Model


@click.command()
@click.argument("reference", metavar="MODEL")
@click.option("--file", type=FILE, help="Score this table, not the audit log.")
@click.option("--recorded", is_flag=True, help="Use its records as a shadow or challenger.")
@click.option("--from", "start", type=Moment(), help="The first time of the log to use.")
@click.option("--to", "end", type=Moment(), help="The time up to which the log is used.")
@click.option(
    "--against",
    metavar="MODEL",
    help="Whose decisions, or with --file any MODEL. Default: the candidate's own model.",
)
@click.option("--config", type=FILE, help="The model.toml of a PMML file.")
@click.option("--sample", type=FILE, help="The table on which its baselines are computed.")
@output_option
@json_option
@table_options
@database_option
def backtest(
    reference: str,
    file: Path | None,
    recorded: bool,
    start: datetime | None,
    end: datetime | None,
    against: str | None,
    config: Path | None,
    sample: Path | None,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """See how a candidate would have decided: score shift, approvals, swap set and reasons.

    By default it rescores the audit log, which takes the auditor role. Nothing is published.

    \b
    Example:
      scorestream model backtest personal-loan@4 --from 2027-01-01 --to 2027-04-01
      scorestream model backtest personal-loan@4 --file applications.csv --output backtest.html
    """
    from scorestream.reports.backtest import backtest_document, missing_input_warnings

    if file and (recorded or start or end):
        raise click.UsageError("--recorded, --from and --to read the audit log, not --file")
    if is_file(reference) and recorded:
        raise click.UsageError("a PMML file has no records: leave out --recorded")
    candidate = resolve_model(reference, config, sample, **reading)
    against = against or (_only_live_model() if is_file(reference) else reference.partition("@")[0])
    if file:
        source = f"Against {against}, on {file.name}"
        comparison = _on_file(resolve_model(against), candidate, file, reading)
    else:
        source = f"Against the decisions of {against}{', as recorded' if recorded else ''}"
        comparison = _on_log(against, reference if recorded else candidate, start, end)
    result = comparison.result()
    if not result.applications:
        say("There is nothing to compare: try another period, or --file.")
        sys.exit(1)
    show(backtest_document(result, reference, source), result, as_json=as_json, output=output)
    for warning in missing_input_warnings(result) if as_json or output else []:
        say(f"Warning: {warning}")


def _only_live_model() -> str:
    from scorestream_registry.models.deployments import live_deployments

    with transaction() as connection:
        names = {deployment.model for deployment in live_deployments(connection)}
    if len(names) != 1:
        raise click.UsageError("say with --against which model the file is a candidate for")
    return names.pop()


def _on_file(live: "Model", candidate: "Model", file: Path, reading: TableOptions) -> "Comparison":
    from scorestream.reports.backtest import compare_on_table
    from scorestream.tables import read_table

    table = read_table(file, expected=[*live.stored_fields, *candidate.stored_fields], **reading)
    with progress("Scoring") as advance:
        return compare_on_table(live, candidate, table, advance)


def _on_log(
    name: str, candidate: "Model | str", start: datetime | None, end: datetime | None
) -> "Comparison":
    """A candidate that is given by name is compared from its records."""
    from scorestream_registry.models.versions import find_version
    from scorestream_registry.monitoring.backtest import LogBacktest

    with transaction() as connection, progress("Comparing") as advance:
        log = LogBacktest(connection, name, start, end, advance)
        if isinstance(candidate, str):
            version = find_version(connection, candidate)
            log.from_shadow(version)
            log.from_challenger(version)
        else:
            log.rescore(candidate)
    return log.comparison
