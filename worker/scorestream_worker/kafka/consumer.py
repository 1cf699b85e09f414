"""Reading the input topic in batches, and committing only what has been settled."""

import time
from collections.abc import Callable
from operator import itemgetter

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit.batch import Source
from scorestream_registry.audit.positions import HOW_TO_RESUME, Start
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.offsets import Extent, extents
from scorestream_worker.logs import log
from scorestream_worker.messages.headers import read_headers
from scorestream_worker.settings import Cluster

# consume() waits out its time even with a message in hand, so it gets only what is left of a turn.
_TURN_SECONDS = 0.01


class BatchConsumer:
    """A member of the consumer group. No message is held from one `poll` to the next."""

    def __init__(self, cluster: Cluster, drain: bool, stopping: Callable[[], bool]) -> None:
        self.group, self.topic = cluster.group, cluster.topics.name("applications")
        self.starts: dict[int, Start] = {}
        """For each partition that is ours, where its unsettled messages begin."""
        self.assignments = 0
        self._stopping = stopping
        self._rebalanced = self._closing = self._committing = False
        self._turn_ends = 0.0
        self._uncommitted: dict[int, int] = {}
        self._consumer = clients.consumer(
            cluster, on_commit=self._committed, **{"enable.partition.eof": drain}
        )
        self._ends = extents(self._consumer, self.topic) if drain else {}
        self._consumer.subscribe(
            [self.topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
        )

    def poll(self, size: int) -> tuple[Source, dict[int, int]]:
        """Some messages, and the offsets to commit once they are settled."""
        self._rebalanced = False
        messages = self._consumer.consume(size, max(0, self._turn_ends - time.monotonic()))
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        if self._rebalanced and messages:
            # Some may have been fetched before their partition went to another worker.
            messages = []
            self.rewind()
        next_offsets: dict[int, int] = {}
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_data(message, next_offsets)]
        partitions: list[int] = list(map(Message.partition, messages))  # type: ignore[arg-type]
        offsets: list[int] = list(map(Message.offset, messages))  # type: ignore[arg-type]
        for partition, last in dict(zip(partitions, offsets, strict=True)).items():
            next_offsets[partition] = max(last + 1, next_offsets.get(partition, 0))
        times = list(map(itemgetter(1), map(Message.timestamp, messages)))
        payloads = list(map(Message.value, messages))
        headers = read_headers(messages)
        source = Source(self.group, self.topic, partitions, offsets, times, payloads, headers)
        return source, next_offsets

    def for_transaction(self, next_offsets: dict[int, int]) -> tuple[list[TopicPartition], object]:
        """The offsets, and the proof that their partitions are still ours."""
        return self._listed(next_offsets), self._consumer.consumer_group_metadata()

    def advance(self, next_offsets: dict[int, int]) -> None:
        self.starts |= {partition: Start(at, True) for partition, at in next_offsets.items()}

    def commit(self, next_offsets: dict[int, int]) -> None:
        """Nothing waits for a commit: at worst its batch is repeated.

        One is under way at a time, so that none overtakes another. What it leaves, or fails to
        commit, goes at a later call.
        """
        self.advance(next_offsets)
        self._uncommitted |= next_offsets
        if self._uncommitted and not self._committing:
            self._consumer.commit(offsets=self._listed(self._uncommitted), asynchronous=True)
            self._committing = True

    def rewind(self) -> None:
        """Go back to the first unsettled messages, which the next commit would otherwise bury."""
        for partition, start in self.starts.items():
            try:
                self._consumer.seek(TopicPartition(self.topic, partition, start.offset))
            except KafkaException as error:
                # A partition that is not being fetched yet will begin at its start anyway.
                if error.args[0].code() not in (KafkaError._STATE, KafkaError._UNKNOWN_PARTITION):
                    raise ScorestreamError(f"could not seek back: {error.args[0].str()}") from None

    def lag(self) -> int:
        """As of the latest fetch, so it asks the brokers nothing."""
        lag = 0
        for partition, start in self.starts.items():
            asked = TopicPartition(self.topic, partition)
            _, end = self._consumer.get_watermark_offsets(asked, cached=True)
            lag += max(0, end - start.offset)
        return lag

    def drained(self) -> bool:
        """Whether the whole group has committed all that the topic held when we started."""
        if not self.assignments or self._uncommitted:
            return False
        if any(p in self._ends and self._ends[p].end > at.offset for p, at in self.starts.items()):
            return False
        others = extents(self._consumer, self.topic, self._ends.keys() - self.starts.keys())
        return all(other.next_offset >= self._ends[p].end for p, other in others.items())

    def close(self) -> None:
        self._closing = True
        self._consumer.close()

    def _listed(self, offsets: dict[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, *each) for each in offsets.items()]

    def _committed(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        self._committing = False
        if error:
            log.warning("commit_failed", detail=error.str())
            return
        for each in partitions:
            if not each.error and self._uncommitted.get(each.partition) == each.offset:
                del self._uncommitted[each.partition]

    def _is_data(self, message: Message, next_offsets: dict[int, int]) -> bool:
        error, partition, offset = message.error(), message.partition(), message.offset()
        if error is None:
            return True
        if error.code() == KafkaError._PARTITION_EOF:
            # Transaction markers and aborted messages may lie between the last message and here.
            if partition in self.starts and offset and offset > self.starts[partition].offset:
                next_offsets[partition] = offset
            return False
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise ScorestreamError(
                f"the next offset of {self.topic} partition {partition} is not in the topic: "
                "messages aged out unread, or the topic was recreated. " + HOW_TO_RESUME
            )
        raise clients.failure(error, f"reading {self.topic}")

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """A new group starts at the beginning: `auto.offset.reset` would hide a later loss."""
        self._rebalanced = True
        found = self._extents([each.partition for each in partitions])
        if found is None:
            return
        for each in partitions:
            extent = found[each.partition]
            each.offset = extent.next_offset
            self.starts[each.partition] = Start(extent.next_offset, extent.committed is not None)
        try:
            consumer.incremental_assign(partitions)
        except KafkaException:
            # The group uses an eager assignor, and the client offers no way to ask.
            consumer.assign(partitions)
        self.assignments += 1
        log.info("assigned", partitions=sorted(self.starts))

    def _extents(self, partitions: list[int]) -> dict[int, Extent] | None:
        """None if we are leaving anyway. An assignment may arrive even while we close."""
        while not self._closing and not self._stopping():
            try:
                return extents(self._consumer, self.topic, partitions)
            except Outage as error:
                log.warning("waiting", cause=str(error))
                time.sleep(0.5)
        return None

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Closing revokes too."""
        if self._uncommitted:
            try:
                consumer.commit(offsets=self._listed(self._uncommitted), asynchronous=False)
            except KafkaException as error:
                log.warning("commit_failed", detail=error.args[0].str())
        self._lost(consumer, partitions)

    def _lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._rebalanced = True
        for each in partitions:
            self.starts.pop(each.partition, None)
            self._uncommitted.pop(each.partition, None)
