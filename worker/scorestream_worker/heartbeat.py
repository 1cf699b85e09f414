"""The upkeep that any process with a `Decider` does about once a second."""

import threading
import time

from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream.runtime import free_failed_batches
from scorestream_registry.audit import outbox
from scorestream_registry.audit.decider import Decider, ProcessReport
from scorestream_registry.audit.outbox import Backlog
from scorestream_registry.audit.positions import Progress
from scorestream_registry.database.connection import reading
from scorestream_registry.models.heartbeats import InUse
from scorestream_registry.models.versions import VersionId
from scorestream_worker.logs import log, redacted_traceback
from scorestream_worker.metrics import Metrics

_BEAT_SECONDS = 1.0
_OUTBOX_SECONDS = 5.0
_REPORT_SECONDS = 10.0
_OVERDUE_SECONDS = 300.0


class Heartbeat:
    def __init__(self, engine: Engine, decider: Decider, metrics: Metrics) -> None:
        self._engine = engine
        self._decider = decider
        self._metrics = metrics
        self._in_use: list[InUse] = []
        self._beat_due = 0.0
        self._outbox_due = 0.0
        self._report_due = 0.0
        self._warning_due = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._beat_due

    def make_due(self) -> None:
        self._beat_due = 0.0

    def beat(self, progress: Progress | None = None) -> None:
        """Load what is live, tell `status` of this process, and update the metrics and the log."""
        now = time.monotonic()
        free_failed_batches()
        report = self._decider.refresh(progress)
        self._tend(report)
        in_use = report.in_use
        if in_use != self._in_use:
            log.info("live", versions=[f"{v.model}@{v.version} {v.role}" for v in in_use])
            self._metrics.versions_in_use(in_use)
            self._in_use = in_use
        if now >= self._report_due and self._metrics.totals:
            log.info("progress", **self._metrics.totals)
            self._report_due = now + _REPORT_SECONDS
        self._beat_due = time.monotonic() + _BEAT_SECONDS

    def _tend(self, report: ProcessReport) -> None:
        self._decider.tend(report)
        if time.monotonic() >= self._outbox_due:
            self.measure_outbox()
            self._outbox_due = time.monotonic() + _OUTBOX_SECONDS

    def measure_outbox(self) -> Backlog:
        """Export the outbox's backlog, and warn now and then if nothing is publishing it."""
        with reading(self._engine) as connection:
            backlog = outbox.backlog(connection)
        age_seconds = max(0, time.time() - backlog.oldest.timestamp()) if backlog.oldest else 0
        self._metrics.outbox_measured(backlog.count, age_seconds)
        if age_seconds > _OVERDUE_SECONDS and time.monotonic() >= self._warning_due:
            log.warning(
                "outbox_not_published",
                count=backlog.count,
                oldest_seconds=round(age_seconds),
                fix="start a worker that can reach Kafka, or set [serve] publish = false",
            )
            self._warning_due = time.monotonic() + _OVERDUE_SECONDS
        return backlog


class BackgroundHeartbeat(Heartbeat):
    """Does the database's upkeep on a thread of its own, so that no request waits for it.

    At first, and after a failure, it works in the caller's thread, which thus gets the error.
    """

    def __init__(self, engine: Engine, decider: Decider, metrics: Metrics) -> None:
        super().__init__(engine, decider, metrics)
        self._thread: threading.Thread | None = None
        self._succeeded = False

    def wait(self) -> None:
        """Wait for the upkeep that is under way."""
        if self._thread:
            self._thread.join()

    def is_due(self) -> bool:
        return super().is_due() and not (self._thread and self._thread.is_alive())

    def _tend(self, report: ProcessReport) -> None:
        if self._succeeded:
            self._thread = threading.Thread(target=self._try, args=[report], daemon=True)
            self._thread.start()
        else:
            super()._tend(report)
            self._succeeded = True

    def _try(self, report: ProcessReport) -> None:
        try:
            super()._tend(report)
        except Exception:
            self._succeeded = False
            self.make_due()


def log_problem(event: str, error: Exception | None, version: VersionId | None) -> None:
    """Log something that a `Decider` has got past. Only our own errors' text is free of data."""
    details: dict[str, object] = {}
    if isinstance(error, ScorestreamError):
        details["cause"] = str(error)
    elif error:
        details = redacted_traceback(error)
    if version:
        details["version"] = str(version)
    log.error(event, **details)
