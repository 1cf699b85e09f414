"""The upkeep of any process that has a `Decider`."""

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
# Tending costs as much as ten small batches. It comes sooner when there is news, or a backlog.
_TEND_SECONDS = 5.0
_MOST_DECISIONS_UNTENDED = 1_000
_OUTBOX_SECONDS = 5.0
_REPORT_SECONDS = 10.0
_OVERDUE_SECONDS = 300.0


class Heartbeat:
    """Loads what is live each second, and has the database tended on a thread of its own.

    At first, and after a failure, it tends in the caller's thread, which thus gets the error.
    """

    def __init__(self, engine: Engine, decider: Decider, metrics: Metrics) -> None:
        self._engine = engine
        self._decider = decider
        self._metrics = metrics
        self._in_use: list[InUse] = []
        self._thread: threading.Thread | None = None
        self._tended: ProcessReport | None = None
        """What the database was last told, unless that failed."""
        self._beat_due = 0.0
        self._tend_due = 0.0
        self._tend_due_decisions = 0
        self._outbox_due = 0.0
        self._report_due = 0.0
        self._warning_due = 0.0

    def is_due(self) -> bool:
        return self._tended is None or time.monotonic() >= self._beat_due

    def make_due(self) -> None:
        self._beat_due = self._tend_due = 0.0

    def close(self) -> None:
        """Wait for the tending that is under way."""
        if self._thread:
            self._thread.join()

    def beat(self, progress: Progress | None = None) -> None:
        """Load what is live, tell `status` of this process, and update the metrics and the log."""
        now = time.monotonic()
        free_failed_batches()
        report = self._decider.refresh(progress)
        self._tend_if_due(report)
        in_use = report.in_use
        if in_use != self._in_use:
            log.info("live", versions=[f"{v.model}@{v.version} {v.role}" for v in in_use])
            self._metrics.versions_in_use(in_use)
            self._in_use = in_use
        if now >= self._report_due and self._metrics.totals:
            log.info("progress", **self._metrics.totals)
            self._report_due = now + _REPORT_SECONDS
        self._beat_due = time.monotonic() + _BEAT_SECONDS

    def _tend_if_due(self, report: ProcessReport) -> None:
        if self._thread and self._thread.is_alive():
            return
        decisions = self._metrics.totals["decisions"]
        is_due = time.monotonic() >= self._tend_due or decisions >= self._tend_due_decisions
        if self._tended and not is_due and not report.has_news_since(self._tended):
            return
        self._tend_due = time.monotonic() + _TEND_SECONDS
        self._tend_due_decisions = decisions + _MOST_DECISIONS_UNTENDED
        self._decider.forget_feature_names()
        if self._tended is None:
            self._tend(report)
            return
        self._thread = threading.Thread(target=self._try_to_tend, args=[report], daemon=True)
        self._thread.start()

    def _try_to_tend(self, report: ProcessReport) -> None:
        try:
            self._tend(report)
        except Exception as error:
            log_problem("tending_failed", error, None)
            self._tended = None

    def _tend(self, report: ProcessReport) -> None:
        self._decider.tend(report)
        if time.monotonic() >= self._outbox_due:
            self.measure_outbox()
            self._outbox_due = time.monotonic() + _OUTBOX_SECONDS
        self._tended = report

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
                fix="start a worker, or see its log. Without Kafka, set [serve] publish = false",
            )
            self._warning_due = time.monotonic() + _OVERDUE_SECONDS
        return backlog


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
