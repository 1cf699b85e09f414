"""Whether an application's records may go."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

import msgspec

from scorestream_registry.compliance.history.loading import ApplicationHistory
from scorestream_registry.compliance.history.status import ApplicationStatus
from scorestream_registry.compliance.retention.holds import StandingHolds
from scorestream_registry.compliance.retention.period import REGULATION_B_MONTHS, add_months
from scorestream_registry.monitoring.loan_outcomes import LOAN_OUTCOMES

_NEEDED_BY_OTHERS = (
    "retained: another applicant's outcome rests on these records. Erase the whole application"
)

ErasureStatus = Literal["erased", "erasable", "held", "retained"]


class ErasureRequest(msgspec.Struct, frozen=True):
    """Why records are to go, and the periods by which to judge them."""

    reason: str
    today: date
    months: int = REGULATION_B_MONTHS
    loan_months: int = 0
    """A longer period for approvals and counteroffers."""
    dry_run: bool = False


class ErasureResult(msgspec.Struct, frozen=True, gc=False):
    """The answer for one application's records. Only a dry run says "erasable"."""

    application_id: str | None
    records: int
    status: ErasureStatus
    retained_until: date | None
    answer: str


class RetentionPolicy:
    """The holds and periods as they stand, applied to one request."""

    def __init__(self, request: ErasureRequest, holds: StandingHolds) -> None:
        self._request = request
        self._holds = holds

    def judge(
        self,
        history: ApplicationHistory,
        statuses: Sequence[ApplicationStatus],
        records: int,
        are_needed_by_others: bool,
    ) -> ErasureResult:
        """Judge the whole application, even if only `records` of its records are to go."""
        request = self._request

        def result(status: ErasureStatus, answer: str, until: date | None = None) -> ErasureResult:
            return ErasureResult(history.application_id, records, status, until, answer)

        if self._holds.cover(history):
            return result("held", "under a legal hold")
        months = request.months
        if any(status.outcome in LOAN_OUTCOMES for status in statuses):
            months = max(months, request.loan_months)
        last_day = add_months(last_activity(history), months)
        if unfinished := _unfinished_business(statuses):
            earliest = max(last_day, add_months(request.today, months))
            return result("retained", f"retained until {earliest} or later: {unfinished}", earliest)
        if months and request.today <= last_day:
            return result("retained", f"retained until {last_day}", last_day)
        if are_needed_by_others:
            return result("retained", _NEEDED_BY_OTHERS)
        if request.dry_run:
            return result("erasable", "would be erased")
        return result("erased", "erased")


def last_activity(history: ApplicationHistory) -> date:
    """The day from which retention counts. Sending a notice a second time does not move it."""
    times = [record.recorded_at for record in history.scored_or_refused.values()]
    times += [part.recorded_at for part in history.joint_applicants]
    times += [override.recorded_at for override in history.overrides]
    times += [history.sent_at(notice) or notice.recorded_at for notice in history.notices]
    return max(times).date()


def _unfinished_business(statuses: Sequence[ApplicationStatus]) -> str | None:
    if any({"notice", "sending"}.intersection(status.pending_steps) for status in statuses):
        return "its notice is unsent"
    if any(status.outcome == "refer" for status in statuses):
        return "it awaits an underwriter"
    return None
