"""What a worker counts for Prometheus. Labels hold names of models and codes, never values."""

import time
from collections import Counter as Counts

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from scorestream.scoring import OUTCOMES
from scorestream_registry.audit.batch import Batch
from scorestream_registry.audit.recording import Recorded

LAST_TURN = "scorestream_last_turn_timestamp_seconds"
LAST_SUCCESS = "scorestream_last_success_timestamp_seconds"

_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class Metrics:
    """Under a supervisor, prometheus_client shares these through files, and it adds them up."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"scorestream_{name}", text, labels, registry=registry)

        def oldest(name: str, text: str) -> Gauge:
            return Gauge(name, text, registry=registry, multiprocess_mode="livemin")

        self.totals: Counts[str] = Counts()
        self._messages = counter("messages", "Input messages settled.")
        self._decisions = counter("decisions", "New decisions.", "model", "version", "outcome")
        self._repeats = counter("repeats", "Messages answered from the audit log.")
        self._dead_letters = counter("dead_letters", "New dead letters.", "code")
        self._outages = counter("outages", "Attempts that failed and were retried.")
        self._latency = Histogram(
            "scorestream_latency_seconds",
            "For each batch, from its oldest message's timestamp until it is published.",
            registry=registry,
            buckets=_LATENCY_BUCKETS,
        )
        self._lag = Gauge(
            "scorestream_consumer_lag",
            "Offsets of the input that wait to be settled.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self._last_turn = oldest(LAST_TURN, "When the slowest process last went round its loop.")
        self._last_success = oldest(LAST_SUCCESS, "When it last did so without an outage.")
        self._last_turn.set_to_current_time()

    def settled(self, batch: Batch, recorded: Recorded) -> None:
        self._messages.inc(len(batch.applications))
        self._repeats.inc(recorded.repeat_count)
        for new in recorded.new:
            counts = np.bincount(new.scores.outcome + 1).tolist()
            for outcome, count in zip(("none", *OUTCOMES), counts, strict=False):
                if count:
                    self._decisions.labels(*new.version.id, outcome).inc(count)
        codes = Counts(letter.error.code for letter in recorded.dead_letters if letter.is_new)
        for code, count in codes.items():
            self._dead_letters.labels(code).inc(count)
        if (sent_ms := min(batch.source.timestamps_ms)) > 0:
            self._latency.observe(max(0.0, time.time() - sent_ms / 1000))
        self.totals.update(
            decisions=sum(len(new.places) for new in recorded.new),
            repeats=recorded.repeat_count,
            dead_letters=len(recorded.dead_letters),
        )

    def loop_completed(self, lag: int, *, outage: bool) -> None:
        self._lag.set(lag)
        self._last_turn.set_to_current_time()
        if outage:
            self._outages.inc()
        else:
            self._last_success.set_to_current_time()
