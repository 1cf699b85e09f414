"""One worker: consume, decode, record, publish, commit, and ride out bad days."""

import time
from collections.abc import Callable, Set
from contextlib import ExitStack, closing

from scorestream.errors import Outage
from scorestream_registry.audit.batch import Batch, UnreadBatch
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.history import NoHistory
from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_registry.audit.outbox import OutboxHeldUp
from scorestream_registry.audit.positions import Progress
from scorestream_registry.audit.recording import Recorded
from scorestream_registry.database.connection import connect
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_worker.dead_letter_log import log_dead_letters
from scorestream_worker.former_ids import claimed_former_ids, restore_former_ids
from scorestream_worker.heartbeat import Heartbeat, log_problem
from scorestream_worker.kafka.consumer import COMMIT_SECONDS, BatchConsumer
from scorestream_worker.kafka.fetched import Fetched
from scorestream_worker.kafka.topics import TopicWatch
from scorestream_worker.logs import log
from scorestream_worker.messages.codec import Decoder
from scorestream_worker.metrics import WorkerMetrics
from scorestream_worker.outputs import Outputs
from scorestream_worker.settings import WorkerSettings

_FIRST_RETRY_SECONDS = 0.1
_LAST_RETRY_SECONDS = 2.0
_OUTBOX_SECONDS = 0.25
_OUTBOX_BATCH_SIZE = 2000
_HELD_UP_SECONDS = 10.0


class Worker:
    def __init__(
        self, settings: WorkerSettings, metrics: WorkerMetrics, stopping: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._metrics = metrics
        self._stopping = stopping
        self._outbox_due = 0.0
        self._outbox_has_more = False
        self._assignments_checked = 0
        self._decoder = Decoder(settings.messages, settings.options.model)
        self._topic_watch = TopicWatch(settings.cluster)
        self._engine = connect(settings.database_url, worker=True)
        with ExitStack() as stack:
            self._decider = stack.enter_context(closing(Decider(self._engine, log_problem)))
            self._outputs = stack.enter_context(closing(Outputs(settings, self._keep_waiting)))
            consumer = BatchConsumer(settings.cluster, settings.drain, self._keep_waiting)
            self._consumer = stack.enter_context(closing(consumer))
            heartbeat = Heartbeat(self._engine, self._decider, metrics)
            self._heartbeat = stack.enter_context(closing(heartbeat))
            self._resources = stack.pop_all()

    def run(self) -> None:
        """Work until told to stop or, when draining, until the input and the outbox are done."""
        retry_seconds = _FIRST_RETRY_SECONDS
        last_cause = None
        is_drained = False
        with self._resources:
            while not is_drained and not self._stopping():
                try:
                    is_drained = self._turn()
                except Outage as outage:
                    if str(outage) != last_cause:
                        last_cause = str(outage)
                        log.warning("waiting", cause=last_cause)
                    self._back_off(outage, retry_seconds)
                    retry_seconds = min(2 * retry_seconds, _LAST_RETRY_SECONDS)
                else:
                    self._metrics.loop_completed()
                    if last_cause:
                        log.info("resumed")
                    retry_seconds = _FIRST_RETRY_SECONDS
                    last_cause = None
                self._metrics.lag.set(self._consumer.lag())
            log.info("stopped", **self._metrics.totals)

    def _turn(self) -> bool:
        """Do the work that is waiting, and return whether a drain is complete."""
        wait_seconds = 0 if self._outbox_has_more else COMMIT_SECONDS
        fetched = self._consumer.poll(self._settings.options.batch_size, wait_seconds)
        progress = Progress(self._topic_watch.stream, self._consumer.starts, fetched.next_offsets)
        self._heartbeat_if_due(progress._replace(next_offsets={}))
        if fetched:
            self._handle(fetched, progress)
        elif progress.next_offsets:
            self._decider.record_progress(progress)
            self._outputs.commit(self._consumer, progress.next_offsets)
        if self._outbox_has_more or time.monotonic() >= self._outbox_due:
            self._publish_outbox()
        return self._settings.drain and not fetched and self._is_drained()

    def _handle(self, fetched: Fetched, progress: Progress) -> None:
        origin = fetched.to_origin(progress)
        recorded = self._settle(self._decode(origin, fetched.unreadable), progress)
        self._outputs.offer_tallies(recorded)
        self._decider.record_shadows(recorded)
        oldest_ms = min(origin.timestamps_ms)
        self._metrics.settled(recorded, oldest_ms / 1000 if oldest_ms > 0 else None)
        log_dead_letters(recorded.dead_letters, origin.arrivals())

    def _decode(self, origin: KafkaOrigin, unopened: Set[int]) -> Batch | UnreadBatch:
        claims = claimed_former_ids(origin)
        if len(origin.payloads) > NoHistory.part_size and not claims:
            return self._decoder.decode_later(origin, unopened)
        batch = self._decoder.decode(origin, unopened)
        restore_former_ids(self._engine, batch, claims)
        return batch

    def _settle(self, batch: Batch | UnreadBatch, progress: Progress) -> Recorded:
        """Record, publish, then commit. After a crash at any step, the batch can be replayed."""
        recorded = self._decider.decide(batch)
        self._outputs.publish(batch.origin, recorded)
        self._outputs.commit(self._consumer, progress.next_offsets)
        return recorded

    def _publish_outbox(self) -> bool:
        """Publish, then clear. After a crash between the two, the entries are published again.

        Returns whether there were any. The stream goes on past an outbox that is held up.
        """
        self._outbox_has_more = False
        try:
            with self._decider.claim_outbox(_OUTBOX_BATCH_SIZE) as claim:
                if claim.messages:
                    self._outputs.publish_outbox(claim.messages)
                    self._outputs.commit(self._consumer, {})
                    self._metrics.totals["from_outbox"] += len(claim.messages)
        except OutboxHeldUp as error:
            if self._settings.drain and self._consumer.is_drained():
                raise
            log_problem("outbox_held_up", error, None)
            self._outbox_due = time.monotonic() + _HELD_UP_SECONDS
            return False
        self._outbox_has_more = claim.has_more
        self._outbox_due = time.monotonic() + _OUTBOX_SECONDS
        return bool(claim.entry_ids)

    def _is_drained(self) -> bool:
        if not self._consumer.is_drained():
            return False
        if self._publish_outbox():
            return not self._outbox_has_more
        # Another worker may have the claim.
        return self._heartbeat.measure_outbox().count == 0

    def _heartbeat_if_due(self, progress: Progress) -> None:
        """New partitions are checked against the audit log at once."""
        assignments = self._consumer.assignment_count
        if self._heartbeat.is_due() or assignments != self._assignments_checked:
            self._topic_watch.check()
            self._heartbeat.beat(progress)
            self._assignments_checked = assignments

    def _keep_waiting(self) -> bool:
        self._metrics.still_alive()
        return not self._stopping()

    def _back_off(self, outage: Outage, seconds: float) -> None:
        """The next poll is the retry, so the worker keeps its place in the group."""
        self._metrics.loop_completed(outage)
        self._consumer.rewind()
        if isinstance(outage, DatabaseUnavailable):
            self._decider.reset_after_outage()
        self._heartbeat.make_due()
        time.sleep(seconds)
