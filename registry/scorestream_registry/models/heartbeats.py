"""Running workers, and the versions that each really uses."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, delete, or_, select

from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.schema.operations import workers
from scorestream_registry.database.session import now

SILENT_AFTER = timedelta(seconds=30)
SERVERS_GROUP = "http"
"""What an HTTP server reports in place of a consumer group."""
_FORGOTTEN_AFTER = timedelta(hours=1)


class InUse(msgspec.Struct, frozen=True):
    """A version that a worker has ready, and its role."""

    model: str
    role: str
    version: int


class RunningWorker(msgspec.Struct, frozen=True):
    """A worker as it last reported. It is `silent` if that was over 30 seconds ago."""

    name: str
    consumer_group: str
    seen_at: datetime
    silent: bool
    partitions: list[int]
    versions: list[InUse]

    @property
    def is_server(self) -> bool:
        """Whether it answers HTTP requests. It then reads no topic, and publishes nothing."""
        return self.consumer_group == SERVERS_GROUP and not self.partitions


def note_worker(
    connection: Connection,
    name: str,
    group: str,
    partitions: Sequence[int],
    versions: Sequence[InUse],
) -> None:
    """Record that a worker is running, on these partitions and with these versions."""
    record = {
        "name": name,
        "consumer_group": group,
        "seen_at": now(connection),
        "partitions": msgspec.json.encode(partitions).decode(),
        "versions": msgspec.json.encode(versions).decode(),
    }
    upsert(connection, workers, [record])


def forget_worker(connection: Connection, name: str) -> None:
    """Remove a worker that is stopping, and any that died long ago."""
    dead = workers.c.seen_at < now(connection) - _FORGOTTEN_AFTER
    connection.execute(delete(workers).where(or_(workers.c.name == name, dead)))


def running_workers(connection: Connection) -> list[RunningWorker]:
    """The workers that have reported in the last hour, by name."""
    moment = now(connection)
    query = select(workers).where(workers.c.seen_at >= moment - _FORGOTTEN_AFTER)
    return [
        RunningWorker(
            row.name,
            row.consumer_group,
            row.seen_at,
            silent=moment - row.seen_at > SILENT_AFTER,
            partitions=msgspec.json.decode(row.partitions),
            versions=msgspec.json.decode(row.versions, type=list[InUse]),
        )
        for row in connection.execute(query.order_by(workers.c.name))
    ]
