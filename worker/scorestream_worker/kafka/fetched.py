"""The messages of one batch, gathered as columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import cast

from confluent_kafka import Message

from scorestream_registry.audit.origins import Headers, KafkaOrigin
from scorestream_registry.audit.positions import Progress

# What Python spends on a header, besides its name and value.
_HEADER_BYTES = 150


@dataclass
class Fetched:
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    timestamps_ms: list[int] = field(default_factory=list)
    payloads: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] = field(default_factory=list)
    unreadable: set[int] = field(default_factory=set)
    """The indexes of messages whose record batch could not be opened."""
    next_offsets: dict[int, int] = field(default_factory=dict)
    """What to commit once these are settled. It may lie past offsets that hold no message."""
    size_bytes: int = 0
    """After decompression."""

    def __len__(self) -> int:
        return len(self.offsets)

    def add(self, messages: list[Message]) -> None:
        """Add messages, none of which is an error. Their keys are dropped."""
        partitions = cast(list[int], list(map(Message.partition, messages)))
        offsets = cast(list[int], list(map(Message.offset, messages)))
        payloads = list(map(Message.value, messages))
        headers = _read_headers(messages)
        self.partitions += partitions
        self.offsets += offsets
        self.timestamps_ms += map(itemgetter(1), map(Message.timestamp, messages))
        self.payloads += payloads
        self.headers += headers
        self.size_bytes += sum(map(len, filter(None, payloads)))
        self.size_bytes += sum(map(_header_bytes, filter(None, headers)))
        for partition, last in dict(zip(partitions, offsets, strict=True)).items():
            self.next_offsets[partition] = last + 1

    def add_unreadable(self, partition: int, offsets: Iterable[int]) -> None:
        for offset in offsets:
            self.unreadable.add(len(self))
            self.partitions.append(partition)
            self.offsets.append(offset)
            self.timestamps_ms.append(-1)
            self.payloads.append(None)
            self.headers.append(None)
            self.next_offsets[partition] = offset + 1

    def to_origin(self, progress: Progress) -> KafkaOrigin:
        return KafkaOrigin(
            progress.stream.consumer_group,
            progress.stream.topic,
            self.partitions,
            self.offsets,
            self.timestamps_ms,
            self.payloads,
            self.headers if any(self.headers) else (),
            progress=progress,
        )


def _read_headers(messages: list[Message]) -> list[Headers | None]:
    try:
        return cast(list[Headers | None], list(map(Message.headers, messages)))
    except (UnicodeDecodeError, SystemError):
        return list(map(_headers_if_readable, messages))


def _headers_if_readable(message: Message) -> Headers | None:
    """The client cannot give the headers of a message when one's name is not UTF-8."""
    try:
        return cast(Headers | None, message.headers())
    except (UnicodeDecodeError, SystemError):
        return None


def _header_bytes(headers: Headers) -> int:
    return sum(_HEADER_BYTES + len(name) + len(value or b"") for name, value in headers)
