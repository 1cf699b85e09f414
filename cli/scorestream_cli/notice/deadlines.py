"""`scorestream notice sent` and `due`."""

import sys
from datetime import datetime
from pathlib import Path

import click

from scorestream_cli.common.options import Moment, database_option, transaction
from scorestream_cli.common.output import json_option, say
from scorestream_cli.common.records import model_option, show_records, table_output_option


@click.command()
@click.argument("application_ids", metavar="APPLICATION_ID...", nargs=-1, required=True)
@click.option("--at", type=Moment(), help="When it went out, if not now.")
@click.option("--channel", help="How it went out, such as post or email.")
@model_option
@database_option
def sent(
    application_ids: tuple[str, ...], at: datetime | None, channel: str | None, model: str | None
) -> None:
    """Record that each application's latest notice went out. This stops its clock.

    \b
    Example:
      scorestream notice sent A00017 A00021 --channel post
    """
    from scorestream_registry.compliance.notices.issuing import record_sendings

    with transaction(write=True) as connection:
        recorded = record_sendings(connection, application_ids, at=at, channel=channel, model=model)
    for notice, first_sent in recorded:
        if first_sent.date() > notice.due_on:
            say(f"Warning: {notice.application_id} went out late: it was due by {notice.due_on}.")
    say(f"Recorded as sent: {len(recorded)}.")


@click.command()
@click.option(
    "--overdue", is_flag=True, help="Only those past their day. Exits 1 if there are any."
)
@click.option("--late", is_flag=True, help="Instead, the notices that went out after their day.")
@click.option("--model", help="Only this model's applications.")
@table_output_option
@json_option
@database_option
def due(overdue: bool, late: bool, model: str | None, output: Path | None, as_json: bool) -> None:
    """List unsent notices, open referrals and unscored applications, the most urgent first.

    \b
    Example:
      scorestream notice due --overdue
      scorestream notice due --late
    """
    from scorestream_registry.compliance.notices import deadlines
    from scorestream_registry.database.session import now

    if overdue and late:
        raise click.UsageError("--overdue and --late are two lists: ask for one at a time")
    if late:
        with transaction() as connection:
            deadlines.check_model(connection, model)
            sent_late = deadlines.sent_late(connection, model)
        show_records(deadlines.SentLate, sent_late, as_json=as_json, output=output)
        say(f"Sent late: {len(sent_late):,}.")
        return
    with transaction() as connection:
        deadlines.check_model(connection, model)
        waiting = deadlines.due(connection, now(connection).date(), model)
    past = [each for each in waiting if each.overdue]
    show_records(deadlines.Due, past if overdue else waiting, as_json=as_json, output=output)
    say(f"Waiting: {len(waiting):,}. Past their day: {len(past):,}.")
    if overdue and past:
        sys.exit(1)
