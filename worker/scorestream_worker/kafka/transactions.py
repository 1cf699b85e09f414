"""Publishing a batch and committing its offsets in one Kafka transaction."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from threading import Thread

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from scorestream.errors import Outage, ScorestreamError
from scorestream_worker.kafka.clients import REQUEST_SECONDS
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.logs import log
from scorestream_worker.settings import Cluster

# A dead worker's open transaction holds up `read_committed` readers for this long.
_TIMEOUTS = {"transaction.timeout.ms": 15_000, "message.timeout.ms": 15_000}


class TransactionalPublisher(Publisher):
    def __init__(self, cluster: Cluster, transactional_id: str, stopping: Callable[[], bool]):
        self._cluster, self._stopping = cluster, stopping
        self._settings = {key: cluster.client.get(key, value) for key, value in _TIMEOUTS.items()}
        self._settings["transactional.id"] = transactional_id
        self._connect()

    def _connect(self) -> None:
        """A new producer. It fences any earlier one of our name, and aborts what that left open."""
        super().__init__(self._cluster, **self._settings)
        self._until_done(self._producer.init_transactions)

    @contextmanager
    def transaction(self, offsets: list[TopicPartition], group_metadata: object) -> Iterator[None]:
        """What is sent inside becomes visible together with the offsets, or not at all."""
        self._until_done(lambda _: self._producer.begin_transaction())
        try:
            yield
            self._commit(offsets, group_metadata)
        except TimeoutError:
            self._connect()
            raise Outage("the group's coordinator did not take a transaction's offsets") from None
        except Outage:
            self._until_done(self._producer.abort_transaction)
            self._failures.clear()
            raise

    def _commit(self, offsets: list[TopicPartition], group_metadata: object) -> None:
        send_offsets = self._producer.send_offsets_to_transaction
        self._until_done(partial(_in_time, partial(send_offsets, offsets, group_metadata)))
        self._until_done(self._producer.commit_transaction)

    def _until_done(self, call: Callable[[float], object]) -> None:
        """A commit that timed out may yet succeed, so it is tried again and never aborted."""
        while True:
            try:
                call(REQUEST_SECONDS)
                return
            except KafkaException as exception:
                error: KafkaError = exception.args[0]
            if error.txn_requires_abort():
                raise Outage(f"a Kafka transaction failed: {error.str()}")
            if not error.retriable() or self._stopping():
                raise ScorestreamError(
                    f"Kafka transactions cannot go on: {error.str()}. Give each worker a "
                    "--transactional-id of its own, and start this one again"
                )
            log.warning("waiting", cause=error.str())


def _in_time(call: Callable[[float], object], seconds: float) -> object:
    """Raises TimeoutError, and leaves the call behind, if it overstays its own timeout.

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
