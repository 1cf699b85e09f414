"""`scorestream submit`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from scorestream.errors import InvalidApplication
from scorestream.tables import TableOptions, read_table
from scorestream_cli.common.options import FILE, cluster, database_option, kafka_option, transaction
from scorestream_cli.common.output import progress, say
from scorestream_cli.common.table_options import table_options
from scorestream_worker.admin.submit import Submission, receiving_versions
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.kafka.topics import require_topics


@click.command()
@click.argument("name")
@click.argument("file", type=FILE)
@table_options
@database_option
@kafka_option
def submit(name: str, file: Path, reading: TableOptions) -> None:
    """Publish a table's rows as applications for the model NAME.

    FILE needs the column application_id. Without a column event_id, one is derived from all that
    a row sends, so submitting a file twice decides nothing twice.

    \b
    Example:
      scorestream submit personal-loan applications.csv
    """
    with transaction() as connection:
        versions = receiving_versions(connection, name)
    table = read_table(file, expected=["application_id", *versions[0].stored_fields], **reading)
    submission = Submission(name, versions, table)
    kafka = cluster()
    require_topics(kafka, "applications")

    def report(line: int, error: InvalidApplication) -> None:
        say(f"{file} line {line}: {error}")

    topic = kafka.topics.name("applications")
    with closing(Publisher(kafka)) as publisher, progress("Submitting") as advance:
        submission.publish(publisher, topic, report, advance)
    errors = submission.errors
    sent = "1 application" if submission.sent == 1 else f"{submission.sent:,} applications"
    say(f"Submitted {sent} to {topic}; {errors:,} {'row' if errors == 1 else 'rows'} in error.")
    sys.exit(1 if errors else 0)
