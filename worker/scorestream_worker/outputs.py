"""A worker's output topics: decisions, dead letters and tallies."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from scorestream_registry.audit.origins import Headers, KafkaOrigin, Origin
from scorestream_registry.audit.outbox import OutboxMessage
from scorestream_registry.audit.recording import Recorded
from scorestream_worker.kafka.clients import KeepWaiting
from scorestream_worker.kafka.consumer import BatchConsumer
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.kafka.transactions import TransactionalPublisher
from scorestream_worker.logs import log, redacted_traceback
from scorestream_worker.messages.codec import Encoder, Keyed
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES
from scorestream_worker.settings import WorkerSettings


class Outputs:
    """Publishes in the configured format, and in Kafka transactions if those are asked for."""

    def __init__(self, settings: WorkerSettings, keep_waiting: KeepWaiting) -> None:
        cluster = settings.cluster
        self._topics = cluster.topics
        self._encoder = Encoder(settings.messages, cluster.topics)
        self._publisher: Publisher
        if transactional_id := settings.options.transactional_id:
            self._publisher = TransactionalPublisher(cluster, transactional_id, keep_waiting)
        else:
            self._publisher = Publisher(cluster)
        # A producer of their own, so that no decision ever waits for a tally.
        self._tally_publisher = Publisher(cluster)

    def publish(self, origin: Origin, recorded: Recorded) -> None:
        """Return once the brokers have the answer to each message of a batch from Kafka."""
        assert isinstance(origin, KafkaOrigin)
        keys = recorded.application_ids
        decisions = zip(keys, recorded.messages, strict=True)
        self._send("decisions", decisions, self._encoder.headers(origin, range(len(keys))))
        if letters := recorded.dead_letters:
            self._send(
                "dead_letters",
                ((keys[letter.index] or None, letter.message) for letter in letters),
                self._encoder.headers(origin, (letter.index for letter in letters)),
            )
        self._publisher.wait()

    def publish_outbox(self, messages: Sequence[OutboxMessage]) -> None:
        """Return once the brokers have these decisions, each application's in order."""
        self._publisher.send(
            self._topics.name("decisions"), map(self._encode_from_outbox, messages)
        )
        self._publisher.wait()

    def commit(self, consumer: BatchConsumer, next_offsets: Mapping[int, int]) -> None:
        """Make final what has been published, and the offsets of the input that it answers."""
        self._publisher.commit(consumer, next_offsets)

    def offer_tallies(self, recorded: Recorded) -> None:
        """Nothing waits for these. The monitor finds any that are lost in SQL."""
        for tally in recorded.tallies:
            message = msgspec.json.encode(tally)
            self._tally_publisher.offer(self._topics.name("tallies"), tally.model, message)

    def close(self) -> None:
        self._tally_publisher.close()
        self._publisher.close()

    def _encode_from_outbox(self, waiting: OutboxMessage) -> Keyed:
        """Staff word some of these. One that can never be sent must not hold up the others."""
        try:
            (encoded,) = self._encoder.encode("decisions", [waiting])
        except Exception as error:
            log.error("outbox_message_dropped", **redacted_traceback(error))
            return None, None
        if len(waiting.application_id) + len(waiting.message) > MAX_MESSAGE_BYTES:
            log.error("outbox_message_dropped", size_bytes=len(waiting.message))
            return None, None
        return encoded

    def _send(
        self, purpose: str, messages: Iterable[Keyed], headers: Iterable[Headers] | None = None
    ) -> None:
        encoded = self._encoder.encode(purpose, messages)
        self._publisher.send(self._topics.name(purpose), encoded, headers)
