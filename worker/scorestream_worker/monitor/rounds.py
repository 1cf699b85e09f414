"""One round of the monitor's work: count the stored tallies, judge them, and store the alerts.

A round is one transaction, and keeps nothing in memory that matters. So any number of monitors
may take turns, and one that is killed loses nothing.
"""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import partial

import msgspec
from sqlalchemy import Connection, Engine

from scorestream.reports.statistics.stability import PSI_ACT
from scorestream_registry.audit.tally_totals import MONITOR_LOCK, has_tallies, roll_oldest
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.session import lock, now
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.deployments import live_deployments
from scorestream_registry.models.versions import VersionId
from scorestream_registry.monitoring.alerts import (
    Alert,
    claim_alerts,
    count_decisions,
    count_unrouted,
    decided_at_least,
    load_state,
    mark_published,
    save_state,
    standing_alerts,
    store_alerts,
)
from scorestream_registry.monitoring.tallies import counted_totals
from scorestream_worker.monitor.alert_rules import (
    TOLERATED_DEAD_LETTERS,
    Alarms,
    AlertChange,
    Watch,
    WatchState,
)
from scorestream_worker.monitor.cusum import Count
from scorestream_worker.monitor.silence import USUAL_DECISIONS, judge_silence

UNROUTED = "stray dead letters"
SILENCES = "silent models"

# A batch takes its time before it commits, so the latest moments are not all visible yet.
_COMMIT_DELAY = timedelta(seconds=2)
_LONGEST_LOOK_BACK = timedelta(minutes=10)
_BETWEEN_SILENCE_CHECKS = timedelta(seconds=30)


class UnroutedDeadLetters(msgspec.Struct):
    """The watch on dead letters that reached no version, such as those that are not JSON."""

    alarms: Alarms = msgspec.field(default_factory=Alarms)
    through: datetime | None = None


class Silences(msgspec.Struct):
    """By model, the watch on its applications stopping."""

    raised: dict[str, datetime] = {}
    """The model's last decision before the silence."""
    cleared: set[str] = set()
    judged_at: datetime | None = None


class MonitorRound:
    """The monitor's work on the database. Each method is one transaction."""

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
                memory = msgspec.json.decode(load_state(connection, str(version)), type=WatchState)
                watch = Watch.of(model, memory, self._psi_threshold)
                changes = [
                    c for batch in batches for c in watch.observe(batch.tally, batch.last_at)
                ]
                store_alerts(connection, *version, changes)
                save_state(connection, str(version), memory)
        return sum(map(len, rolled.values()))

    def count_unrouted(self) -> None:
        """Judge the rate of dead letters that reached no version."""
        with writing(self._engine) as connection:
            lock(connection, MONITOR_LOCK)
            unrouted = msgspec.json.decode(
                load_state(connection, UNROUTED), type=UnroutedDeadLetters
            )
            _judge_unrouted(connection, unrouted)
            save_state(connection, UNROUTED, unrouted)

    def listen_for_silence(self) -> None:
        """Raise an alert for each live model whose applications have stopped, or clear it."""
        with writing(self._engine) as connection:
            lock(connection, MONITOR_LOCK)
            silences = msgspec.json.decode(load_state(connection, SILENCES), type=Silences)
            _judge_silences(connection, silences)
            save_state(connection, SILENCES, silences)

    def clear_for_ended_versions(self) -> None:
        """Clear the alerts of versions that no longer decide, since no application ever would."""
        with writing(self._engine) as connection:
            lock(connection, MONITOR_LOCK)
            deciding = {d.id for d in live_deployments(connection) if d.role != "shadow"}
            moment = now(connection)
            standing = defaultdict(list)
            for alert in standing_alerts(connection):
                if alert.model and alert.version:
                    standing[VersionId(alert.model, alert.version)].append(alert)
            for version in sorted(standing.keys() - deciding):
                memory = msgspec.json.decode(load_state(connection, str(version)), type=WatchState)
                memory.stop(moment)
                save_state(connection, str(version), memory)
                message = "The version no longer decides"
                changes = [
                    AlertChange("cleared", each.kind, each.subject, moment, 0.0, 0, message)
                    for each in standing[version]
                ]
                store_alerts(connection, *version, changes)

    def claim_alerts(self) -> list[Alert]:
        with writing(self._engine) as connection:
            lock(connection, MONITOR_LOCK)
            return claim_alerts(connection)

    def mark_published(self, alerts: list[Alert]) -> None:
        with writing(self._engine) as connection:
            mark_published(connection, alerts)


def _judge_unrouted(connection: Connection, unrouted: UnroutedDeadLetters) -> None:
    through = now(connection) - _COMMIT_DELAY
    earliest = through - _LONGEST_LOOK_BACK
    after = max(unrouted.through or earliest, earliest)
    unrouted.through = through
    hits = count_unrouted(connection, after, through)
    if hits or unrouted.alarms.detectors:
        batch = Count(hits, hits + count_decisions(connection, after, through))
        change = unrouted.alarms.judge_rate(
            "dead_letters", None, batch, TOLERATED_DEAD_LETTERS, through
        )
        store_alerts(connection, None, None, [change] if change else [])


def _judge_silences(connection: Connection, silences: Silences) -> None:
    moment = now(connection)
    live = {d.model for d in live_deployments(connection) if d.role == "champion"}
    totals = counted_totals(connection)
    # Looking back through the log costs more than seeing that a silence is over.
    look_back = (
        not silences.judged_at or abs(moment - silences.judged_at) >= _BETWEEN_SILENCE_CHECKS
    )
    if look_back:
        silences.judged_at = moment
    for model in sorted({version.model for version in totals}):
        own = [total for version, total in totals.items() if version.model == model]
        first_at = min(total.first_at for total in own)
        last_at = max(total.last_at for total in own)
        if model in silences.raised and (last_at > silences.raised[model] or model not in live):
            del silences.raised[model]
            silences.cleared.add(model)
            message = "Applications are arriving" if model in live else "The model is withdrawn"
            ended = AlertChange("cleared", "silence", None, moment, 0.0, 0, message)
            store_alerts(connection, model, None, [ended])
        elif look_back and model in live and model not in silences.raised:
            was_busy = partial(decided_at_least, connection, model, USUAL_DECISIONS)
            # A monitor that is behind has not counted the latest decisions yet.
            if decided_at_least(connection, model, 1, last_at, moment):
                continue
            if began := judge_silence(first_at, last_at, moment, was_busy):
                silences.raised[model] = last_at
                silences.cleared.discard(model)
                store_alerts(connection, model, None, [began])
