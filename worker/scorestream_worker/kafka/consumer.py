"""Reading the input topic in batches, and committing only what has been settled."""

import time
from collections.abc import Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit.positions import HOW_TO_RESUME, Start
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.clients import KeepWaiting
from scorestream_worker.kafka.fetched import Fetched
from scorestream_worker.kafka.offsets import Extent, extents
from scorestream_worker.kafka.unreadable import UNREADABLE_BATCH_ERRORS, unreadable_offsets
from scorestream_worker.logs import log
from scorestream_worker.settings import Cluster

# Parsed, JSON can take thirty times as much room.
MAX_BATCH_BYTES = 6 * 1024 * 1024
COMMIT_SECONDS = 0.1
# Sizes are known only once messages are taken, so a batch is taken in slices.
_FIRST_SLICE = 16
_LARGEST_SLICE = 256


class BatchConsumer:
    """A member of the consumer group. No message is held from one `poll` to the next."""

    def __init__(self, cluster: Cluster, drain: bool, keep_waiting: KeepWaiting) -> None:
        self.topic = cluster.topics.name("applications")
        self.starts: dict[int, Start] = {}
        """For each partition that is ours, where its unsettled messages begin."""
        self.assignment_count = 0
        self._cluster = cluster
        self._keep_waiting = keep_waiting
        self._rebalanced = False
        self._closing = False
        self._uncommitted: dict[int, int] = {}
        self._commit_under_way = False
        self._commit_due = 0.0
        self._consumer = clients.consumer(
            cluster, on_commit=self._on_commit, **{"enable.partition.eof": True}
        )
        self._extents_at_start = extents(self._consumer, self.topic) if drain else {}
        self._consumer.subscribe(
            [self.topic],
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def poll(self, max_messages: int, wait_seconds: float) -> Fetched:
        """Wait for a first message, then take what else has arrived, as far as a batch holds."""
        self._commit_if_due()
        self._rebalanced = False
        fetched = Fetched()
        messages = self._take(1, wait_seconds)
        slice_size = _FIRST_SLICE
        while messages and not self._rebalanced and self._add(messages, fetched, max_messages):
            room = min(max_messages - len(fetched), _room_for_more(fetched))
            messages = self._take(min(slice_size, room), 0) if room > 0 else []
            slice_size = min(2 * slice_size, _LARGEST_SLICE)
        if self._rebalanced and (messages or fetched.next_offsets):
            # Some may have been fetched before their partition went to another worker.
            self.rewind()
            return Fetched()
        return fetched

    def advance(self, next_offsets: Mapping[int, int]) -> None:
        """Note that everything before these offsets is settled, and committed by other means."""
        self.starts = self.starts | {p: Start(offset, True) for p, offset in next_offsets.items()}

    def commit(self, next_offsets: Mapping[int, int]) -> None:
        """Note that everything before these offsets is settled. They reach Kafka soon after.

        Nothing waits for that: after a crash, at worst, stored decisions are published again.
        """
        self.advance(next_offsets)
        self._uncommitted |= next_offsets
        self._commit_if_due()

    def group_metadata(self) -> object:
        """Return the proof, for a transaction, that our partitions are still ours."""
        return self._consumer.consumer_group_metadata()

    def topic_partitions(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, *each) for each in offsets.items()]

    def rewind(self) -> None:
        """Go back to the first unsettled messages, which the next commit would otherwise bury."""
        self._seek({})

    def lag(self) -> int:
        """As of the latest fetch, so it asks the brokers nothing."""
        lag = 0
        for partition, start in self.starts.items():
            asked = TopicPartition(self.topic, partition)
            _, end = self._consumer.get_watermark_offsets(asked, cached=True)
            lag += max(0, end - start.offset)
        return lag

    def is_drained(self) -> bool:
        """Whether the whole group has committed all that the topic held when we started."""
        if not self.assignment_count or self._uncommitted:
            return False
        ends = {partition: extent.end for partition, extent in self._extents_at_start.items()}
        if any(start.offset < ends.get(p, 0) for p, start in self.starts.items()):
            return False
        others = extents(self._consumer, self.topic, ends.keys() - self.starts.keys())
        return all(extent.next_offset >= ends[p] for p, extent in others.items())

    def close(self) -> None:
        """Commit what is settled, and leave the group."""
        self._closing = True
        self._consumer.close()

    def _take(self, count: int, wait_seconds: float) -> list[Message]:
        try:
            return self._consumer.consume(count, wait_seconds)
        except clients.CLIENT_EXCEPTIONS as error:
            raise clients.failure(clients.kafka_error(error), f"reading {self.topic}") from None

    def _add(self, messages: list[Message], fetched: Fetched, max_messages: int) -> bool:
        """Add messages and events to the batch. Return whether it can take more after them."""
        if not any(map(Message.error, messages)):
            fetched.add(messages)
            return True
        first_unadded = 0
        for index, message in enumerate(messages):
            if (error := message.error()) is None:
                continue
            fetched.add(messages[first_unadded:index])
            first_unadded = index + 1
            partition = message.partition()
            offset = message.offset()
            if partition is None or offset is None or partition not in self.starts:
                self._raise_unless_end(error, partition)
            elif error.code() in UNREADABLE_BATCH_ERRORS:
                self._add_unreadable(partition, offset, fetched, max_messages)
                return False
            else:
                self._raise_unless_end(error, partition)
                # Transaction markers and aborted messages may lie before the partition's end.
                if offset > self._position(partition, fetched.next_offsets):
                    fetched.next_offsets[partition] = offset
        fetched.add(messages[first_unadded:])
        return True

    def _raise_unless_end(self, error: KafkaError, partition: int | None) -> None:
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise ScorestreamError(
                f"the next offset of {self.topic} partition {partition} is not in the topic: "
                "messages aged out unread, or the topic was recreated. " + HOW_TO_RESUME
            )
        if error.code() != KafkaError._PARTITION_EOF:
            raise clients.failure(error, f"reading {self.topic}")

    def _add_unreadable(
        self, partition: int, first_offset: int, fetched: Fetched, max_messages: int
    ) -> None:
        """Account for each offset of a record batch that cannot be opened, and move past them."""
        batch_start = TopicPartition(self.topic, partition, first_offset)
        position = self._position(partition, fetched.next_offsets)
        offsets = unreadable_offsets(self._cluster, batch_start, position)
        fetched.add_unreadable(partition, offsets[: max_messages - len(fetched)])
        # In every partition, since the rest of the slice is dropped.
        self._seek(fetched.next_offsets)

    def _position(self, partition: int, next_offsets: Mapping[int, int]) -> int:
        return next_offsets.get(partition, self.starts[partition].offset)

    def _seek(self, next_offsets: Mapping[int, int]) -> None:
        positions = {p: self._position(p, next_offsets) for p in self.starts}
        for position in self.topic_partitions(positions):
            try:
                self._consumer.seek(position)
            except KafkaException as error:
                # A partition that is not being fetched yet will begin at its start anyway.
                if error.args[0].code() not in (KafkaError._STATE, KafkaError._UNKNOWN_PARTITION):
                    raise ScorestreamError(f"could not seek back: {error.args[0].str()}") from None

    def _commit_if_due(self) -> None:
        """One commit is under way at a time, so that none overtakes another."""
        if not self._uncommitted or self._commit_under_way or time.monotonic() < self._commit_due:
            return
        self._consumer.commit(offsets=self.topic_partitions(self._uncommitted), asynchronous=True)
        self._commit_under_way = True
        self._commit_due = time.monotonic() + COMMIT_SECONDS

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        """What failed, or has moved on meanwhile, goes with the next commit."""
        self._commit_under_way = False
        if error:
            log.warning("commit_failed", detail=error.str())
            return
        for each in partitions:
            if not each.error and self._uncommitted.get(each.partition) == each.offset:
                del self._uncommitted[each.partition]

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """A new group starts at the beginning: `auto.offset.reset` would hide a later loss."""
        self._rebalanced = True
        found = self._wait_for_extents([each.partition for each in partitions])
        if found is None:
            return
        for each in partitions:
            each.offset = found[each.partition].next_offset
        self.starts = self.starts | {
            partition: Start(extent.next_offset, extent.committed is not None)
            for partition, extent in found.items()
        }
        try:
            consumer.incremental_assign(partitions)
        except KafkaException:
            # The group uses an eager assignor, and the client offers no way to ask.
            consumer.assign(partitions)
        self.assignment_count += 1
        log.info("assigned", partitions=sorted(self.starts))

    def _wait_for_extents(self, partitions: list[int]) -> dict[int, Extent] | None:
        """Return None if we are leaving anyway. An assignment may arrive even while we close."""
        while not self._closing and self._keep_waiting():
            try:
                return extents(self._consumer, self.topic, partitions)
            except Outage as error:
                log.warning("waiting", cause=str(error))
                time.sleep(0.5)
        return None

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Closing revokes too."""
        if self._uncommitted:
            try:
                offsets = self.topic_partitions(self._uncommitted)
                consumer.commit(offsets=offsets, asynchronous=False)
            except KafkaException as error:
                log.warning("commit_failed", detail=error.args[0].str())
        self._on_lost(consumer, partitions)

    def _on_lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._rebalanced = True
        lost = {each.partition for each in partitions}
        self.starts = {p: start for p, start in self.starts.items() if p not in lost}
        self._uncommitted = {p: offset for p, offset in self._uncommitted.items() if p not in lost}


def _room_for_more(fetched: Fetched) -> int:
    """Return how many more messages, of the size seen so far, fit within MAX_BATCH_BYTES."""
    average_bytes = fetched.size_bytes // max(1, len(fetched)) + 1
    return (MAX_BATCH_BYTES - fetched.size_bytes) // average_bytes
