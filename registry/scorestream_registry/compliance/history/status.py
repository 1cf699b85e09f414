"""What stands for an applicant, and what is owed to them by when.

The view `final_decisions` says which records stand. This module spells out what follows from them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Literal

import msgspec
from sqlalchemy import Connection, select

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition, Model, Reason
from scorestream_registry.audit.applicants import first_named, may_be_the_same
from scorestream_registry.audit.underwriting import decided_apart, is_for_model
from scorestream_registry.compliance.history.loading import (
    ApplicationHistory,
    FinalRow,
    load_histories,
)
from scorestream_registry.compliance.history.records import (
    Decision,
    Notice,
    Offer,
    Override,
    StoredDeadLetter,
)
from scorestream_registry.compliance.history.sent_details import (
    CreditReport,
    SentDetails,
    sent_details,
)
from scorestream_registry.database.schema.registry import versions
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId

NOTICE_DAYS = 30
NOTICE_KINDS = ("decline", "counteroffer", "incomplete")
_WITH_REASONS = ("refer", "decline", "counteroffer")

PendingStep = Literal["scoring", "underwriter", "notice", "sending"]


@dataclass(frozen=True)
class ApplicationStatus:
    """What stands for one applicant, on one application, with one model.

    Each model stands apart, so that one product's approval does not hide another's decline.
    """

    history: ApplicationHistory
    applicant_id: str | None
    outcome: str | None
    """None for a dead letter that nobody has decided, and for a version without a policy."""
    basis: Decision | StoredDeadLetter
    """The model's decision, or the dead letter, on which the outcome rests."""
    override: Override | None
    """The underwriter's decision, if that is what stands."""
    has_notices: bool = True
    """False under a version with `notices = false`, whose declines are no adverse actions."""

    @property
    def application_id(self) -> str | None:
        return self.basis.application_id

    @property
    def model(self) -> str | None:
        return (self.override and self.override.model) or self.basis.model

    @property
    def final_decision(self) -> Decision | StoredDeadLetter | Override:
        """The record that stands. A notice is about its key."""
        return self.override or self.basis

    @property
    def grounds(self) -> Decision | StoredDeadLetter:
        """Where the model's reasons come from: for an underwriter's decision, what they looked at.

        It is not `basis` if the same inputs came again, which another version may have scored.
        """
        if self.override is None:
            return self.basis
        return self.history.scored_or_refused.get(self.override.decision, self.basis)

    @property
    def record(self) -> str:
        """Names what an underwriter reads, so that an override can say what it was made on.

        It is the key of `basis`, then the start of that of any override or failed correction.
        """
        later = filter(None, [self.override, self.failed_correction])
        return "-".join([self.basis.key.hex, *(each.key.hex[:8] for each in later)])

    @cached_property
    def failed_correction(self) -> StoredDeadLetter | None:
        """The latest message on this decision's people that came after it and was not scored."""
        later = (each for each in reversed(self.history.failed_messages) if _is_news(each, self))
        if self.is_unanswered:
            # A message that names these people would have taken this one's place.
            later = (each for each in later if self._is_left_unnamed_by(each))
        people = self.history.people_meant_by(self.basis)
        for letter in later:
            named = self.history.people_meant_by(letter)
            if letter.is_for(self.model) and may_be_the_same(people, named):
                return letter
        return None

    def _is_left_unnamed_by(self, letter: StoredDeadLetter) -> bool:
        is_unnamed = not any(self.history.people_of(letter))
        return is_unnamed and self.applicant_id in self.history.people_meant_by(letter)

    @property
    def is_unanswered(self) -> bool:
        """Whether it is a dead letter that no underwriter has decided."""
        return isinstance(self.final_decision, StoredDeadLetter)

    def is_correction_of(self, other: "ApplicationStatus") -> bool:
        """Whether this is a message that failed, so that the other status still stands."""
        letter = self.final_decision
        if not isinstance(letter, StoredDeadLetter) or not letter.is_for(other.model):
            return False
        if other.is_unanswered:
            return other._is_left_unnamed_by(letter) and _is_news(letter, other)
        return other.applicant_id is None or self.applicant_id in (None, other.applicant_id)

    @property
    def decided_by(self) -> Literal["model", "underwriter"]:
        return "underwriter" if self.override else "model"

    @property
    def decided_at(self) -> datetime:
        return self.final_decision.recorded_at

    @property
    def known_until(self) -> datetime:
        """The time of the last event or override that this status takes in."""
        return max(self.decided_at, self.basis.recorded_at)

    @cached_property
    def details(self) -> SentDetails:
        return sent_details(self.history, self.basis, self.applicant_id, self.known_until)

    @property
    def language(self) -> str | None:
        """The language that this applicant last asked for."""
        return self.details.language

    @property
    def credit_reports(self) -> list[CreditReport]:
        """This applicant's reports. A correction that has none keeps the earlier ones."""
        return self.details.credit_reports

    @property
    def offer(self) -> Offer | None:
        """The terms that stand. An underwriter's replace the model's."""
        if self.override:
            terms: Offer | None = msgspec.json.decode(self.override.offer or "null")
            return terms
        if isinstance(self.basis, Decision) and self.outcome == self.basis.outcome:
            return self.basis.offer
        return None

    @property
    def items_needed(self) -> list[str]:
        """What the underwriter asked for, if the application is incomplete."""
        return self._underwriters_words if self.outcome == "incomplete" else []

    def reasons(
        self, connection: Connection, catalog: Catalog, language: str | None = None
    ) -> list[Reason]:
        """The underwriter's reasons, then the model's unless it approved."""
        reasons = self.underwriters_reasons
        if decision := self.decision_with_reasons:
            model = catalog.version(connection, decision.version_id).model
            reasons += recorded_reasons(decision.reasons, model, language)
        return reasons

    @property
    def underwriters_reasons(self) -> list[Reason]:
        """Why an underwriter declined or offered less, under the code "underwriter"."""
        words = self._underwriters_words if self.outcome in _WITH_REASONS else []
        return [Reason("underwriter", text, None) for text in words]

    @property
    def decision_with_reasons(self) -> Decision | None:
        """The model's decision whose reasons are among those for the outcome, if there is one."""
        grounds = self.grounds
        if isinstance(grounds, Decision) and self.outcome in _WITH_REASONS:
            return grounds if grounds.outcome in _WITH_REASONS else None
        return None

    @property
    def notice_kind(self) -> str | None:
        """The kind of letter that this outcome calls for, if any: one of NOTICE_KINDS."""
        return self.outcome if self.has_notices and self.outcome in NOTICE_KINDS else None

    @cached_property
    def notice(self) -> Notice | None:
        """This applicant's latest letter about the final decision, if true now or when sent."""
        own = {self.applicant_id or self.history.only_applicant()}
        # One letter that names nobody does not do for people who turn out to apply together.
        if self.basis.key not in self.history.joint_parts:
            own.add(None)
        about = self.final_decision.key
        found = (n for n in reversed(self.history.notices) if n.about == about)
        notice = next((notice for notice in found if notice.applicant_id in own), None)
        if notice is None or notice.decision == self.basis.key or self.items_needed:
            return notice
        # An underwriter's decision outlasts a correction of the credit report. Its letter does not.
        written_on = self.history.scored_or_refused.get(notice.decision, self.basis)
        was_told = replace(self, basis=written_on).credit_reports
        if was_told == self.credit_reports:
            return notice
        if (sent_at := self.history.sent_at(notice)) is None:
            return None
        until = min(max(sent_at, notice.recorded_at), self.known_until)
        when_sent = sent_details(self.history, self.basis, self.applicant_id, until).credit_reports
        return notice if was_told == when_sent else None

    @cached_property
    def adverse_action(self) -> "ApplicationStatus | None":
        """The status that a letter to this applicant is about, or None if no letter is true.

        While changed inputs wait for an underwriter, it is the underwriter's earlier decision.
        A request for more information is not kept up: the changed inputs may be the answer.
        Someone who joined the application after that decision was never refused.
        """
        if self.notice_kind:
            return self
        if self.override or not isinstance(self.basis, Decision) or not self.basis.inputs_changed:
            return None
        earlier = next(filter(self._came_before_basis, reversed(self.history.overrides)), None)
        if earlier is None or earlier.outcome == "incomplete":
            return None
        basis = self._last_outlasted_by(earlier)
        return replace(self, outcome=earlier.outcome, basis=basis, override=earlier).adverse_action

    def _last_outlasted_by(self, override: Override) -> Decision | StoredDeadLetter:
        """This applicant's last record on which it stood, which may have corrected a report."""
        history = self.history
        outlasted = (
            each
            for each in reversed(history.decisions)
            if each.override == override.key
            and not each.inputs_changed
            and (self.applicant_id is None or self.applicant_id in history.people_meant_by(each))
        )
        return next(outlasted, history.scored_or_refused[override.decision])

    def _came_before_basis(self, override: Override) -> bool:
        """Whether an underwriter decided for this applicant and model, before the latest event."""
        looked_at = self.history.scored_or_refused.get(override.decision)
        namings = self.history.namings(self.basis.model)
        if looked_at is None or not is_for_model(override, self.basis.model, namings):
            return False
        if override.recorded_at >= self.basis.recorded_at:
            return False
        if self.applicant_id is None:
            return True
        meant = self.history.people_meant_by(looked_at)
        people = meant or first_named(namings, override.recorded_at)
        return self.applicant_id in people - decided_apart(override, namings)

    @cached_property
    def pending_steps(self) -> tuple[PendingStep, ...]:
        """What the 30 days are running for. Empty once nothing is owed."""
        steps: list[PendingStep] = []
        if (adverse := self.adverse_action) is not None:
            if adverse.notice is None:
                steps.append("notice")
            elif self.history.sent_at(adverse.notice) is None:
                steps.append("sending")
        if self.has_notices and self.outcome == "refer":
            steps.append("underwriter")
        if self.has_notices and self.is_unanswered:
            steps.append("scoring")
        return tuple(steps)

    @property
    def due_on(self) -> date:
        """30 days from the completed application, or else from the earliest time known.

        The same inputs again do not give an underwriter's decision more time.
        """
        started = self._started_at(self.basis)
        if self.grounds is not self.basis:
            started = min(started, self._started_at(self.grounds))
        return started.date() + timedelta(days=NOTICE_DAYS)

    def _started_at(self, basis: Decision | StoredDeadLetter) -> datetime:
        if basis.submitted_at:
            return min(basis.submitted_at, basis.recorded_at)
        records = self.history.scored_or_refused.values()
        own = [
            e for e in records if basis.meant_model is None or e.meant_model in (None, basis.model)
        ]
        times = [
            time for e in [basis, *own] for time in (e.recorded_at, e.received_at, e.submitted_at)
        ]
        return min(filter(None, times))

    @property
    def _underwriters_words(self) -> list[str]:
        return msgspec.json.decode(self.override.notice_reasons) if self.override else []


def load_statuses(
    connection: Connection,
    application_ids: Collection[str],
    *,
    contents: bool = True,
    inputs: bool = False,
) -> list[ApplicationStatus]:
    """What stands on these applications, and their dead letters that nothing has answered."""
    histories = load_histories(connection, application_ids, contents=contents, inputs=inputs)
    return [status for statuses in statuses_of(connection, histories) for status in statuses]


def statuses_of(
    connection: Connection, histories: Sequence[ApplicationHistory]
) -> list[list[ApplicationStatus]]:
    """The statuses of each of these histories, in their order."""
    exempt = exempt_versions(connection)
    return [_statuses(history, exempt) for history in histories]


def _statuses(
    history: ApplicationHistory, exempt: Collection[VersionId]
) -> list[ApplicationStatus]:
    """An application's statuses. Those that rest on a decision come first, the oldest first."""
    overrides = {override.key: override for override in history.overrides}

    def status(row: FinalRow) -> ApplicationStatus:
        basis = history.scored_or_refused[row.decision]
        override = overrides[row.override] if row.override else None
        has_notices = (basis.model, basis.version) not in exempt
        return ApplicationStatus(
            history, row.applicant_id, row.outcome, basis, override, has_notices
        )

    decided = sorted(map(status, history.final), key=_listing_order)
    return decided + [status(row) for row in _unanswered_dead_letters(history, decided)]


def _listing_order(status: ApplicationStatus) -> tuple[bool, datetime, int, str]:
    parts = status.history.joint_parts.get(status.basis.key, [])
    position = next((p.position for p in parts if p.applicant_id == status.applicant_id), 0)
    is_dead_letter = isinstance(status.basis, StoredDeadLetter)
    return is_dead_letter, status.basis.recorded_at, position, status.applicant_id or ""


def _unanswered_dead_letters(
    history: ApplicationHistory, decided: Sequence[ApplicationStatus]
) -> list[FinalRow]:
    """The latest dead letter of each model and applicant, unless a final decision answers it."""
    if not history.dead_letters:
        return []
    latest = {
        (letter.model, person): letter
        for letter in history.failed_messages
        for person in history.people_of(letter)
        if not history.was_scored(letter, person)
    }
    return [
        FinalRow(person, None, letter.key, None)
        for (_, person), letter in latest.items()
        if not any(_answers(status, letter, person) for status in decided)
    ]


def _answers(status: ApplicationStatus, letter: StoredDeadLetter, person: str | None) -> bool:
    """Whether the final decision leaves nothing to do about the dead letter."""
    if person and status.applicant_id and person != status.applicant_id:
        return False
    return letter.is_for(status.model) and not _is_news(letter, status)


def _is_news(letter: StoredDeadLetter, status: ApplicationStatus) -> bool:
    """What answered a bad message still stands when that message comes again."""
    return status.history.sent_at_beside(letter, status.basis) > status.known_until


def exempt_versions(connection: Connection) -> set[VersionId]:
    """The versions whose declines are no adverse actions.

    One whose settings cannot be read is not among them: a notice is the safe default.
    """
    rows = connection.execute(select(versions.c.model, versions.c.version, versions.c.settings))
    return {VersionId(row.model, row.version) for row in rows if not _has_notices(row.settings)}


@lru_cache(maxsize=1024)
def _has_notices(settings: str) -> bool:
    try:
        return Definition(b"", settings).config.policy.notices
    except (ScorestreamError, ValueError):
        return True


def amount_requested(decision: Decision, model: Model) -> float | None:
    """The input that the version's offer holds its limit against, if it has one and it was sent."""
    inputs = msgspec.json.decode(decision.inputs, type=dict[str, object])
    by_name = {name.strip().casefold(): value for name, value in inputs.items()}
    try:
        return float(str(by_name[str(model.config.offer["requested"]).casefold()]))
    except (KeyError, ValueError):
        return None


def recorded_reasons(stored: str | None, model: Model, language: str | None = None) -> list[Reason]:
    """A decision's `reasons` column, in its version's words."""
    return [
        Reason(model.reason_table[number][0], model.wording(number, language), points)
        for number, points in msgspec.json.decode(stored or "[]") or ()
    ]
