"""What a service counts for Prometheus. Labels hold names of models and codes, never values.

Under a supervisor, prometheus_client shares these through files, and adds them up.
"""

import collections
import time
from collections.abc import Iterable
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from scorestream.errors import Outage
from scorestream.scoring import OUTCOMES
from scorestream_registry.audit.recording import Recorded
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.models.heartbeats import InUse
from scorestream_worker.outages import KafkaUnavailable, SchemaRegistryUnavailable

LAST_TURN = "scorestream_last_turn_timestamp_seconds"
LAST_SUCCESS = "scorestream_last_success_timestamp_seconds"
WAITING = "scorestream_waiting"
WAITING_FOR = {
    "database": "the database",
    "kafka": "Kafka",
    "schema_registry": "the Schema Registry",
    "model": "a model that can decide: is one deployed?",
}
DEAD_LETTER_CODES = (
    "ambiguous_field",
    "conflicting_event",
    "empty_message",
    "invalid_field",
    "invalid_result",
    "invalid_value",
    "malformed_message",
    "missing_field",
    "missing_value",
    "no_features",
    "no_matching_attribute",
    "no_matching_segment",
    "too_deep",
    "too_large",
    "unexplained_decline",
    "unknown_model",
    "unknown_schema",
    "unreadable_batch",
    "unsupported_schema",
)

_NO_OUTCOME = "none"
_LATENCY_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
_CAUSES = {
    DatabaseUnavailable: "database",
    KafkaUnavailable: "kafka",
    SchemaRegistryUnavailable: "schema_registry",
}


class Metrics:
    """Every counter starts at zero, since `rate()` cannot see the first value of a new series."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.totals: collections.Counter[str] = collections.Counter()
        """What this process has done, for its log."""
        self._registry = registry
        self._messages = self._counter("messages", "Input messages settled.")
        self._decisions = self._counter(
            "decisions", "New decisions.", "model", "version", "outcome"
        )
        self._repeats = self._counter("repeats", "Messages answered from the audit log.")
        self._dead_letters = self._counter("dead_letters", "New dead letters.", "code")
        self._outages = self._counter("outages", "Attempts that failed and were retried.")
        self._latency = Histogram(
            "scorestream_latency_seconds",
            "For each batch, from its oldest message's timestamp until it is answered.",
            registry=registry,
            buckets=_LATENCY_BUCKETS,
        )
        self._outbox_backlog = self._gauge(
            "scorestream_outbox_backlog", "Decisions that wait to be published.", "livemostrecent"
        )
        self._outbox_age = self._gauge(
            "scorestream_outbox_oldest_age_seconds", "How long the oldest has.", "livemostrecent"
        )
        self._waiting = self._gauge(WAITING, "1 while an outage lasts.", "livemax", "cause")
        self._last_turn = self._gauge(
            LAST_TURN, "When the slowest process last went round its loop.", "livemin"
        )
        self._last_success = self._gauge(
            LAST_SUCCESS, "When it last did so without an outage.", "livemin"
        )
        self._cause: str | None = None
        self._versions: dict[tuple[str, int], list[Counter]] = {}
        for code in DEAD_LETTER_CODES:
            self._dead_letters.labels(code)
        for cause in WAITING_FOR:
            self._waiting.labels(cause)
        self.still_alive()

    def versions_in_use(self, versions: Iterable[InUse]) -> None:
        for each in versions:
            self._by_outcome(each.model, each.version)

    def _by_outcome(self, model: str, version: int) -> list[Counter]:
        """Return a version's counters of decisions, which the first call starts at zero."""
        if (model, version) not in self._versions:
            self._versions[model, version] = [
                self._decisions.labels(model, version, outcome)
                for outcome in (*OUTCOMES, _NO_OUTCOME)
            ]
        return self._versions[model, version]

    def settled(self, recorded: Recorded, oldest_sent_seconds: float | None) -> None:
        """Count a batch that has been answered. The time is in seconds since 1970."""
        self._messages.inc(len(recorded.messages))
        if recorded.repeat_count:
            self._repeats.inc(recorded.repeat_count)
        for each in recorded.tallies:
            counts = [*each.tally.outcomes, each.tally.volume - sum(each.tally.outcomes)]
            for counter, count in zip(
                self._by_outcome(each.model, each.version), counts, strict=True
            ):
                if count:
                    counter.inc(count)
        for letter in recorded.dead_letters:
            if letter.is_new:
                self._dead_letters.labels(letter.error.code).inc()
        if oldest_sent_seconds is not None:
            self._latency.observe(max(0.0, time.time() - oldest_sent_seconds))
        self.totals["decisions"] += sum(each.tally.volume for each in recorded.tallies)
        self.totals["repeats"] += recorded.repeat_count
        self.totals["dead_letters"] += len(recorded.dead_letters)

    def outbox_measured(self, count: int, oldest_age_seconds: float) -> None:
        self._outbox_backlog.set(count)
        self._outbox_age.set(oldest_age_seconds)

    def still_alive(self) -> None:
        """Keep /live answering during a long wait."""
        self._last_turn.set_to_current_time()

    def loop_completed(self, outage: Outage | None = None) -> None:
        """Call this at least every few seconds: /live and /ready go by it."""
        self.still_alive()
        if outage is None:
            self._last_success.set_to_current_time()
        self.waiting_for(outage)

    def waiting_for(self, outage: Outage | None) -> None:
        """Count an outage and export its cause, or with None say that there is none."""
        if outage:
            self._outages.inc()
        cause = _cause_of(outage) if outage else None
        if cause != self._cause:
            self._cause = cause
            for each in WAITING_FOR:
                self._waiting.labels(each).set(each == cause)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"scorestream_{name}", text, labels, registry=self._registry)

    def _gauge(
        self,
        name: str,
        text: str,
        mode: Literal["livemin", "livemax", "livesum", "livemostrecent"],
        *labels: str,
    ) -> Gauge:
        return Gauge(name, text, labels, registry=self._registry, multiprocess_mode=mode)


class WorkerMetrics(Metrics):
    """The same, with what only a Kafka consumer has."""

    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.lag = self._gauge(
            "scorestream_consumer_lag", "Offsets of the input that wait to be settled.", "livesum"
        )


class ServerMetrics(Metrics):
    """The same, with what only an HTTP server has."""

    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.turned_away = self._counter("turned_away", "Requests past the limit in flight.")


def _cause_of(outage: Outage) -> str:
    return next((cause for kind, cause in _CAUSES.items() if isinstance(outage, kind)), "model")
