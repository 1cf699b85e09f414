"""What SQL knows of a model's period: everything that the monitoring pack is built from."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, func, select, true

from scorestream.errors import ScorestreamError
from scorestream.reports.monitoring import Event, Overrides, Pack, Record, build_pack
from scorestream.reports.statistics.discrimination import ScoreCounts
from scorestream.reports.statistics.drift import Total, combined
from scorestream.scoring import Model, Tally
from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.database.schema.monitoring import alerts, loan_outcomes
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.versions import VersionId, find_version, load_model
from scorestream_registry.monitoring.alerts import stored_alerts
from scorestream_registry.monitoring.tallies import version_totals

_INSTANT = timedelta(microseconds=1)
_MOST_ALERTS = 50


@dataclass(frozen=True)
class Period:
    """From `start` up to but not including `end`. None leaves that side open."""

    start: datetime | None = None
    end: datetime | None = None

    def __post_init__(self) -> None:
        if self.start and self.end and self.start >= self.end:
            raise ScorestreamError("the period must end after it starts")

    def holds(self, column: ColumnElement[Any]) -> ColumnElement[bool]:
        return and_(
            column >= self.start if self.start else true(),
            column < self.end if self.end else true(),
        )

    def overlap(self, first: datetime, last: datetime) -> tuple[datetime, datetime] | None:
        """Return the first and last instants that the period shares with these, if any."""
        first = max(first, self.start) if self.start else first
        last = min(last, self.end - _INSTANT) if self.end else last
        return (first, last) if first <= last else None


def reported_version(connection: Connection, reference: str, period: Period) -> VersionId:
    """Return NAME@3, or the champion of NAME at the end of the period."""
    if "@" not in reference and period.end:
        champions = [
            deployment
            for deployment in deployments(connection, reference)
            if deployment.role == "champion" and _served(deployment, period)
        ]
        if champions:
            return VersionId(reference, champions[-1].version)
    return find_version(connection, reference)


def monitoring_pack(
    connection: Connection,
    version: VersionId,
    period: Period,
    baseline: Period | None = None,
    matured_by: datetime | None = None,
) -> tuple[Pack, ScoreCounts] | None:
    """Return the pack and its loans, or None if nothing was decided. Needs a snapshot.

    Only loans that were decided before `matured_by` count towards performance.
    """
    history = _History(connection, version)
    totals = history.totals(period)
    if not totals:
        return None
    earlier = None
    if baseline is not None:
        earlier = combined(history.totals(baseline))
        if earlier is None:
            raise ScorestreamError(f"{version} decided nothing in the baseline's period")
    elif history.model.reference is None and period.start:
        earlier = combined(history.totals(Period(end=period.start)))
    span = Period(period.start or totals[0].first_at, period.end or totals[-1].last_at + _INSTANT)
    served = [d for d in deployments(connection, version.model) if _served(d, span)]
    records = {version.version: history.record(totals, served, span, matured_by)}
    for number in {d.version for d in served if d.role != "shadow"} - {version.version}:
        peer = _History(connection, VersionId(version.model, number))
        if peer_totals := peer.totals(span):
            records[number] = peer.record(peer_totals, served, span, matured_by)
    pack = build_pack(
        version.model,
        history.model,
        records[version.version],
        earlier=earlier,
        peers=[records[number] for number in sorted(records)],
        overrides=_overrides(connection, version, span),
        events=_events(connection, version, served, span),
    )
    return pack, records[version.version].loans


def rescore(model: Model, inputs: Iterable[str]) -> Tally:
    """Return the tally of decisions, from their stored inputs."""
    return model.tally(model.score_records([msgspec.json.decode(text) for text in inputs]))


class _History:
    """One version's counts, for any period."""

    def __init__(self, connection: Connection, version: VersionId) -> None:
        self.model = load_model(connection, version)
        self._connection = connection
        self._version = version
        self._totals = version_totals(connection, version)

    def totals(self, period: Period) -> list[Total]:
        """Return the period's totals. One that it cuts through is counted again from the log."""
        found = []
        for total in self._totals:
            if shared := period.overlap(total.first_at, total.last_at):
                whole = shared == (total.first_at, total.last_at)
                found.append(total if whole else Total(*shared, self._recount(*shared)))
        return [total for total in found if total.tally.volume or total.tally.errors]

    def _recount(self, first: datetime, last: datetime) -> Tally:
        refused = select(func.count()).where(
            self._version.matches(dead_letter_records),
            dead_letter_records.c.recorded_at.between(first, last),
        )
        tally = msgspec.structs.replace(
            self.model.empty_tally(), errors=self._connection.scalar(refused)
        )
        inputs = select(decisions.c.inputs).where(
            self._version.matches(decisions), decisions.c.decided_at.between(first, last)
        )
        for part in self._connection.scalars(inputs).partitions(10_000):
            tally += rescore(self.model, part)
        return tally

    def record(
        self,
        totals: list[Total],
        served: list[Deployment],
        span: Period,
        matured_by: datetime | None,
    ) -> Record:
        loans = loan_outcomes.c
        rows = self._connection.execute(
            select(loans.score, loans.bad, func.count(), func.sum(loans.bad_probability))
            .where(self._version.matches(loan_outcomes), span.holds(loans.decided_at))
            .where(Period(end=matured_by).holds(loans.decided_at))
            .group_by(loans.score, loans.bad)
        )
        scores, bad, count, expected = np.array([*map(tuple, rows)], np.float64).reshape(-1, 4).T
        counts = ScoreCounts.of(scores, bad, count, high_is_bad=self.model.high_is_bad)
        promised = np.bincount(np.searchsorted(counts.scores, scores), expected) / counts.accounts
        roles = dict.fromkeys(d.role for d in served if d.version == self._version.version)
        known = None if np.isnan(promised).any() else promised
        return Record(self._version.version, ", ".join(roles), totals, counts, known)


def _served(deployment: Deployment, period: Period) -> bool:
    started = period.end is None or deployment.effective_at < period.end
    ended = period.start and deployment.ended_at and deployment.ended_at <= period.start
    return started and not ended


def _overrides(connection: Connection, version: VersionId, span: Period) -> list[Overrides]:
    """Count the period's overridden decisions, each by its latest override."""
    acts, decided = override_records.c, decisions.c
    recency = func.row_number().over(partition_by=acts.decision, order_by=acts.recorded_at.desc())
    overridden = (
        select(decided.outcome.label("model_outcome"), acts.outcome, recency.label("recency"))
        .join_from(override_records, decisions, decided.key == acts.decision)
        .where(version.matches(decisions), span.holds(decided.decided_at))
        .subquery()
    )
    kinds = overridden.c["model_outcome", "outcome"]
    counts = select(*kinds, func.count().label("decisions")).where(overridden.c.recency == 1)
    rows = connection.execute(counts.group_by(*kinds).order_by(*kinds))
    return [Overrides(row.model_outcome, row.outcome, row.decisions) for row in rows]


def _events(
    connection: Connection, version: VersionId, served: list[Deployment], span: Period
) -> list[Event]:
    """Return the deployments in force, and the version's latest alerts."""
    raised = stored_alerts(connection, version.matches(alerts), span.holds(alerts.c.at))
    events = [
        *(
            Event(d.effective_at, d.version, f"{d.action}: {d.role}", f"{d.actor}: {d.reason}")
            for d in served
        ),
        *(Event(a.at, a.version, f"alert {a.state}", a.message) for a in raised[-_MOST_ALERTS:]),
    ]
    return sorted(events, key=lambda event: event.at)
