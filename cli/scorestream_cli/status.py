"""`scorestream status`."""

from contextlib import closing

import click
import msgspec

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import cluster, database_option, kafka_option, registry
from scorestream_cli.common.output import (
    cell,
    json_option,
    print_facts,
    print_json,
    print_table,
    say,
)
from scorestream_cli.model.show import print_versions, warn_of_missing_fixes
from scorestream_registry.system_status import SystemStatus
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import extents
from scorestream_worker.kafka.topics import require_topics


class Lag(msgspec.Struct, frozen=True):
    """How many applications the workers' consumer group has yet to read."""

    group: str
    topic: str
    total: int
    partitions: dict[int, int]


@click.command()
@json_option
@database_option
@kafka_option
def status(as_json: bool) -> None:
    """Show the schema, live versions, what each worker uses, lag, the outbox and overdue reviews.

    \b
    Example:
      scorestream status
    """
    with registry() as models:
        found = models.status()
    lag = _lag()
    if as_json:
        print_json({**msgspec.structs.asdict(found), "lag": lag})
        return
    print_facts(
        [
            ("Schema", f"{found.schema} (up to date)"),
            ("Live versions", sum(bool(each.live) for each in found.versions)),
            ("Workers", sum(not each.is_server for each in found.running)),
            ("HTTP servers", sum(each.is_server for each in found.running) or None),
            ("Consumer lag", "unknown" if lag is None else f"{lag.total:,} in {lag.topic}"),
            ("Outbox", f"{found.outbox.waiting:,} waiting"),
            ("Reviews overdue", len(found.overdue_reviews)),
            ("Changes under way", "; ".join(found.open_changes) or None),
        ]
    )
    _print_tables(found)
    if found.outbox.unattended:
        say(
            f"Warning: nobody is publishing the outbox, where decisions have waited since "
            f"{cell(found.outbox.oldest)}. Start a worker, or run `scorestream worker --drain`. "
            "If one is running, its log says why."
        )
    warn_of_missing_fixes(found.versions)


def _print_tables(found: SystemStatus) -> None:
    if found.versions:
        print_versions(found.versions, "Live and scheduled")
    if found.workers:
        rows = [
            (
                worker.name,
                "silent" if worker.silent else "running",
                worker.seen_at,
                "HTTP" if worker.is_server else ", ".join(map(str, worker.partitions)),
                ", ".join(f"{each.model}@{each.version} {each.role}" for each in worker.versions),
            )
            for worker in found.workers
        ]
        print_table(["Worker", "State", "Last seen", "Partitions", "Using"], rows, "Workers")
    if found.overdue_reviews:
        due = [
            (f"{each.model}@{each.version}", each.owner, each.next_review)
            for each in found.overdue_reviews
        ]
        print_table(["Version", "Owner", "Review was due"], due, "Reviews overdue")


def _lag() -> Lag | None:
    """None, with the reason on standard error, if Kafka cannot be asked."""
    kafka = cluster()
    topic = kafka.topics.name("applications")
    try:
        require_topics(kafka, "applications")
        with closing(clients.consumer(kafka)) as consumer:
            lags = {partition: each.lag for partition, each in extents(consumer, topic).items()}
    except ScorestreamError as error:
        say(f"Warning: the lag is unknown: {error}")
        return None
    return Lag(kafka.group, topic, sum(lags.values()), lags)
