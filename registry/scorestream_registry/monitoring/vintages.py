"""Each month's loans, and how many of them have gone bad."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime

from sqlalchemy import ColumnElement, CompoundSelect, Connection, func, select, union

from scorestream.reports.vintages import Vintage, month_number, month_start, vintage
from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.rows import decisions
from scorestream_registry.database.bulk import has_text
from scorestream_registry.database.expressions import month_of
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.database.schema.monitoring import loan_outcomes
from scorestream_registry.database.session import now
from scorestream_registry.models.versions import VersionId
from scorestream_registry.monitoring.loan_outcomes import (
    LOAN_OUTCOMES,
    ReportedLoans,
    reported_loans,
    stored_month_number,
)
from scorestream_registry.monitoring.periods import Period

_IDS_AT_A_TIME = 10_000


def vintages(connection: Connection, version: VersionId, span: Period) -> list[Vintage]:
    """Return a vintage for each month of the period, if any of its loans has an outcome."""
    reported = reported_loans(connection, version, span.holds(loan_outcomes.c.decided_at))
    if not reported:
        return []
    this_month = month_number(now(connection))
    approvals = _approvals(connection, version, span)
    found = []
    for month in sorted({*+approvals, *reported}):
        loans = reported.get(month, ReportedLoans())
        # A version without a cut-off approves nobody, yet its loans have outcomes.
        booked = max(approvals[month], loans.count)
        found.append(vintage(f"{month_start(month):%Y-%m}", booked, loans.bads, this_month - month))
    return found


def _approvals(connection: Connection, version: VersionId, span: Period) -> Counter[int]:
    """By month of decision, the applications that stand as an approval or a counteroffer.

    `final_decisions` is slow, so it is asked only where a model's one decision may not stand.
    """
    decided = decisions.c
    own = version.matches(decisions) & span.holds(decided.decided_at) & decided.erased_by.is_(None)
    month = month_of(decided.decided_at).label("month")
    by_model = select(month, func.count()).where(own, decided.outcome.in_(LOAN_OUTCOMES))
    counts = Counter(
        {
            stored_month_number(each): count
            for each, count in connection.execute(by_model.group_by("month"))
        }
    )
    revisited = connection.scalars(
        _revisited(version.model, span.start), execution_options={"yield_per": _IDS_AT_A_TIME}
    )
    for ids in revisited.partitions():
        for number, change in _corrections(connection, ids, own):
            counts[number] += change
    return counts


def _revisited(model: str, since: datetime | None) -> CompoundSelect[str]:
    """The applications that have an override, or several decisions."""
    decided = decisions.c
    several = (
        select(decided.application_id)
        .where(decided.model == model, Period(since).holds(decided.decided_at))
        .where(decided.erased_by.is_(None))
        .group_by(decided.application_id)
        .having(func.count() > 1)
    )
    overridden = override_records.c
    return union(several, select(overridden.application_id).where(overridden.erased_by.is_(None)))


def _corrections(
    connection: Connection, ids: Collection[str], own: ColumnElement[bool]
) -> Iterator[tuple[int, int]]:
    """Yield months with -1 for each of the model's approvals, and 1 for each loan that stands."""
    final = final_decisions_of(connection, ids).c
    standing = set(
        connection.scalars(select(final.decision).where(final.outcome.in_(LOAN_OUTCOMES)))
    )
    decided = decisions.c
    query = select(*decided["key", "application_id", "outcome", "decided_at"])
    query = query.where(own, has_text(connection, decided.application_id, ids))
    loans = {}
    for key, application_id, outcome, decided_at in connection.execute(
        query.order_by("decided_at")
    ):
        if outcome in LOAN_OUTCOMES:
            yield month_number(decided_at), -1
        if key in standing:
            loans[application_id] = month_number(decided_at)
    yield from ((month, 1) for month in loans.values())
