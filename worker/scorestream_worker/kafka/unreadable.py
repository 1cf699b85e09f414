"""Record batches that the client cannot open, such as one that decompresses past its limit.

The client names only such a batch's first offset, and fetches it again for ever.
"""

from contextlib import closing

from confluent_kafka import Consumer, KafkaError, TopicPartition

from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import extents
from scorestream_worker.outages import KafkaUnavailable
from scorestream_worker.settings import Cluster

UNREADABLE_BATCH_ERRORS = (
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
)
_PROBE_SECONDS = 20


def unreadable_offsets(cluster: Cluster, batch_start: TopicPartition, position: int) -> range:
    """Return the offsets of the batch, from `position` on.

    A fetch at any offset inside the batch gives the same error, so its end is found by searching.
    Raises KafkaUnavailable if the batch can be read after all.
    """
    settings = {"enable.partition.eof": True, "fetch.error.backoff.ms": 50}
    partition = batch_start.partition
    first = max(position, batch_start.offset)
    with closing(clients.consumer(cluster, **settings)) as probe:
        if not _is_in_batch(probe, batch_start, first):
            raise KafkaUnavailable(f"Kafka sent a damaged copy of {batch_start.topic}")
        inside = first
        outside = extents(probe, batch_start.topic, [partition])[partition].end
        stride = 1
        while outside - inside > 1:
            offset = min(inside + stride, (inside + outside) // 2)
            if _is_in_batch(probe, batch_start, offset):
                inside = offset
                stride *= 2
            else:
                outside = offset
    return range(first, inside + 1)


def _is_in_batch(probe: Consumer, batch_start: TopicPartition, offset: int) -> bool:
    probe.assign([TopicPartition(batch_start.topic, batch_start.partition, offset)])
    message = probe.poll(_PROBE_SECONDS)
    probe.unassign()
    if message is None:
        raise KafkaUnavailable(f"Kafka timed out while reading {batch_start.topic}")
    error = message.error()
    if error is None or error.code() == KafkaError._PARTITION_EOF:
        return False
    if error.code() not in UNREADABLE_BATCH_ERRORS:
        raise clients.failure(error, f"reading {batch_start.topic}")
    return message.offset() == batch_start.offset
