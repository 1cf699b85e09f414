"""Publishing a batch and committing its offsets in one Kafka transaction."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from threading import Thread

from confluent_kafka import KafkaError

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.origins import Headers
from scorestream_worker.kafka import clients
from scorestream_worker.kafka.clients import (
    CLIENT_EXCEPTIONS,
    REQUEST_SECONDS,
    KeepWaiting,
    kafka_error,
)
from scorestream_worker.kafka.consumer import BatchConsumer
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.logs import log
from scorestream_worker.outages import KafkaUnavailable
from scorestream_worker.settings import Cluster

TimedCall = Callable[[float], object]

# A dead worker's open transaction holds up `read_committed` readers for this long.
_TIMEOUT_MS = 15_000


class TransactionalPublisher(Publisher):
    """What is sent becomes visible at `commit`, together with the offsets, or not at all.

    After an Outage nothing is open, and the batch can be tried again.
    """

    def __init__(self, cluster: Cluster, transactional_id: str, keep_waiting: KeepWaiting) -> None:
        timeout_ms = int(cluster.client.get("transaction.timeout.ms", _TIMEOUT_MS))
        self._cluster = cluster
        self._keep_waiting = keep_waiting
        self._timeout_seconds = timeout_ms / 1000
        self._settings = {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": timeout_ms,
            "message.timeout.ms": cluster.client.get("message.timeout.ms", timeout_ms),
        }
        self._began_at: float | None = None
        self._connect()

    def send(
        self,
        topic: str,
        messages: Iterable[tuple[str | None, bytes | None]],
        headers: Iterable[Headers | None] | None = None,
    ) -> None:
        self._begin()
        super().send(topic, messages, headers)

    def commit(self, consumer: BatchConsumer, next_offsets: Mapping[int, int]) -> None:
        self._begin()
        try:
            if next_offsets:
                send_offsets = partial(
                    self._producer.send_offsets_to_transaction,
                    consumer.topic_partitions(next_offsets),
                    consumer.group_metadata(),
                )
                self._until_done(partial(_abandoning_if_stuck, send_offsets))
            self._until_done(self._producer.commit_transaction)
        except TimeoutError:
            self._connect()
            raise KafkaUnavailable(
                "the group's coordinator did not take a transaction's offsets"
            ) from None
        except CLIENT_EXCEPTIONS as error:
            raise self._failure(kafka_error(error), "committing a transaction") from None
        self._began_at = None
        consumer.advance(next_offsets)

    def _connect(self) -> None:
        """Start a new producer, which fences any other of our name and aborts what it left open."""
        super().__init__(self._cluster, **self._settings)
        self._began_at = None
        try:
            self._until_done(self._producer.init_transactions)
        except CLIENT_EXCEPTIONS as error:
            raise _cannot_go_on(kafka_error(error)) from None

    def _begin(self) -> None:
        if self._began_at is None:
            self._began_at = time.monotonic()
            try:
                self._producer.begin_transaction()
            except CLIENT_EXCEPTIONS as error:
                raise self._failure(kafka_error(error), "beginning a transaction") from None

    def _failure(self, error: KafkaError, doing: str) -> ScorestreamError:
        """Abort the transaction, and return what to raise.

        A broker fences a producer whose transaction timed out, just as it fences one whose name
        another has taken. Only the transaction's age tells the two apart.
        """
        fatal_error = None
        try:
            self._until_done(self._producer.abort_transaction)
        except CLIENT_EXCEPTIONS as abort_error:
            fatal_error = kafka_error(abort_error)
        age_seconds = time.monotonic() - (self._began_at or time.monotonic())
        self._began_at = None
        self._failures.clear()
        if age_seconds >= self._timeout_seconds:
            self.close()
            self._connect()
            return KafkaUnavailable(f"a Kafka transaction timed out while {doing}")
        return _cannot_go_on(fatal_error) if fatal_error else clients.failure(error, doing)

    def _until_done(self, call: TimedCall) -> None:
        """A commit that timed out may yet succeed, so it is tried again and never aborted."""
        while True:
            try:
                call(REQUEST_SECONDS)
                return
            except CLIENT_EXCEPTIONS as exception:
                error = kafka_error(exception)
                if error.txn_requires_abort() or not error.retriable():
                    raise
            if not self._keep_waiting():
                raise KafkaUnavailable(f"Kafka did not finish a transaction: {error.str()}")
            log.warning("waiting", cause=error.str())


def _cannot_go_on(error: KafkaError) -> ScorestreamError:
    return ScorestreamError(
        f"Kafka transactions cannot go on: {error.str()}. Give each worker a "
        "--transactional-id of its own, and start this one again"
    )


def _abandoning_if_stuck(call: TimedCall, seconds: float) -> object:
    """Raise TimeoutError, and leave the call behind, if it overstays its own timeout.

    If the group's coordinator has just died, librdkafka 2.16's `send_offsets_to_transaction`
    waits for that very broker to come back.
    """
    result: Future[object] = Future()

    def run() -> None:
        try:
            result.set_result(call(seconds))
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return result.result(seconds + 2)
