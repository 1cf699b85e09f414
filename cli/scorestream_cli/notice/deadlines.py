"""`scorestream notice sent` and `due`."""

import sys
from datetime import datetime
from pathlib import Path

import click

from scorestream.errors import ScorestreamError
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.options import FILE, Moment, database, database_option
from scorestream_cli.common.output import json_option, say
from scorestream_cli.common.records import model_option, show_records, table_output_option
from scorestream_cli.common.table_options import table_options
from scorestream_registry.compliance.notices.sending import MANIFEST_COLUMNS
from scorestream_registry.notice_desk import Due, NoticeDesk, SentLate, WithdrawnLetter


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--manifest", type=FILE, help="A table with a letter_id column, instead of ids.")
@click.option("--at", type=Moment(), help="When it went out, if not now.")
@click.option("--channel", help="How it went out, such as post or email.")
@model_option
@table_options
@database_option
def sent(
    ids: tuple[str, ...],
    manifest: Path | None,
    at: datetime | None,
    channel: str | None,
    model: str | None,
    reading: TableOptions,
) -> None:
    """Record that letters went out, which stops their clocks.

    An ID is a letter's or an application's. Exits 1 if only some could be recorded.

    \b
    Example:
      scorestream notice sent A00017 L-7F3A-91C2-0B5E-44D1 --channel post
      scorestream notice sent --manifest outbox/manifest.csv
    """
    if bool(ids) == bool(manifest):
        raise click.UsageError("give either letters' or applications' ids, or --manifest")
    if manifest and model:
        raise click.UsageError("a manifest names its letters exactly: leave out --model")
    with database() as engine:
        desk = NoticeDesk(engine)
        if manifest:
            table = read_table(manifest, expected=MANIFEST_COLUMNS, **reading)
            report = desk.record_manifest(table, at=at, channel=channel)
        else:
            report = desk.record_sent(ids, at=at, channel=channel, model=model)
    for warning in report.warnings:
        say(f"Warning: {warning}.")
    for given_id, problem in report.not_recorded:
        say(f"{given_id or 'A row with no letter_id'} was not recorded: {problem}")
    if report.not_recorded and not (report.recorded or report.repeated):
        raise ScorestreamError("nothing was recorded")
    say(f"Recorded as sent: {report.recorded}.")
    if report.repeated:
        say(f"Recorded before: {report.repeated}.")
    if report.not_recorded:
        sys.exit(1)


@click.command()
@click.option(
    "--overdue", is_flag=True, help="Only those past their day. Exits 1 if there are any."
)
@click.option("--late", is_flag=True, help="Instead, the notices that went out after their day.")
@click.option("--withdrawn", is_flag=True, help="Instead, unsent letters that are no longer true.")
@click.option("--model", help="Only this model's applications.")
@table_output_option
@json_option
@database_option
def due(
    overdue: bool,
    late: bool,
    withdrawn: bool,
    model: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """List unsent notices, open referrals and unscored applications, the most urgent first.

    \b
    Example:
      scorestream notice due --overdue
      scorestream notice due --late
    """
    if overdue + late + withdrawn > 1:
        raise click.UsageError("--overdue, --late and --withdrawn are separate lists: ask for one")
    with database() as engine:
        desk = NoticeDesk(engine)
        if late:
            late_letters = desk.sent_late(model=model)
            show_records(SentLate, late_letters, as_json=as_json, output=output)
            say(f"Sent late: {len(late_letters):,}.")
        elif withdrawn:
            withdrawn_letters = desk.withdrawn(model=model)
            show_records(WithdrawnLetter, withdrawn_letters, as_json=as_json, output=output)
            say(f"Withdrawn: {len(withdrawn_letters):,}.")
        else:
            waiting = desk.all_due(model=model)
            past = [row for row in waiting if row.overdue]
            show_records(Due, past if overdue else waiting, as_json=as_json, output=output)
            say(f"Waiting: {len(waiting):,}. Past their day: {len(past):,}.")
            if overdue and past:
                sys.exit(1)
