"""Whether an application's records may go."""

from calendar import monthrange
from datetime import date
from typing import Annotated

import msgspec
from sqlalchemy import Connection

from scorestream_registry.compliance.history.loading import ApplicationHistory, Subject
from scorestream_registry.compliance.history.status import (
    exempt_versions,
    standings,
)
from scorestream_registry.compliance.retention.holds import Held

REGULATION_B_MONTHS = 25


class Retention(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[retention]` of scorestream.toml. With no months at all, even today's records may go."""

    months: Annotated[int, msgspec.Meta(ge=0, le=1200)] = REGULATION_B_MONTHS


class Request(msgspec.Struct, frozen=True):
    reason: str
    today: date
    months: int = REGULATION_B_MONTHS
    dry_run: bool = False


class ErasureResult(msgspec.Struct, frozen=True, gc=False):
    """The answer for one application's records."""

    application_id: str | None
    records: int
    status: str
    """erased (in a dry run, erasable), held or retained."""
    retained_until: date | None
    answer: str


class Rules:
    """The holds and policies as they stand, applied to a request."""

    def __init__(self, connection: Connection, request: Request) -> None:
        self.held = Held(connection)
        self._exempt = exempt_versions(connection)
        self._request = request

    def verdict(self, history: ApplicationHistory, subject: Subject) -> ErasureResult:
        records = sum(map(len, history.of(subject).by_table().values()))
        return ErasureResult(history.application_id, records, *self._answer(history))

    def _answer(self, history: ApplicationHistory) -> tuple[str, date | None, str]:
        request = self._request
        if self.held.covers(history):
            return "held", None, "under a legal hold"
        last_day = kept_through(history, request.months)
        if any(s.waiting_for(self._exempt) in ("notice", "sending") for s in standings(history)):
            earliest = max(last_day, add_months(request.today, request.months))
            return "retained", earliest, f"retained until {earliest} or later: its notice is unsent"
        if request.months and request.today <= last_day:
            return "retained", last_day, f"retained until {last_day}"
        return (
            ("erasable", None, "would be erased") if request.dry_run else ("erased", None, "erased")
        )


def kept_through(history: ApplicationHistory, months: int) -> date:
    """The last day of retention, counted from the last thing that happened to the application."""
    times = [decision.decided_at for decision in history.decisions]
    times += [letter.recorded_at for letter in history.dead_letters]
    times += [override.recorded_at for override in history.overrides]
    times += [history.sent_at(notice) or notice.recorded_at for notice in history.notices]
    return add_months(max(times).date(), months)


def add_months(day: date, months: int) -> date:
    """The same day of a later month, or that month's last day."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
