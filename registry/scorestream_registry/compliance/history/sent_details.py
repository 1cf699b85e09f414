"""An applicant's language and credit reports, which any earlier message may have brought."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from scorestream_registry.audit.dead_letters import CONFLICT
from scorestream_registry.compliance.history.loading import ApplicationHistory
from scorestream_registry.compliance.history.records import (
    Decision,
    JointApplicant,
    StoredDeadLetter,
)

CreditReport = dict[str, Any]


class SentDetails(NamedTuple):
    """What an applicant last sent, up to some event. A correction that has none keeps it."""

    language: str | None
    credit_reports: list[CreditReport]
    has_unclaimed_report: bool
    """Whether the latest report names nobody, and could be this applicant's or another's."""


class _Part(NamedTuple):
    """A record that can hold a language and reports, and the people whose those may be."""

    record: Decision | StoredDeadLetter | JointApplicant
    people: set[str]
    is_known: bool
    """False if it came after the decision in question."""


def sent_details(
    history: ApplicationHistory,
    basis: Decision | StoredDeadLetter,
    applicant_id: str | None,
    until: datetime,
) -> SentDetails:
    """The details that held at that time, for the model of the decision or dead letter `basis`."""
    parts = list(_latest_parts_first(history, basis, until))
    person = applicant_id or history.only_applicant()
    own = [
        record
        for record, people, is_known in parts
        if is_known and (record.applicant_id == applicant_id or people <= {person})
    ]
    reports = msgspec.json.decode(next((r.credit_report for r in own if r.credit_report), "[]"))
    return SentDetails(
        next((record.language for record in own if record.language), None),
        reports if isinstance(reports, list) else [reports],
        _has_unclaimed_report(parts, person),
    )


def _has_unclaimed_report(parts: Iterable[_Part], person: str | None) -> bool:
    """Such a report counts until one comes under the name of somebody whose it could be."""
    claimed: set[str] = set()
    for record, people, is_known in parts:
        if record.credit_report and len(people) == 1:
            claimed |= people
        elif record.credit_report and is_known and person in people:
            return claimed.isdisjoint(people)
    return False


def _without_copies(history: ApplicationHistory) -> Iterable[StoredDeadLetter]:
    """An event that fails again with the same details brings none, even if its bytes differ."""
    firsts: dict[object, StoredDeadLetter] = {}
    for letter in history.dead_letters:
        parts: list[StoredDeadLetter | JointApplicant] = [letter]
        parts += history.joint_parts.get(letter.key, [])
        details = ((each.applicant_id, each.language, each.credit_report) for each in parts)
        firsts.setdefault((letter.model, letter.event_id or letter.key, *details), letter)
    return firsts.values()


def _latest_parts_first(
    history: ApplicationHistory, basis: Decision | StoredDeadLetter, until: datetime
) -> Iterator[_Part]:
    # A message that could not be scored is corrected like any other. A conflicting one is not.
    others: list[Decision | StoredDeadLetter] = [
        *(e for e in _without_copies(history) if e.code != CONFLICT.code and e.is_for(basis.model)),
        *(e for e in history.decisions if e.model == basis.model),
    ]
    records = [each for each in others if each.key != basis.key]

    def sent_at(record: Decision | StoredDeadLetter) -> datetime:
        if isinstance(record, Decision):
            return record.decided_at
        return history.sent_at_beside(record, basis)

    def first_sent_at(record: Decision | StoredDeadLetter) -> datetime:
        if isinstance(record, Decision) and record is not basis:
            sent = history.event_places.as_sent(record)
            return sent.first_failed_at or sent.recorded_at
        return sent_at(record)

    # Among records of one time, the later in the log comes first.
    oldest_first = sorted([*records, basis], key=first_sent_at)
    everyone = history.applicants()
    for record in reversed(oldest_first):
        is_known = sent_at(record) <= until
        if joint := history.joint_parts.get(record.key):
            yield from (_Part(each, {str(each.applicant_id)}, is_known) for each in joint)
        else:
            yield _Part(record, history.people_meant_by(record) or everyone, is_known)
