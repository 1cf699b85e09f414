"""How far into each partition the audit log reaches, and whether anything has been skipped."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Connection,
    Executable,
    bindparam,
    cast,
    delete,
    func,
    literal,
    null,
    select,
    union_all,
    update,
)

from scorestream.errors import ScorestreamError
from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.operations import position_resets, positions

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


class Progress(NamedTuple):
    """What a worker has read of a stream, by partition."""

    stream: Stream
    starts: Mapping[int, Start]
    """Where it began to read this batch, in each partition that it owns."""
    next_offsets: Mapping[int, int]
    """Where it will read on, in the partitions in which it has moved."""

    def follows_on(self) -> bool:
        """Whether the group had read before in each of those, so that the log has its position."""
        starts = self.starts
        return all(each in starts and starts[each].committed for each in self.next_offsets)


_position = positions.c
_reset = position_resets.c
_POSITIONS_THEN_RESETS: Executable = union_all(
    select(
        literal(0).label("reset_id"),
        *_position["consumer_group", "partition", "next_offset"],
        null().label("from_offset"),
    ).where(_position.topic == bindparam("topic"), _position.topic_id == bindparam("topic_id")),
    select(*_reset["id", "consumer_group", "partition", "next_offset", "from_offset"]).where(
        _reset.topic == bindparam("topic"), _reset.topic_id == bindparam("topic_id")
    ),
).order_by("reset_id")


class Positions:
    """The next offset of each partition: `own` for the stream's group, `furthest` for any.

    A reset counts from when it is committed, although only a later batch applies it.
    """

    def __init__(self, connection: Connection, stream: Stream) -> None:
        self._stream = stream
        self.own: dict[int, int] = {}
        self.furthest: dict[int, int] = {}
        stored: dict[tuple[str, int], int] = {}
        reset: dict[tuple[str, int], int] = {}
        for row in connection.execute(_POSITIONS_THEN_RESETS, stream._asdict()).all():
            place = row.consumer_group, row.partition
            if not row.reset_id:
                stored[place] = row.next_offset
            elif row.from_offset == stored.get(place):
                reset[place] = row.next_offset
        for (group, partition), offset in (stored | reset).items():
            self.furthest[partition] = max(offset, self.furthest.get(partition, 0))
            if group == stream.consumer_group:
                self.own[partition] = offset

    def read_before(self, starts: Mapping[int, Start]) -> dict[int, int]:
        """How far any group has got, in the partitions where that is beyond our start."""
        reached = self.furthest.items()
        return {p: at for p, at in reached if p not in starts or starts[p].offset < at}

    def check_no_gap(self, starts: Mapping[int, Start]) -> None:
        """Refuse to read on from beyond what the log has: the messages between would be lost."""
        group, topic, _ = self._stream
        for partition, start in starts.items():
            reached = self.own.get(partition, 0 if start.committed else start.offset)
            if reached < start.offset:
                raise ScorestreamError(
                    f"group {group} is at offset {start.offset} of {topic} partition {partition}, "
                    f"but the audit log ends at {reached}: this is a restored database or the "
                    f"wrong one, or messages were skipped or aged out. {HOW_TO_RESUME}"
                )


def record_positions(
    connection: Connection, stream: Stream, next_offsets: Mapping[int, int]
) -> None:
    """A position never falls by itself, since a worker that lost its partition may write late."""
    if next_offsets:
        _apply_resets(connection, stream, list(next_offsets))
        upsert(connection, positions, _rows(stream, next_offsets), only_higher="next_offset")


def _apply_resets(connection: Connection, stream: Stream, partitions: list[int]) -> None:
    of_stream = delete(position_resets).filter_by(**stream._asdict())
    taking = of_stream.where(_reset.partition.in_(partitions)).returning(position_resets)
    # By partition, as positions are always locked. Of two resets from one offset the later counts.
    taken = sorted(connection.execute(taking), key=lambda reset: (reset.partition, -reset.id))
    for reset in taken:
        moving = update(positions).filter_by(
            **stream._asdict(), partition=reset.partition, next_offset=reset.from_offset
        )
        connection.execute(moving.values(next_offset=reset.next_offset))


def reset_positions(
    connection: Connection, stream: Stream, next_offsets: Mapping[int, int]
) -> None:
    """Move positions either way. PostgreSQL refuses while a worker is reading the partition."""
    if not is_postgresql(connection):
        upsert(connection, positions, _rows(stream, next_offsets))
        return
    for partition, offset in sorted(next_offsets.items()):
        connection.execute(
            select(func.reset_position(*stream, partition, cast(offset, BigInteger)))
        )


def _rows(stream: Stream, next_offsets: Mapping[int, int]) -> list[dict[str, object]]:
    return [
        {**stream._asdict(), "partition": partition, "next_offset": offset}
        for partition, offset in sorted(next_offsets.items())
    ]
