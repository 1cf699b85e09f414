"""`scorestream topics`."""

import click
import msgspec

from scorestream_cli.common.options import (
    cluster,
    database,
    database_option,
    kafka_option,
    reason_option,
)
from scorestream_cli.common.output import json_option, print_json, print_table, say
from scorestream_worker.admin.resume import resume_group
from scorestream_worker.kafka.topics import RETENTION_DAYS, create_topics, require_topics

COUNT = click.IntRange(min=1)


@click.group()
def topics() -> None:
    """Create the Kafka topics, or move the workers' offsets after a restore.

    \b
    Example:
      scorestream topics create
    """


@topics.command()
@click.option("--partitions", type=COUNT, default=4, show_default=True, help="For each topic.")
@click.option("--replication-factor", type=COUNT, help="Default: 3, or every broker if fewer.")
@click.option(
    "--retention-days",
    type=COUNT,
    default=RETENTION_DAYS,
    show_default=True,
    help="How long messages are kept. Tallies are kept for a day.",
)
@json_option
@kafka_option
def create(
    partitions: int, replication_factor: int | None, retention_days: int, as_json: bool
) -> None:
    """Create the topics that are missing. Existing ones are left as they are.

    \b
    Example:
      scorestream topics create --partitions 12
    """
    created = create_topics(cluster(), partitions, replication_factor, retention_days)
    states = {name: "created" if is_new else "exists" for name, is_new in created.items()}
    if as_json:
        print_json([{"topic": name, "state": state} for name, state in states.items()])
    else:
        print_table(["Topic", "State"], states.items())


@topics.command()
@reason_option
@click.option("--dry-run", is_flag=True, help="Show the moves, and make none.")
@json_option
@database_option
@kafka_option
def resume(reason: str, dry_run: bool, as_json: bool) -> None:
    """Move stopped workers back to the first message that the audit log may lack.

    For after a restored database, skipped or aged-out offsets, or a recreated topic.

    \b
    Example:
      scorestream topics resume --reason "Database restored to 02:00"
    """
    require_topics(cluster(), "applications")
    with database() as engine:
        plan = resume_group(engine, cluster(), reason, dry_run=dry_run)
    if as_json:
        print_json(plan)
    else:
        columns = ["Partition", "Committed", "Recorded", "Resumes at", "Lost"]
        print_table(columns, map(msgspec.structs.astuple, plan))
    if lost := sum(step.lost for step in plan):
        say(f"Up to {lost} messages left the topic unrecorded: have their producers resend them.")
    say("Nothing was moved." if dry_run else "The workers can be started again.")
