"""The lender's side of the topics: sends applications, and hears decisions and alerts."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from scorestream.errors import ScorestreamError
from scorestream_cli.demo.applicants import Features, application, ids
from scorestream_cli.demo.services import PARTITIONS, DemoServices
from scorestream_worker.kafka import clients

_PATIENCE_SECONDS = 90
_TICK_SECONDS = 0.02

Message = dict[str, Any]


class Traffic:
    def __init__(self, services: DemoServices) -> None:
        self._services = services
        self._topics = services.cluster.topics
        self._ids = ids("A")
        self.alerts: list[Message] = []
        self._producer = clients.producer(services.cluster, **{"linger.ms": 1})
        self._consumer = clients.consumer(services.cluster, **{"group.id": "demo"})
        self._consumer.assign(
            [
                TopicPartition(self._topics.name(purpose), partition, OFFSET_BEGINNING)
                for purpose in ("decisions", "dead_letters", "alerts")
                for partition in range(PARTITIONS)
            ]
        )

    def exchange(self, applicants: Sequence[Features], seconds: float) -> Iterator[list[Message]]:
        """Send applications evenly over some seconds, and yield answers until all have come."""
        started = time.monotonic()
        sent = 0
        answered = 0
        for answers in self._keep_listening("decisions"):
            due = int(len(applicants) * (time.monotonic() - started) / seconds) + 1
            for features in applicants[sent:due]:
                message = application(next(self._ids), features)
                self._producer.produce(self._topics.applications, msgspec.json.encode(message))
                sent += 1
            answered += len(answers)
            yield answers
            if answered >= len(applicants):
                return

    def await_drift(self) -> list[Message]:
        """Wait until the monitor says that a characteristic has moved, and return all alerts."""
        for _ in self._keep_listening("alert"):
            if any(alert["kind"] == "characteristic_psi" for alert in self.alerts):
                break
        return self.alerts

    def listen(self) -> list[Message]:
        """Wait a moment, and return the decisions and dead letters that came. Alerts are kept."""
        self._services.check_running()
        answers: list[Message] = []
        for message in self._consumer.consume(1000, _TICK_SECONDS):
            if not message.error() and (payload := message.value()):
                heard = self.alerts if message.topic() == self._topics.alerts else answers
                heard.append(msgspec.json.decode(payload))
        return answers

    def close(self) -> None:
        self._consumer.close()
        self._producer.flush(1)

    def _keep_listening(self, awaited: str) -> Iterator[list[Message]]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield self.listen()
        raise ScorestreamError(
            f"the {awaited} did not come: see the logs in {self._services.folder}"
        )
