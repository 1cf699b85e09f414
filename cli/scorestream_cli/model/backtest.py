"""`scorestream model backtest`."""

import sys
from datetime import datetime
from pathlib import Path

import click

from scorestream.reports.backtest import (
    Comparison,
    backtest_document,
    backtest_warnings,
    compare_on_table,
)
from scorestream.reports.loans import Target
from scorestream.scoring import Model
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.loan_options import model_file_options, target_options
from scorestream_cli.common.model_argument import is_file, resolve_model
from scorestream_cli.common.options import FILE, Moment, database_option, transaction
from scorestream_cli.common.output import json_option, progress, say
from scorestream_cli.common.table_options import table_options
from scorestream_registry.models.deployments import live_deployments
from scorestream_registry.models.versions import find_version
from scorestream_registry.monitoring.backtest import LogBacktest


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
@click.option("--against-config", type=FILE, help="The model.toml of an --against PMML file.")
@model_file_options
@target_options(required=False)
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
    against_config: Path | None,
    config: Path | None,
    sample: Path | None,
    target: Target | None,
    output: Path | None,
    as_json: bool,
    reading: TableOptions,
) -> None:
    """See how a candidate would have decided: score shift, approvals, swap set and reasons.

    By default it rescores the audit log, which takes the auditor role. Nothing is published.
    The swap set has bad rates where loan outcomes are recorded, or are in the file's --target.

    \b
    Example:
      scorestream model backtest personal-loan@4 --from 2027-01-01 --to 2027-04-01
      scorestream model backtest personal-loan@4 --file applications.csv --output backtest.html
    """
    if file and (recorded or start or end):
        raise click.UsageError("--recorded, --from and --to read the audit log, not --file")
    if target and not file:
        raise click.UsageError("--target is a column of --file")
    if is_file(reference) and recorded:
        raise click.UsageError("a PMML file has no records: leave out --recorded")
    if against_config and not (file and against and is_file(against)):
        raise click.UsageError("--against-config goes with --file and a PMML file as --against")
    candidate = resolve_model(reference, config, sample, **reading)
    against = against or (_only_live_model() if is_file(reference) else reference.partition("@")[0])
    if file:
        source = f"Against {against}, on {file.name}"
        live = resolve_model(against, against_config, sample if against_config else None, **reading)
        table = read_table(
            file, expected=[*live.stored_fields, *candidate.stored_fields], **reading
        )
        with progress("Scoring") as advance:
            comparison = compare_on_table(live, candidate, table, advance, target)
    else:
        source = f"Against the decisions of {against}{', as recorded' if recorded else ''}"
        comparison = _on_log(against, reference if recorded else candidate, start, end)
    result = comparison.result()
    if not result.applications:
        say("There is nothing to compare: try another period, or --file.")
        sys.exit(1)
    show(backtest_document(result, reference, source), result, as_json=as_json, output=output)
    for warning in backtest_warnings(result) if as_json or output else []:
        say(f"Warning: {warning}")


def _only_live_model() -> str:
    with transaction() as connection:
        names = {deployment.model for deployment in live_deployments(connection)}
    if len(names) != 1:
        raise click.UsageError("say with --against which model the file is a candidate for")
    return names.pop()


def _on_log(
    name: str, candidate: Model | str, start: datetime | None, end: datetime | None
) -> Comparison:
    """A candidate that is given by name is compared from its records."""
    with transaction() as connection, progress("Comparing") as advance:
        log = LogBacktest(connection, name, start, end, advance)
        if isinstance(candidate, str):
            version = find_version(connection, candidate)
            log.from_shadow(version)
            log.from_challenger(version)
        else:
            log.rescore(candidate)
    return log.comparison
