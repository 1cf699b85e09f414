"""One worker: consume, decode, record, publish, commit, and ride out bad days."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing

import msgspec

from scorestream.errors import Outage
from scorestream_registry.audit.batch import Batch
from scorestream_registry.audit.messages import dead_letter_message, decision_messages
from scorestream_registry.audit.recording import Recorded
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.models.heartbeats import HEARTBEAT_SECONDS
from scorestream_worker.kafka.consumer import BatchConsumer
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.kafka.topics import TopicWatch
from scorestream_worker.kafka.transactions import TransactionalPublisher
from scorestream_worker.logs import log
from scorestream_worker.messages.codec import Decoder, Encoder
from scorestream_worker.metrics import Metrics
from scorestream_worker.recorder import Recorder
from scorestream_worker.settings import WorkerSettings

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 2.0
_REPORT_SECONDS = 10.0


class Worker:
    def __init__(
        self, settings: WorkerSettings, metrics: Metrics, stopping: Callable[[], bool]
    ) -> None:
        cluster = settings.cluster
        self._settings, self._topics, self._stopping = settings, cluster.topics, stopping
        self._metrics = metrics
        self._decoder = Decoder(settings.messages, settings.options.model)
        self._encoder = Encoder(settings.messages, cluster.topics)
        self._watch = TopicWatch(cluster)
        self._heartbeat_due = self._report_due = 0.0
        self._assignments_checked = 0
        with ExitStack() as stack:
            self._recorder = stack.enter_context(
                closing(Recorder(settings.database_url, self._watch.stream))
            )
            name = settings.options.transactional_id
            self._publisher = stack.enter_context(
                closing(
                    TransactionalPublisher(cluster, name, stopping) if name else Publisher(cluster)
                )
            )
            # A producer of their own, so that no decision ever waits for a tally.
            self._tallies = stack.enter_context(closing(Publisher(cluster)))
            self._input = stack.enter_context(
                closing(BatchConsumer(cluster, settings.drain, stopping))
            )
            self._resources = stack.pop_all()

    def run(self) -> None:
        """Work until told to stop or, when draining, until the input ends."""
        delay, cause = _FIRST_RETRY_SECONDS, None
        with self._resources:
            while not self._stopping():
                try:
                    if self._step():
                        break
                except Outage as outage:
                    if str(outage) != cause:
                        log.warning("waiting", cause=(cause := str(outage)))
                    self._metrics.loop_completed(self._input.lag(), outage=True)
                    self._back_off(outage, delay)
                    delay = min(2 * delay, _LAST_RETRY_SECONDS)
                else:
                    self._metrics.loop_completed(self._input.lag(), outage=False)
                    if cause:
                        log.info("resumed")
                    delay, cause = _FIRST_RETRY_SECONDS, None
            log.info("stopped", **self._metrics.totals)

    def _step(self) -> bool:
        source, next_offsets = self._input.poll(self._settings.options.batch_size)
        self._heartbeat_if_due()
        if source.offsets:
            self._settle(self._decoder.decode(source), next_offsets)
            return False
        if next_offsets:
            self._recorder.record_empty_offsets(self._input.starts, next_offsets)
        self._input.commit(next_offsets)
        return self._settings.drain and self._input.drained()

    def _settle(self, batch: Batch, next_offsets: dict[int, int]) -> None:
        """Record, publish, then commit. After a crash at any step, the batch can be replayed."""
        recorded = self._recorder.record(batch, self._input.starts, next_offsets)
        self._offer_tallies(recorded)
        if isinstance(self._publisher, TransactionalPublisher):
            with self._publisher.transaction(*self._input.for_transaction(next_offsets)):
                self._publish(batch, recorded)
            self._input.advance(next_offsets)
        else:
            self._publish(batch, recorded)
            self._input.commit(next_offsets)
        self._recorder.record_shadows(recorded)
        self._metrics.settled(batch, recorded)
        _log_dead_letters(batch, recorded)

    def _publish(self, batch: Batch, recorded: Recorded) -> None:
        keys = [application.application_id or None for application in batch.applications]
        decisions = zip(keys, decision_messages(batch, recorded.answers()), strict=True)
        letters = ((keys[x.place], dead_letter_message(batch, x)) for x in recorded.dead_letters)
        for purpose, messages, places in (
            ("decisions", decisions, range(len(keys))),
            ("dead_letters", letters, [letter.place for letter in recorded.dead_letters]),
        ):
            self._publisher.send(
                self._topics.name(purpose),
                self._encoder.encode(purpose, messages),
                self._encoder.headers(batch.source, places),
            )
        self._publisher.wait()

    def _offer_tallies(self, recorded: Recorded) -> None:
        for each in recorded.tallies:
            self._tallies.offer(self._topics.name("tallies"), each.model, msgspec.json.encode(each))

    def _heartbeat_if_due(self) -> None:
        moment = time.monotonic()
        if moment >= self._heartbeat_due or self._assignments_checked != self._input.assignments:
            self._watch.check()
            self._recorder.heartbeat(self._input.starts)
            self._heartbeat_due = moment + HEARTBEAT_SECONDS
            self._assignments_checked = self._input.assignments
        if moment >= self._report_due and self._metrics.totals:
            log.info("progress", **self._metrics.totals)
            self._report_due = moment + _REPORT_SECONDS

    def _back_off(self, outage: Outage, seconds: float) -> None:
        """The next poll is the retry, so the worker keeps its place in the group."""
        self._input.rewind()
        if isinstance(outage, DatabaseUnavailable):
            self._recorder.reset_after_outage()
        self._heartbeat_due = 0.0
        time.sleep(seconds)


def _log_dead_letters(batch: Batch, recorded: Recorded) -> None:
    """One line for each code, so that a flood of poison is no flood of lines."""
    counts = Counter(letter.error.code for letter in recorded.dead_letters)
    examples = {letter.error.code: letter for letter in recorded.dead_letters}
    for code, (place, error, _) in examples.items():
        log.warning(
            "dead_letter",
            code=code,
            count=counts[code],
            field=error.field,
            partition=batch.source.partitions[place],
            offset=batch.source.offsets[place],
        )
