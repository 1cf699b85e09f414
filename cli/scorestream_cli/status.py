"""`scorestream status`."""

from contextlib import closing
from typing import Any

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import cluster, database_option, kafka_option, transaction
from scorestream_cli.common.output import json_option, print_facts, print_json, print_table, say
from scorestream_cli.model.show import print_standings


@click.command()
@json_option
@database_option
@kafka_option
def status(as_json: bool) -> None:
    """Show the schema, the live versions, what each worker uses, lag, and overdue reviews.

    \b
    Example:
      scorestream status
    """
    from scorestream_registry.database.connection import SCHEMA_REVISION
    from scorestream_registry.models.heartbeats import running_workers
    from scorestream_registry.models.status import overdue_reviews, standings

    with transaction() as connection:
        live = [each for each in standings(connection) if each.live or each.scheduled]
        overdue, workers = overdue_reviews(connection, live), running_workers(connection)
    lag = _lag()
    if as_json:
        parts = {"versions": live, "workers": workers, "lag": lag, "overdue_reviews": overdue}
        print_json({"schema": SCHEMA_REVISION, **parts})
        return
    print_facts(
        [
            ("Schema", f"{SCHEMA_REVISION} (up to date)"),
            ("Live versions", sum(bool(each.live) for each in live)),
            ("Workers", sum(not worker.silent for worker in workers)),
            ("Consumer lag", "unknown" if lag is None else f"{lag['total']:,} in {lag['topic']}"),
            ("Reviews overdue", len(overdue)),
        ]
    )
    if live:
        print_standings(live, "Live and scheduled")
    if workers:
        rows = [
            (
                worker.name,
                "silent" if worker.silent else "running",
                worker.seen_at,
                ", ".join(map(str, worker.partitions)),
                ", ".join(f"{v.model}@{v.version} {v.role}" for v in worker.versions),
            )
            for worker in workers
        ]
        print_table(["Worker", "State", "Last seen", "Partitions", "Using"], rows, "Workers")
    if overdue:
        due = [(f"{each.model}@{each.version}", each.owner, each.next_review) for each in overdue]
        print_table(["Version", "Owner", "Review was due"], due, "Reviews overdue")


def _lag() -> dict[str, Any] | None:
    """None, with the reason on standard error, if Kafka cannot be asked."""
    from scorestream_worker.kafka import clients
    from scorestream_worker.kafka.offsets import extents
    from scorestream_worker.kafka.topics import require_topics

    kafka = cluster()
    topic = kafka.topics.name("applications")
    try:
        require_topics(kafka, "applications")
        with closing(clients.consumer(kafka)) as consumer:
            lags = {partition: each.lag for partition, each in extents(consumer, topic).items()}
    except ScorestreamError as error:
        say(f"Warning: the lag is unknown: {error}")
        return None
    return {"group": kafka.group, "topic": topic, "total": sum(lags.values()), "partitions": lags}
