"""What SQL knows of a model's period: everything that the monitoring pack is built from."""

from datetime import datetime

import msgspec
import numpy as np
from sqlalchemy import Connection, and_, func, select

from scorestream.errors import ScorestreamError
from scorestream.reports.monitoring import Overrides, Pack, TimelineEntry, VersionPeriod, build_pack
from scorestream.reports.statistics.discrimination import ScoreCounts
from scorestream.reports.statistics.drift import Total, combined
from scorestream.scoring import Tally
from scorestream_registry.audit.rows import decisions, stream_decisions, was_sent
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.database.schema.monitoring import alerts, loan_outcomes
from scorestream_registry.database.session import now
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.versions import VersionId, load_model
from scorestream_registry.monitoring.alerts import stored_alerts
from scorestream_registry.monitoring.periods import INSTANT, Period, was_live
from scorestream_registry.monitoring.tallies import version_totals
from scorestream_registry.monitoring.vintages import vintages

_MOST_ALERTS = 50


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
        whole = totals[0].first_at, totals[-1].last_at
        if baseline.overlap(*whole) == whole:
            raise ScorestreamError(
                "the period would be compared with itself: give --from, or an earlier --baseline-to"
            )
        earlier = combined(history.totals(baseline))
        if earlier is None:
            raise ScorestreamError(f"{version} decided nothing in the baseline's period")
    elif history.model.reference is None and period.start:
        earlier = combined(history.totals(Period(end=period.start)))
    # After a rollback, other versions have decided since this one last did.
    last_at = max(now(connection), totals[-1].last_at) if period.start else totals[-1].last_at
    span = Period(period.start or totals[0].first_at, period.end or last_at + INSTANT)
    served = [d for d in deployments(connection, version.model) if was_live(d, span)]
    # What `audit redecide` decided is in no total, and so may lie outside the span.
    records = {version.version: history.record(totals, served, period, matured_by)}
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
        overrides=_overrides(connection, version, period),
        vintages=vintages(connection, version, period),
        events=_events(connection, version, served, span),
    )
    return pack, records[version.version].loans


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
        tally = self._dead_letters(first, last)
        own = self._version.matches(decisions) & was_sent
        during = decisions.c.decided_at.between(first, last)
        for rows in stream_decisions(self._connection, own, during):
            tally += self.model.tally(self.model.score_records([row.inputs for row in rows]))
        return tally

    def _dead_letters(self, first: datetime, last: datetime) -> Tally:
        """Their inputs are not stored, so each counts only for the field that it failed on."""
        letter = dead_letter_records.c
        query = select(letter.code, letter.field, func.count()).group_by(letter.code, letter.field)
        own = self._version.matches(dead_letter_records) & letter.recorded_at.between(first, last)
        counts = {(code, field): n for code, field, n in self._connection.execute(query.where(own))}
        return msgspec.structs.replace(
            self.model.empty_tally(),
            errors=sum(counts.values()),
            missing=[counts.get(("missing_value", each.name), 0) for each in self.model.inputs],
            invalid=[counts.get(("invalid_value", each.name), 0) for each in self.model.inputs],
        )

    def record(
        self,
        totals: list[Total],
        served: list[Deployment],
        span: Period,
        matured_by: datetime | None,
    ) -> VersionPeriod:
        loans = loan_outcomes.c
        own = self._version.matches(loan_outcomes) & span.holds(loans.decided_at)
        rows = self._connection.execute(
            select(loans.score, loans.bad, func.count(), func.sum(loans.bad_probability))
            .where(own)
            .where(Period(end=matured_by).holds(loans.decided_at))
            .group_by(loans.score, loans.bad)
        )
        scores, bad, count, expected = np.array([*map(tuple, rows)], np.float64).reshape(-1, 4).T
        counts = ScoreCounts.of(scores, bad, count, high_is_bad=self.model.high_is_bad)
        promised = np.bincount(np.searchsorted(counts.scores, scores), expected) / counts.accounts
        roles = dict.fromkeys(d.role for d in served if d.version == self._version.version)
        known = None if np.isnan(promised).any() else promised
        young = select(func.count()).where(own, Period(start=matured_by).holds(loans.decided_at))
        unmatured = self._connection.execute(young).scalar_one() if matured_by else 0
        number = self._version.version
        return VersionPeriod(number, ", ".join(roles), totals, counts, known, unmatured)


def _overrides(connection: Connection, version: VersionId, span: Period) -> list[Overrides]:
    """Count the period's overridden decisions, each by its latest override."""
    overrides = override_records.c
    decided = decisions.c
    recency = func.row_number().over(
        partition_by=overrides.decision, order_by=overrides.seal.desc()
    )
    its_decision = and_(
        decided.application_id == overrides.application_id, decided.key == overrides.decision
    )
    overridden = (
        select(decided.outcome.label("model_outcome"), overrides.outcome, recency.label("recency"))
        .join_from(override_records, decisions, its_decision)
        .where(version.matches(decisions), span.holds(decided.decided_at))
        .subquery()
    )
    kinds = overridden.c["model_outcome", "outcome"]
    counts = select(*kinds, func.count().label("decisions")).where(overridden.c.recency == 1)
    rows = connection.execute(counts.group_by(*kinds).order_by(*kinds))
    return [Overrides(row.model_outcome, row.outcome, row.decisions) for row in rows]


def _events(
    connection: Connection, version: VersionId, served: list[Deployment], span: Period
) -> list[TimelineEntry]:
    """Return the deployments in force, and the version's latest alerts."""
    raised = stored_alerts(connection, version.matches(alerts), span.holds(alerts.c.at))
    events = [
        *(
            TimelineEntry(
                d.effective_at, d.version, f"{d.action}: {d.role}", f"{d.actor}: {d.reason}"
            )
            for d in served
        ),
        *(
            TimelineEntry(a.at, a.version, f"alert {a.state}", a.message)
            for a in raised[-_MOST_ALERTS:]
        ),
    ]
    return sorted(events, key=lambda event: event.at)
