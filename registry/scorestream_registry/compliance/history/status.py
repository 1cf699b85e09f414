"""Where an application stands, what is owed on it by when, and how long it is kept."""

from calendar import monthrange
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

from sqlalchemy import Connection, select

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition
from scorestream_registry.audit.routing import NOT_DEPLOYED
from scorestream_registry.compliance.history.loading import ApplicationHistory
from scorestream_registry.compliance.history.records import DeadLetter, Decision, Notice, Override
from scorestream_registry.database.schema.registry import versions
from scorestream_registry.models.versions import VersionId

NOTICE_DAYS = 30


@dataclass(frozen=True)
class ApplicationStatus:
    """One model's last word on an application, and an underwriter's last word on that.

    Each model stands apart, so that one product's approval does not hide another's decline.
    """

    history: ApplicationHistory
    basis: Decision | DeadLetter

    @cached_property
    def override(self) -> Override | None:
        own = [o for o in self.history.overrides if o.decision == self.basis.key]
        return own[-1] if own else None

    @property
    def final_decision(self) -> Decision | DeadLetter | Override:
        return self.override or self.basis

    @cached_property
    def notice(self) -> Notice | None:
        return next((n for n in self.history.notices if n.about == self.final_decision.key), None)

    @property
    def outcome(self) -> str | None:
        if self.override:
            return self.override.outcome
        return self.basis.outcome if isinstance(self.basis, Decision) else None

    @property
    def due_on(self) -> date:
        """30 days from the completed application, or else from the earliest time known."""
        if submitted_at := self.basis.submitted_at:
            known = [submitted_at, self.basis.recorded_at]
        else:
            own = [d for d in self.history.decisions if d.model == self.basis.model]
            records: list[Decision | DeadLetter] = [*own, *self.history.dead_letters]
            known = [record.recorded_at for record in records]
            known += [record.received_at for record in records if record.received_at]
            known += filter(None, (record.submitted_at for record in records))
        return min(known).date() + timedelta(days=NOTICE_DAYS)

    def waiting_for(self, exempt: Collection[VersionId]) -> str | None:
        """What the clock is running for: scoring, underwriter, notice or sending."""
        if (self.basis.model, self.basis.version) in exempt:
            return None
        if self.outcome == "decline":
            if self.notice is None:
                return "notice"
            return None if self.history.sent_at(self.notice) else "sending"
        if self.outcome == "refer":
            return "underwriter"
        return "scoring" if isinstance(self.basis, DeadLetter) and not self.override else None


def standings(history: ApplicationHistory) -> list[ApplicationStatus]:
    """Each model's latest decision, then its latest dead letter if nothing has answered that."""
    latest = {decision.model: decision for decision in history.decisions}
    found = [ApplicationStatus(history, decision) for decision in latest.values()]
    if not history.dead_letters:
        return found
    decided = {(decision.model, decision.event_id) for decision in history.decisions}
    failed = [dead for dead in history.dead_letters if (dead.model, dead.event_id) not in decided]
    # One that an underwriter decided still stands when the same bad message comes again.
    by_hand = {override.decision for override in history.overrides}
    letters = {dead.model: dead for dead in sorted(failed, key=lambda dead: dead.key in by_hand)}
    unanswered = (dead for dead in letters.values() if not any(_answers(s, dead) for s in found))
    return found + [ApplicationStatus(history, dead) for dead in unanswered]


def _answers(standing: ApplicationStatus, letter: DeadLetter) -> bool:
    """A message that named no live model may have been sent again under any name."""
    at = standing.final_decision.recorded_at
    if standing.basis.model == letter.model:
        return at >= letter.recorded_at
    return (letter.model is None or letter.code == NOT_DEPLOYED.code) and at > letter.recorded_at


def status_for_model(
    candidates: list[ApplicationStatus], model: str | None
) -> ApplicationStatus | None:
    """The one that a command means, or None if there is none."""
    candidates = [s for s in candidates if model in (None, s.basis.model)]
    if len(names := {s.basis.model for s in candidates if s.basis.model}) > 1:
        listed = ", ".join(sorted(names))
        raise ScorestreamError(f"it went to several models ({listed}): choose one with --model")
    return candidates[0] if candidates else None


def exempt_versions(connection: Connection) -> set[VersionId]:
    """The versions whose declines are no adverse actions."""
    rows = connection.execute(select(versions.c.model, versions.c.version, versions.c.settings))
    return {
        VersionId(model, version)
        for model, version, settings in rows
        if not Definition(b"", settings).config.policy.notices
    }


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
