"""Producing messages, and knowing that they arrived."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from scorestream_worker.kafka import clients
from scorestream_worker.settings import Cluster


class Publisher:
    def __init__(self, cluster: Cluster, **settings: Any) -> None:
        self._failures: list[tuple[KafkaError, str | None]] = []
        self._producer = clients.producer(cluster, on_delivery=self._note, **settings)

    def send(
        self,
        topic: str,
        messages: Iterable[tuple[str | None, bytes | None]],
        headers: Iterable[Any] | None = None,
    ) -> None:
        """Queue each key and value, waiting whenever the queue is full. No value, no message."""
        produce = self._producer.produce
        try:
            for (key, value), its in zip(messages, headers or repeat(None), strict=False):
                while value is not None:
                    try:
                        if its:
                            produce(topic, value, key, headers=its)
                        else:
                            produce(topic, value, key)
                        break
                    except BufferError:
                        self._producer.poll(0.05)
        except KafkaException as error:
            raise clients.failure(error.args[0], f"publishing to {topic}") from None

    def offer(self, topic: str, key: str, value: bytes) -> None:
        """Queue a message that nothing waits for, and that may be lost."""
        try:
            self._producer.produce(topic, value, key)
            self._producer.poll(0)
        except (BufferError, KafkaException):
            pass
        self._failures.clear()

    def wait(self) -> None:
        """Return only when the brokers have every queued message."""
        # Each message times out by itself, so this ends. It returns 0 after a failure too.
        while self._producer.flush(1):
            pass
        if self._failures:
            (error, topic), self._failures = self._failures[0], []
            raise clients.failure(error, f"publishing to {topic}")

    def close(self) -> None:
        self._producer.flush(1)
        self._producer.purge(blocking=False)
        self._producer.poll(0)

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failures.append((error, message.topic()))
