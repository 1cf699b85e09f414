"""Where a batch of applications came from: a Kafka topic, HTTP requests, or `audit redecide`.

An origin names the chain that seals the batch, gives each dead letter its identity, and says how
the decisions reach Kafka. A message is known by its index in the batch.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from scorestream_registry.audit.positions import Progress

T = TypeVar("T")
Headers = list[tuple[str, bytes | None]]


class Oversized(NamedTuple):
    """The whole of a message of which only a prefix was kept: its length and its SHA-256."""

    length: int
    digest: bytes


class FirstFailure(NamedTuple):
    """The first dead letter of a redriven message. Times are in microseconds since 2000."""

    offset: int | None
    received_at: int
    failed_at: int


class Arrivals(NamedTuple):
    """Where and when each message arrived. A list is None if the origin has no such thing."""

    topic: str | None = None
    partitions: Sequence[int] | None = None
    offsets: Sequence[int] | None = None
    timestamps_ms: Sequence[int] | None = None
    first_failures: Mapping[int, FirstFailure] = {}


@dataclass(kw_only=True)
class Origin(ABC):
    oversized: Mapping[int, Oversized] = field(default_factory=dict)
    redriven: Mapping[int, bytes] = field(default_factory=dict)
    """For a message that `redrive` sent, the key of the dead letter that it came from."""
    progress: Progress | None = None
    """How far the batch takes its consumer group. It is recorded with the batch."""

    @property
    @abstractmethod
    def chain(self) -> str:
        """The name of the chain that seals the batch."""

    @property
    def uses_outbox(self) -> bool:
        """Whether new decisions are left in the outbox, for a worker to publish."""
        return True

    @abstractmethod
    def payload(self, index: int) -> bytes | None:
        """The message as it arrived, which a dead letter keeps."""

    def arrivals(self) -> Arrivals:
        return Arrivals()

    def summary(self) -> dict[str, object]:
        """What the batch's seal says about the origin. It is kept for ever, so it names nobody."""
        return {}

    def dead_letter_identity(self, index: int, model: str, event_id: str, code: str) -> bytes:
        """Bytes that are equal when the same message fails again, so that it is stored once."""
        named = "\0".join(["", type(self).__name__, model, event_id, code, ""])
        return named.encode() + self._content(index)

    def _content(self, index: int) -> bytes:
        if whole := self.oversized.get(index):
            return whole.digest
        return self.payload(index) or b""


@dataclass
class KafkaOrigin(Origin):
    """Messages that a worker read from a topic. The worker publishes their decisions itself."""

    group: str
    topic: str
    partitions: list[int]
    offsets: list[int]
    timestamps_ms: list[int]
    payloads: list[bytes | None]
    headers: Sequence[Headers | None] = ()
    """Empty if no message has any."""

    @property
    def chain(self) -> str:
        """A partition has one reader at a time, so workers do not wait for each other."""
        return f"{self.topic}/{min(self.partitions)}"

    @property
    def uses_outbox(self) -> bool:
        return False

    def payload(self, index: int) -> bytes | None:
        return self.payloads[index]

    def part(self, part: slice) -> "KafkaOrigin":
        """The origin of some of the messages, numbered afresh."""
        if part.stop - part.start >= len(self.payloads):
            return self
        return KafkaOrigin(
            self.group,
            self.topic,
            self.partitions[part],
            self.offsets[part],
            self.timestamps_ms[part],
            self.payloads[part],
            self.headers[part],
            oversized=within(part, self.oversized),
            redriven=within(part, self.redriven),
        )

    def arrivals(self) -> Arrivals:
        return Arrivals(self.topic, self.partitions, self.offsets, self.timestamps_ms)

    def summary(self) -> dict[str, object]:
        """The group, and each partition with the first and last offset that were read."""
        spans = [
            (
                partition,
                self.offsets[self.partitions.index(partition)],
                self.offsets[-1 - self.partitions[::-1].index(partition)],
            )
            for partition in sorted(set(self.partitions))
        ]
        return {"group": self.group, "spans": spans}

    def dead_letter_identity(self, index: int, model: str, event_id: str, code: str) -> bytes:
        """A position alone would not do: offsets start again when a topic is recreated."""
        position = struct.pack("!iq", self.partitions[index], self.offsets[index])
        return self.topic.encode() + b"\0" + position + self._content(index)


@dataclass
class HttpOrigin(Origin):
    """Requests that one server process decides together."""

    server: str
    """Names the chain. Processes that share a name take turns, and each new name adds a chain."""
    payloads: Sequence[bytes | None]
    publish: bool = True
    """False where no worker runs, so that nothing piles up in the outbox."""

    @property
    def chain(self) -> str:
        return f"http:{self.server}"

    @property
    def uses_outbox(self) -> bool:
        return self.publish

    def payload(self, index: int) -> bytes | None:
        return self.payloads[index]


@dataclass
class RedecideOrigin(Origin):
    """Stored applications that are decided again."""

    reason: str
    actor: str | None = None
    replaces: Sequence[bytes] = ()
    """For each application, the key of its decision. It is skipped if that no longer stands."""

    @property
    def chain(self) -> str:
        return "audit:redecide"

    def payload(self, index: int) -> None:
        return None

    def summary(self) -> dict[str, object]:
        return {"reason": self.reason, "actor": self.actor}


def within(part: slice, by_index: Mapping[int, T]) -> dict[int, T]:
    """What belongs to some messages of a batch, by their indexes among themselves."""
    indexes = range(part.start, part.stop) if by_index else ()
    return {index - part.start: by_index[index] for index in indexes if index in by_index}
