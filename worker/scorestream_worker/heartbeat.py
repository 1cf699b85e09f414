"""The upkeep that any process with a `Decider` does about once a second."""

import time

from sqlalchemy import Engine

from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.positions import Progress
from scorestream_registry.models.heartbeats import InUse
from scorestream_registry.models.versions import VersionId
from scorestream_worker.logs import log, redacted_traceback
from scorestream_worker.metrics import Metrics

_BEAT_SECONDS = 1.0
_OUTBOX_SECONDS = 5.0
_REPORT_SECONDS = 10.0


class Heartbeat:
    def __init__(self, engine: Engine, decider: Decider, metrics: Metrics) -> None:
        self._engine = engine
        self._decider = decider
        self._metrics = metrics
        self._in_use: list[InUse] = []
        self._beat_due = 0.0
        self._outbox_due = 0.0
        self._report_due = 0.0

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
        if now >= self._report_due and self._metrics.totals:
            log.info("progress", **self._metrics.totals)
            self._report_due = now + _REPORT_SECONDS
        self._beat_due = time.monotonic() + _BEAT_SECONDS


def log_problem(event: str, error: Exception | None, version: VersionId | None) -> None:
    """Log something that a `Decider` has got past."""
    details = redacted_traceback(error) if error else {}
    if version:
        details["version"] = str(version)
    log.error(event, **details)
