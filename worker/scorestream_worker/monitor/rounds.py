"""One round of the monitor's work: count the stored tallies, judge them, and store the alerts.

A round is one transaction, and keeps nothing in memory that matters. So any number of monitors
may take turns, and one that is killed loses nothing.
"""

from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, Engine

from scorestream.reports.statistics.stability import PSI_ACT
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.session import lock, now
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.monitoring.alerts import (
    Alert,
    claim_alerts,
    count_decisions,
    count_strays,
    mark_published,
    recall,
    remember,
    store_alerts,
)
from scorestream_registry.monitoring.tallies import MONITOR_LOCK, has_tallies, roll_oldest
from scorestream_worker.monitor.alert_rules import TOLERATED_DEAD_LETTERS, Alarms, Memory, Watch
from scorestream_worker.monitor.cusum import Count

STRAYS = "stray dead letters"

# A batch takes its time before it commits, so the latest moments are not all visible yet.
_COMMIT_DELAY = timedelta(seconds=2)
_LONGEST_LOOK_BACK = timedelta(minutes=10)


class UnroutedDeadLetters(msgspec.Struct):
    """The watch on dead letters that reached no version, such as those that are not JSON."""

    alarms: Alarms = msgspec.field(default_factory=Alarms)
    through: datetime | None = None


class Counter:
    def __init__(self, engine: Engine, psi_threshold: float = PSI_ACT) -> None:
        self._engine = engine
        self._psi_threshold = psi_threshold
        self._catalog = Catalog()

    def count(self) -> int:
        """Count some of the oldest tallies, and return how many. Zero means none are waiting."""
        with reading(self._engine) as connection:
            if not has_tallies(connection):
                return 0
        with writing(self._engine) as connection:
            rolled = roll_oldest(connection)
            for version, batches in rolled.items():
                model = self._catalog.version(connection, version).model
                memory = msgspec.json.decode(recall(connection, str(version)), type=Memory)
                names = [characteristic.name for characteristic in model.characteristics]
                watch = Watch(model.inputs, names, model.reference, memory, self._psi_threshold)
                changes = [
                    c for batch in batches for c in watch.observe(batch.tally, batch.last_at)
                ]
                store_alerts(connection, *version, changes)
                remember(connection, str(version), memory)
        return sum(map(len, rolled.values()))

    def count_strays(self) -> None:
        with writing(self._engine) as connection:
            lock(connection, MONITOR_LOCK)
            strays = msgspec.json.decode(recall(connection, STRAYS), type=UnroutedDeadLetters)
            _judge_strays(connection, strays)
            remember(connection, STRAYS, strays)

    def claim_alerts(self) -> list[Alert]:
        with writing(self._engine) as connection:
            lock(connection, MONITOR_LOCK)
            return claim_alerts(connection)

    def mark_published(self, alerts: list[Alert]) -> None:
        with writing(self._engine) as connection:
            mark_published(connection, alerts)


def _judge_strays(connection: Connection, strays: UnroutedDeadLetters) -> None:
    through = now(connection) - _COMMIT_DELAY
    earliest = through - _LONGEST_LOOK_BACK
    after, strays.through = max(strays.through or earliest, earliest), through
    hits = count_strays(connection, after, through)
    if hits or strays.alarms.stretches:
        batch = Count(hits, hits + count_decisions(connection, after, through))
        change = strays.alarms.judge_rate(
            "dead_letters", None, batch, TOLERATED_DEAD_LETTERS, through
        )
        store_alerts(connection, None, None, [change] if change else [])
