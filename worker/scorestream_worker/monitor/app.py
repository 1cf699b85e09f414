"""The Faust app: it follows the `tallies` and `outcomes` topics, and publishes to `alerts`.

Faust may replay messages, and loses what it holds in a rebalance. So a tally's message only tells
us to count now; what is counted is the copy that the worker stored with its seal.
"""

import asyncio
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import faust
import msgspec
from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError
from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.tally_totals import SEALS_AT_A_TIME
from scorestream_registry.database.connection import writing
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.monitoring.alerts import Alert
from scorestream_registry.monitoring.loan_outcomes import LoanOutcome, record_outcomes
from scorestream_worker.kafka.topics import require_topics
from scorestream_worker.logs import log, relay_library_errors
from scorestream_worker.monitor.faust_app import faust_app
from scorestream_worker.monitor.metrics import serve_metrics
from scorestream_worker.monitor.outcome_messages import decode_outcome, sending_time
from scorestream_worker.monitor.rounds import MonitorRound
from scorestream_worker.monitor.settings import MonitorSettings
from scorestream_worker.settings import Cluster, Topics

T = TypeVar("T")

# Workers do not wait for a tally's delivery, so we also look without being told.
_SWEEP_SECONDS = 5
# Between rounds, tiny batches gather into one transaction.
_PAUSE_SECONDS = 0.25
_RETRY_SECONDS = 2
_STOP_SECONDS = 10


def run_monitor(engine: Engine, cluster: Cluster, settings: MonitorSettings) -> None:
    """Run until SIGINT or SIGTERM."""

    async def main(folder: str) -> None:
        app = faust_app(cluster.topics.prefix + settings.group, cluster.client, folder)
        await Monitor(app, engine, cluster.topics, settings).run()

    require_topics(cluster, "tallies", "outcomes", "alerts")
    relay_library_errors()
    serve_metrics(engine, settings.metrics_host, settings.metrics_port)
    with tempfile.TemporaryDirectory(prefix="scorestream-monitor-") as folder:
        asyncio.run(main(folder))


class Monitor:
    """Counts tallies, records loan outcomes and publishes alerts, until it is told to stop."""

    def __init__(
        self, app: faust.App, engine: Engine, topics: Topics, settings: MonitorSettings
    ) -> None:
        self._app: Any = app
        self._engine = engine
        self._alerts_topic = topics.name("alerts")
        self._round = MonitorRound(engine, settings.psi_threshold)
        self._tallies_waiting = asyncio.Event()
        self._counted = asyncio.Event()
        self._started = asyncio.Event()
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for name, agent in (("tallies", self._hear_tallies), ("outcomes", self._hear_outcomes)):
            app.agent(app.topic(topics.name(name), allow_empty=True), name=name)(agent)

    async def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._end)
        jobs = [self._serve, self._keep_counting, self._keep_publishing]
        tasks = [asyncio.create_task(self._ending_on_failure(job())) for job in jobs]
        try:
            await self._ended
        finally:
            for task in tasks:
                task.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._app.stop(), _STOP_SECONDS)
            log.info("monitor_stopped")

    def _end(self, error: BaseException | None = None) -> None:
        if self._ended.done():
            return
        if error is None:
            self._ended.set_result(None)
        else:
            self._ended.set_exception(error)

    async def _ending_on_failure(self, job: Awaitable[None]) -> None:
        """Left to itself, Faust would log the error's text and restart the agent for ever."""
        try:
            await job
        except KafkaError as error:
            self._end(ScorestreamError(f"the monitor cannot use Kafka: {error}"))
        except Exception as error:
            self._end(error)

    async def _serve(self) -> None:
        await self._app.start()
        self._started.set()
        log.info("monitor_started", group=self._app.conf.id)
        await self._app.wait_until_stopped()
        raise self._app.crash_reason or ScorestreamError("the monitor lost its connection to Kafka")

    async def _hear_tallies(self, stream: Any) -> None:
        async for _ in stream:
            self._tallies_waiting.set()

    async def _hear_outcomes(self, stream: Any) -> None:
        # `take` would acknowledge a batch even when a shutdown interrupts its recording.
        async for events in stream.noack_take(5_000, within=0.5):
            await self._ending_on_failure(self._record_outcomes(stream, events))

    async def _record_outcomes(self, stream: Any, events: list[Any]) -> None:
        if self._ended.done():
            return
        outcomes = [outcome for event in events if (outcome := _outcome(event.message))]

        def record() -> set[str]:
            with writing(self._engine) as connection:
                return record_outcomes(connection, outcomes).without_decision

        if unknown := await self._retry_in_outage(record):
            log.warning("outcomes_without_decision", count=len(unknown))
        for event in events:
            await stream.ack(event)

    async def _keep_counting(self) -> None:
        swept = -float("inf")
        while True:
            self._tallies_waiting.clear()
            counted = await self._retry_in_outage(self._round.count)
            if time.monotonic() - swept >= _SWEEP_SECONDS:
                await self._retry_in_outage(self._round.count_unrouted)
                await self._retry_in_outage(self._round.listen_for_silence)
                await self._retry_in_outage(self._round.clear_for_ended_versions)
                swept = time.monotonic()
            self._counted.set()
            if counted < SEALS_AT_A_TIME:
                await asyncio.sleep(_PAUSE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._tallies_waiting.wait(), _SWEEP_SECONDS)

    async def _keep_publishing(self) -> None:
        await self._started.wait()
        while await self._counted.wait():
            self._counted.clear()
            if not (alerts := await self._retry_in_outage(self._round.claim_alerts)):
                continue
            try:
                await self._send(alerts)
            except (KafkaError, ProducerSendError) as error:
                log.warning("alerts_not_published", error=type(error).__name__)
            else:
                await self._retry_in_outage(self._round.mark_published, alerts)

    async def _send(self, alerts: list[Alert]) -> None:
        producer = self._app.producer
        for alert in alerts:
            key = (alert.model or "").encode()
            value = msgspec.json.encode(alert)
            await producer.send_and_wait(self._alerts_topic, key, value, None, None, None)
            log.warning(f"alert_{alert.state}", **_fields(alert))

    async def _retry_in_outage(self, work: Callable[..., T], *arguments: object) -> T:
        """Do work on the database, off the event loop, and sit out any outage."""
        while True:
            try:
                return await asyncio.to_thread(work, *arguments)
            except DatabaseUnavailable as error:
                log.warning("database_unavailable", error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)


def _fields(alert: Alert) -> dict[str, object]:
    return {name: getattr(alert, name) for name in ("model", "version", "kind", "message")}


def _outcome(message: Any) -> LoanOutcome | None:
    try:
        return decode_outcome(message.value, sending_time(message.timestamp, datetime.now(UTC)))
    except ScorestreamError as error:
        place = {"partition": message.partition, "offset": message.offset}
        log.warning("outcome_unreadable", error=str(error), **place)
        return None
