"""Asking the brokers where a topic's partitions begin and end, and where a group stands."""

from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException, TopicPartition

from scorestream_worker.kafka.clients import REQUEST_SECONDS, failure
from scorestream_worker.outages import KafkaUnavailable


class Extent(NamedTuple):
    """A partition's oldest offset, the one after its newest, and the group's, if it has one."""

    first: int
    end: int
    committed: int | None

    @property
    def next_offset(self) -> int:
        return self.first if self.committed is None else self.committed

    @property
    def lag(self) -> int:
        return max(0, self.end - self.next_offset)


def extents(
    consumer: Consumer, topic: str, partitions: Iterable[int] | None = None
) -> dict[int, Extent]:
    """Return the extent of these partitions, or of all, for the consumer's group."""
    found = {}
    try:
        if partitions is None:
            partitions = consumer.list_topics(topic, REQUEST_SECONDS).topics[topic].partitions
        asked = [TopicPartition(topic, partition) for partition in sorted(partitions)]
        for each in consumer.committed(asked, REQUEST_SECONDS) if asked else []:
            if each.error:
                raise KafkaException(each.error)
            bounds = consumer.get_watermark_offsets(each, REQUEST_SECONDS)
            if bounds is None:
                raise KafkaUnavailable(f"Kafka timed out while reading the offsets of {topic}")
            found[each.partition] = Extent(*bounds, each.offset if each.offset >= 0 else None)
    except KafkaException as error:
        raise failure(error.args[0], f"reading the offsets of {topic}") from None
    return found
