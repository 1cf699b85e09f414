"""How far into each partition the audit log reaches, and whether anything has been skipped."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from scorestream.database.bulk import upsert
from scorestream.database.schema.operations import positions
from scorestream.errors import ScorestreamError

HOW_TO_RESUME = "Stop the workers, and run `scorestream topics resume --reason TEXT`"


class Stream(NamedTuple):
    """A topic as one group reads it. Recreated, a topic has a new id and its offsets restart."""

    consumer_group: str
    topic: str
    topic_id: str


class Start(NamedTuple):
    """Where a worker reads on from: the group's own offset, or else the oldest message."""

    offset: int
    committed: bool


_RECORDED = select(positions).filter_by(**{name: bindparam(name) for name in Stream._fields})
_FURTHEST = (
    select(positions.c.partition, func.max(positions.c.next_offset))
    .filter_by(topic=bindparam("topic"), topic_id=bindparam("topic_id"))
    .group_by(positions.c.partition)
)


def recorded_positions(connection: Connection, stream: Stream) -> dict[int, int]:
    rows = connection.execute(_RECORDED, stream._asdict())
    return {row.partition: row.next_offset for row in rows}


def read_before(
    connection: Connection, stream: Stream, starts: Mapping[int, Start]
) -> dict[int, int]:
    """How far any group has got, in the partitions where that is beyond our start."""
    rows = connection.execute(_FURTHEST, stream._asdict())
    return {p: reached for p, reached in rows if p not in starts or starts[p].offset < reached}


def check_no_gap(connection: Connection, stream: Stream, starts: Mapping[int, Start]) -> None:
    """Refuse to read on from beyond what the log has: the messages between would be lost."""
    recorded = recorded_positions(connection, stream)
    for partition, start in starts.items():
        reached = recorded.get(partition, 0 if start.committed else start.offset)
        if reached < start.offset:
            raise ScorestreamError(
                f"group {stream.consumer_group} is at offset {start.offset} of {stream.topic} "
                f"partition {partition}, but the audit log ends at {reached}: this is a restored "
                f"database or the wrong one, or messages were skipped or aged out. {HOW_TO_RESUME}"
            )


def record_positions(
    connection: Connection, stream: Stream, next_offsets: Mapping[int, int], *, rewind: bool = False
) -> None:
    """A position never falls by itself, since a worker that lost its partition may write late."""
    rows = [
        {**stream._asdict(), "partition": partition, "next_offset": offset}
        for partition, offset in sorted(next_offsets.items())
    ]
    if rows:
        upsert(connection, positions, rows, only_higher=None if rewind else "next_offset")
