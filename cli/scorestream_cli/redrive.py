"""`scorestream redrive`."""

import sys
from datetime import datetime

import click
import msgspec

from scorestream_cli.common.options import (
    Moment,
    cluster,
    database_option,
    kafka_option,
    transaction,
)
from scorestream_cli.common.output import json_option, print_json, print_table, say
from scorestream_cli.common.settings import message_settings, section
from scorestream_registry.audit.redrive import DeadLetterChoice
from scorestream_worker.admin.redrive import redrive_dead_letters
from scorestream_worker.messages.codec import Decoder
from scorestream_worker.settings import WorkerOptions


@click.command()
@click.option("--code", "codes", multiple=True, metavar="CODE", help="Such as unknown_model.")
@click.option("--model", "models", multiple=True, metavar="NAME", help="Sent to this model.")
@click.option("--application", "application_ids", multiple=True, metavar="ID", help="By its id.")
@click.option("--from", "start", type=Moment(), help="Recorded at or after this time.")
@click.option("--to", "end", type=Moment(), help="Recorded before this time.")
@click.option("--dry-run", is_flag=True, help="Count them, and send none.")
@json_option
@database_option
@kafka_option
def redrive(
    codes: tuple[str, ...],
    models: tuple[str, ...],
    application_ids: tuple[str, ...],
    start: datetime | None,
    end: datetime | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Resubmit dead letters after a fix: all of them, or those that the options choose.

    Each is sent as it first arrived. One whose application has since been decided is left out, so
    running this twice decides nothing twice. Use the workers' settings and database login.

    \b
    Example:
      scorestream redrive --code unknown_model --from 2027-01-04 --dry-run
    """
    kafka = cluster()
    decoder = Decoder(message_settings(), section("worker", WorkerOptions).model)
    topic = kafka.topics.name("applications")
    choice = DeadLetterChoice(codes, models, application_ids, start, end)
    with transaction() as connection:
        summary = redrive_dead_letters(connection, kafka, decoder, choice, dry_run=dry_run)
    if as_json:
        print_json(summary)
    elif summary:
        columns = ["Code", "To resubmit" if dry_run else "Resubmitted", "Decided since", "Copies"]
        print_table([*columns, "Hopeless"], map(msgspec.structs.astuple, summary))
    if not summary:
        say(f"No dead letter from {topic} matches. Those of HTTP requests are never redriven.")
        sys.exit(1)
    count = sum(each.resubmitted for each in summary)
    say(f"{'Would resubmit' if dry_run else 'Resubmitted'} {count:,} to {topic}.")
