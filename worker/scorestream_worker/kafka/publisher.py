"""Producing messages, and knowing that they arrived."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import repeat

from confluent_kafka import KafkaError, Message

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.origins import Headers
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.clients import CLIENT_EXCEPTIONS, kafka_error
from scorestream_worker.kafka.consumer import BatchConsumer
from scorestream_worker.settings import Cluster


class Publisher:
    def __init__(self, cluster: Cluster, **settings: object) -> None:
        self._failures: list[tuple[KafkaError, str | None]] = []
        self._producer = clients.producer(cluster, on_delivery=self._on_delivery, **settings)

    def send(
        self,
        topic: str,
        messages: Iterable[tuple[str | None, bytes | None]],
        headers: Iterable[Headers | None] | None = None,
    ) -> None:
        """Queue each key and value, waiting whenever the queue is full. No value, no message."""
        produce = self._producer.produce
        try:
            for (key, value), its_headers in zip(messages, headers or repeat(None), strict=False):
                while value is not None:
                    try:
                        if its_headers:
                            produce(topic, value, key, headers=its_headers)  # type: ignore[arg-type]
                        else:
                            produce(topic, value, key)
                        break
                    except BufferError:
                        self._producer.poll(0.05)
        except CLIENT_EXCEPTIONS as error:
            raise self._failure(kafka_error(error), f"publishing to {topic}") from None

    def offer(self, topic: str, key: str, value: bytes) -> None:
        """Queue a message that nothing waits for, and that may be lost."""
        with suppress(BufferError, *CLIENT_EXCEPTIONS):
            self._producer.produce(topic, value, key)
            self._producer.poll(0)
        self._failures.clear()

    def wait(self) -> None:
        """Return only when the brokers have every queued message."""
        try:
            # Each message times out by itself, so this ends. It returns 0 after a failure too.
            while self._producer.flush(1):
                pass
        except CLIENT_EXCEPTIONS as error:
            raise self._failure(kafka_error(error), "publishing") from None
        if self._failures:
            cause, topic = self._failures[0]
            self._failures.clear()
            raise self._failure(cause, f"publishing to {topic}")

    def commit(self, consumer: BatchConsumer, next_offsets: Mapping[int, int]) -> None:
        """Make final what has been delivered, and the offsets of the input that it answers."""
        consumer.commit(next_offsets)

    def close(self) -> None:
        """Never raises, since that would hide the error which is closing us."""
        with suppress(*CLIENT_EXCEPTIONS):
            self._producer.flush(1)
        with suppress(*CLIENT_EXCEPTIONS):
            self._producer.purge(blocking=False)
            self._producer.poll(0)

    def _failure(self, error: KafkaError, doing: str) -> ScorestreamError:
        return clients.failure(error, doing)

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failures.append((error, message.topic()))
