"""Which loans went good or bad."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnCollection,
    ColumnElement,
    Connection,
    Subquery,
    case,
    delete,
    func,
    select,
)

from scorestream.errors import ScorestreamError
from scorestream.reports.vintages import month_number
from scorestream.tables import parse_time
from scorestream_registry.audit.rows import decisions
from scorestream_registry.database.expressions import insert_for, json_rows, month_of
from scorestream_registry.database.schema.monitoring import loan_outcomes
from scorestream_registry.database.session import lock
from scorestream_registry.models.versions import VersionId

LOAN_OUTCOMES = ("approve", "counteroffer")
"""The outcomes of a decision that become loans."""

_ERASURE_LOCK = "loan outcomes"
_IDS_AT_A_TIME = 10_000
_BAD_SINCE = func.coalesce(loan_outcomes.c.bad_since, loan_outcomes.c.observed_at)


class LoanOutcome(NamedTuple):
    application_id: str
    bad: bool
    observed_at: datetime


class _Reported(NamedTuple):
    application_id: str
    bad: bool
    observed_at: datetime
    bad_since: datetime | None
    good_at: datetime | None


class Unrecorded(NamedTuple):
    """The applications whose reported outcome does not stand."""

    without_decision: set[str]
    outdated: set[str]
    """Those for which the other outcome was observed later."""


@dataclass
class ReportedLoans:
    """The loans of one month of decision that have an outcome."""

    count: int = 0
    bads: Counter[int] = field(default_factory=Counter)
    """By the calendar months from the decision to when the loan was seen to be bad."""


def reported_loans(
    connection: Connection, version: VersionId, chosen: ColumnElement[bool]
) -> dict[int, ReportedLoans]:
    """Return a version's chosen loans, by the `month_number` of their decision."""
    loans = loan_outcomes.c
    decided = month_of(loans.decided_at).label("decided")
    gone_bad = case((loans.bad, month_of(_BAD_SINCE))).label("gone_bad")
    rows = connection.execute(
        select(decided, gone_bad, func.count())
        .where(version.matches(loan_outcomes), chosen)
        .group_by("decided", "gone_bad")
    )
    months: dict[int, ReportedLoans] = {}
    for decided_in, bad_in, count in rows:
        number = stored_month_number(decided_in)
        month = months.setdefault(number, ReportedLoans())
        month.count += count
        if bad_in:
            month.bads[max(stored_month_number(bad_in) - number, 0)] += count
    return months


def stored_month_number(month: datetime) -> int:
    """Return the `month_number` of what `month_of` gives, which is in UTC but has no zone."""
    return month_number(month.replace(tzinfo=UTC))


def observation_time(
    text: str | None, received_at: datetime, day_first: bool | None = None
) -> datetime:
    """Return when an outcome was observed. One dated in the future could never be corrected."""
    if text is None:
        return received_at
    try:
        observed_at = parse_time(text, day_first=day_first).astimezone(UTC)
    except (ScorestreamError, OverflowError) as error:
        raise ScorestreamError(f"observed_at: {error}") from None
    if observed_at > received_at + timedelta(days=1):
        raise ScorestreamError("observed_at is in the future")
    return min(observed_at, received_at)


def record_outcomes(connection: Connection, outcomes: Iterable[LoanOutcome]) -> Unrecorded:
    """Store outcomes beside each model's latest decision.

    The outcome observed last wins, so a replay does not undo a correction. Nothing is stored for
    an unknown application, so a replay does not undo an erasure either.
    """
    latest = _latest(outcomes)
    lock(connection, _ERASURE_LOCK, shared=True)
    columns = {name: loan_outcomes.c[name].type for name in _Reported._fields}
    matched = _with_decisions(json_rows(connection, latest.values(), columns))
    names = [column.name for column in loan_outcomes.c]
    statement = insert_for(connection, loan_outcomes)
    old = loan_outcomes.c
    stored = connection.execute(
        statement.from_select(
            names,
            # In key order, or two writers could deadlock.
            select(*(matched.c[name] for name in names))
            .where(matched.c.recency == 1)
            .order_by(matched.c.application_id, matched.c.model),
        )
        .on_conflict_do_update(
            index_elements=list(loan_outcomes.primary_key), set_=_merged(statement.excluded)
        )
        .returning(old.application_id, old.bad)
    ).all()
    return Unrecorded(
        without_decision=latest.keys() - {id for id, _ in stored},
        outdated={id for id, bad in stored if bad != latest[id].bad},
    )


def _merged(new: ColumnCollection[str, Any]) -> dict[str, ColumnElement[Any]]:
    """What a stored outcome and a new one come to, whichever was observed first."""
    old = loan_outcomes.c
    wins = new.observed_at >= old.observed_at
    old_good = case((old.bad, old.good_at), else_=old.observed_at)
    good_at = case(
        (new.good_at > old_good, new.good_at), else_=func.coalesce(old_good, new.good_at)
    )
    old_since, new_since = (
        case((good_at.is_(None) | (since > good_at), since))
        for since in (_BAD_SINCE, new.bad_since)
    )
    return {
        **{name: case((wins, new[name]), else_=old[name]) for name in ("bad", "observed_at")},
        "good_at": good_at,
        "bad_since": case(
            (new_since < old_since, new_since), else_=func.coalesce(old_since, new_since)
        ),
    }


def _latest(outcomes: Iterable[LoanOutcome]) -> dict[str, _Reported]:
    """Each loan's last outcome. One that is bad month after month went bad in the first."""
    latest: dict[str, _Reported] = {}
    for id, bad, observed_at in sorted(outcomes, key=lambda outcome: outcome.observed_at):
        since, good_at = latest[id][-2:] if id in latest else (None, None)
        times = (since or observed_at, good_at) if bad else (None, observed_at)
        latest[id] = _Reported(id, bad, observed_at, *times)
    return latest


def _with_decisions(reported: Subquery) -> Subquery:
    decided = decisions.c
    recency = func.row_number().over(
        partition_by=[decided.application_id, decided.model],
        order_by=[decided.decided_at.desc(), decided.seal.desc(), decided.source_offset.desc()],
    )
    return (
        select(
            *decided[
                "application_id", "model", "version", "decided_at", "score", "bad_probability"
            ],
            *reported.c["bad", "observed_at", "bad_since", "good_at"],
            recency.label("recency"),
        )
        .join_from(reported, decisions, decided.application_id == reported.c.application_id)
        .subquery()
    )


def forget_outcomes(
    connection: Connection,
    application_ids: Collection[str],
    decided_at: Collection[datetime] | None = None,
) -> None:
    """Delete these applications' outcomes. Call it in the transaction that erases them.

    With `decided_at`, only those go that stand beside the decisions of these times.
    """
    lock(connection, _ERASURE_LOCK)
    statement = delete(loan_outcomes)
    if decided_at is not None:
        statement = statement.where(loan_outcomes.c.decided_at.in_(decided_at))
    ids = list(application_ids)
    for start in range(0, len(ids), _IDS_AT_A_TIME):
        chosen = loan_outcomes.c.application_id.in_(ids[start : start + _IDS_AT_A_TIME])
        connection.execute(statement.where(chosen))
