"""The upkeep that any process with a `Decider` does about once a second."""

import time

from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream_registry.audit import outbox
from scorestream_registry.audit.decider import Decider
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
        in_use = self._decider.heartbeat(progress)
        if in_use != self._in_use:
            log.info("live", versions=[f"{v.model}@{v.version} {v.role}" for v in in_use])
            self._metrics.versions_in_use(in_use)
            self._in_use = in_use
        if now >= self._outbox_due:
            self.measure_outbox()
            self._outbox_due = now + _OUTBOX_SECONDS
        if now >= self._report_due and self._metrics.totals:
            log.info("progress", **self._metrics.totals)
            self._report_due = now + _REPORT_SECONDS
        self._beat_due = time.monotonic() + _BEAT_SECONDS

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
