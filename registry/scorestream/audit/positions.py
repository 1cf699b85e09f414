"""How far into each partition the audit log reaches, and whether anything has been skipped."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, select

from scorestream.database.bulk import upsert
from scorestream.database.schema.operations import positions
from scorestream.errors import ScorestreamError


class Start(NamedTuple):
    """Where a worker reads on from: the group's own offset, or else the oldest message."""

    offset: int
    committed: bool


def recorded_positions(connection: Connection, group: str, topic: str) -> dict[int, int]:
    query = select(positions.c.partition, positions.c.next_offset).where(
        positions.c.consumer_group == group, positions.c.topic == topic
    )
    return dict(connection.execute(query).tuples().all())


def check_no_gap(
    connection: Connection, group: str, topic: str, starts: Mapping[int, Start]
) -> None:
    """Refuse to read on from beyond what the log has: the messages between would be lost."""
    recorded = recorded_positions(connection, group, topic)
    for partition, start in starts.items():
        reached = recorded.get(partition, 0 if start.committed else start.offset)
        if reached < start.offset:
            raise ScorestreamError(
                f"group {group} is at offset {start.offset} of {topic} partition {partition}, but "
                f"the audit log ends at {reached}: the database was restored or is another one, "
                "or messages were skipped or aged out. Check SCORESTREAM_DATABASE_URL, stop the "
                "workers, and run `scorestream topics resume --reason TEXT`"
            )


def record_positions(
    connection: Connection,
    group: str,
    topic: str,
    next_offsets: Mapping[int, int],
    *,
    rewind: bool = False,
) -> None:
    """A position never falls by itself, since a worker that lost its partition may write late."""
    records = [
        {"consumer_group": group, "topic": topic, "partition": partition, "next_offset": offset}
        for partition, offset in sorted(next_offsets.items())
    ]
    if records:
        upsert(connection, positions, records, only_higher=None if rewind else "next_offset")
