"""Prometheus metrics. They are read from SQL, so every monitor shows the same ones."""

import threading
from collections import Counter
from collections.abc import Iterator

import msgspec
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, Engine

from scorestream.errors import ScorestreamError
from scorestream.reports.statistics.drift import (
    Total,
    characteristic_drifts,
    other_card_drifts,
    score_drift,
)
from scorestream.scoring import OUTCOMES, Model
from scorestream_registry.database.connection import reading
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.monitoring.alerts import load_state
from scorestream_registry.monitoring.tallies import counted_totals
from scorestream_worker.logs import log
from scorestream_worker.monitor.alert_rules import Alarms, WatchState
from scorestream_worker.monitor.rounds import SILENCES, UNROUTED, Silences, UnroutedDeadLetters

_DEFAULT_PORT = 9465
_PREFIX = "scorestream_monitor_"
# Name: (labels besides model and version, help).
_COUNTERS = {
    "decisions": ([], "Decisions counted."),
    "dead_letters": ([], "Applications that the version could not score."),
    "outcomes": (["outcome"], "Decisions by outcome."),
    "missing": (["field"], "Applications in which a field was missing."),
    "invalid": (["field"], "Applications in which a field was invalid."),
    "reasons": (["code"], "Decisions that gave a reason."),
}
_GAUGES = {
    "last_counted_timestamp_seconds": ([], "When the latest counted batch was decided."),
    "score_psi": ([], "The score's PSI in the last full window."),
    "characteristic_psi": (["characteristic"], "PSI in the last full window."),
    "points_shift": (["characteristic"], "Shift in mean points in the last full window."),
    "alert": (["kind", "subject"], "1 while an alert stands, and 0 once it has cleared."),
}

_Samples = Iterator[tuple[str, list[str], float | None]]


def serve_metrics(engine: Engine, host: str, port: int | None) -> None:
    """Serve from a background thread. A second monitor on a machine finds a port of its own."""
    registry = CollectorRegistry(auto_describe=False)
    registry.register(MonitorMetrics(engine))
    for candidate in [_DEFAULT_PORT, 0] if port is None else [port]:
        try:
            server, _ = start_http_server(candidate, host, registry)
        except OSError as error:
            cause = error.strerror
        else:
            log.info("serving_metrics", host=host, port=server.server_port)
            return
    raise ScorestreamError(f"cannot serve metrics on {host}: {cause}; try another --metrics-port")


class MonitorMetrics(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._catalog = Catalog()
        self._one_scrape = threading.Lock()

    def collect(self) -> list[Metric]:
        families = {
            name: kind(_PREFIX + name, help, labels=["model", "version", *labels])
            for kind, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES))
            for name, (labels, help) in table.items()
        }
        up = True
        try:
            with self._one_scrape, reading(self._engine) as connection:
                for name, labels, value in self._samples(connection):
                    if value is not None:
                        families[name].add_metric(labels, value)
        except ScorestreamError:
            up = False
        help = "Whether the monitor can read its database."
        return [*families.values(), GaugeMetricFamily(_PREFIX + "database_up", help, int(up))]

    def _samples(self, connection: Connection) -> _Samples:
        for version, total in counted_totals(connection).items():
            model = self._catalog.version(connection, version).model
            memory = msgspec.json.decode(load_state(connection, str(version)), type=WatchState)
            samples = (*_counts(model, total), *_drift(model, memory), *_alerts(memory.alarms))
            for name, labels, value in samples:
                yield name, [version.model, str(version.version), *labels], value
        unrouted = msgspec.json.decode(load_state(connection, UNROUTED), type=UnroutedDeadLetters)
        for name, labels, value in _alerts(unrouted.alarms):
            yield name, ["", "", *labels], value
        silences = msgspec.json.decode(load_state(connection, SILENCES), type=Silences)
        for name in sorted({*silences.raised, *silences.cleared}):
            yield "alert", [name, "", "silence", ""], int(name in silences.raised)


def _counts(model: Model, total: Total) -> _Samples:
    tally = total.tally
    yield "decisions", [], tally.volume
    yield "dead_letters", [], tally.errors
    yield "last_counted_timestamp_seconds", [], total.last_at.timestamp()
    for outcome, count in zip(OUTCOMES, tally.outcomes, strict=True):
        yield "outcomes", [outcome], count
    for field, missing, invalid in zip(model.inputs, tally.missing, tally.invalid, strict=True):
        yield "missing", [field.name], missing
        yield "invalid", [field.name], invalid
    # A code with its own wording for a missing value has two entries.
    by_code: Counter[str] = Counter()
    for (code, _), count in zip(model.reason_table, tally.reasons, strict=True):
        by_code[code] += count
    for code, count in by_code.items():
        yield "reasons", [code], count


def _drift(model: Model, memory: WatchState) -> _Samples:
    baseline = model.reference or memory.usual
    window = memory.last_window
    if baseline is None or window is None:
        return
    yield "score_psi", [], score_drift(model.description, baseline, window).psi
    own = characteristic_drifts(model.description, baseline, window)
    for drift in [*own, *other_card_drifts(model, memory.usual or baseline, window)]:
        yield "characteristic_psi", [drift.name], drift.psi
        yield "points_shift", [drift.name], drift.points_shift


def _alerts(alarms: Alarms) -> _Samples:
    for key in sorted({*alarms.raised, *alarms.cleared}):
        yield "alert", key.split(":", 1), int(key in alarms.raised)
