"""One applicant's part of an application's history, to be erased or to be shown to them."""

from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from scorestream_registry.audit.applicants import first_named
from scorestream_registry.compliance.history.loading import ApplicationHistory
from scorestream_registry.compliance.history.records import Decision, StoredDeadLetter

R = TypeVar("R", Decision, StoredDeadLetter)


def own_part(history: ApplicationHistory, applicant_id: str) -> ApplicationHistory:
    """All that may hold something of this applicant's: the records that name them, or nobody."""
    own = (None, applicant_id)
    others = {
        key
        for key, record in history.scored_or_refused.items()
        if not any(person in own for person in history.people_of(record))
    }
    others |= {each.key for each in history.overrides if each.decision in others}
    personal = [*history.joint_applicants, *history.notices, *history.sendings]
    others |= {each.key for each in personal if each.applicant_id not in own}
    final = [row for row in history.final if row.applicant_id in own]
    return replace(history.without(others), final=final)


def shown_to(history: ApplicationHistory, applicant_id: str) -> ApplicationHistory:
    """The applicant's own part, with nothing that is, or may be, another person's alone."""
    part = own_part(history, applicant_id)
    records = part.scored_or_refused.values()
    others = {each.key for each in records if applicant_id not in _whose(history, each)}
    others |= {each.key for each in part.overrides if each.decision in others}
    unaddressed = [each for each in part.notices if each.applicant_id is None]
    others |= {each.key for each in unaddressed if each.decision in others}
    others |= {each.key for each in part.sendings if each.notice in others}
    part = part.without(others)

    def with_own_report(record: R) -> R:
        is_own = (history.people_meant_by(record) or history.applicants()) == {applicant_id}
        return record if is_own else structs.replace(record, credit_report=None)

    return replace(
        part,
        decisions=[with_own_report(each) for each in part.decisions],
        dead_letters=[with_own_report(_with_own_payload(each)) for each in part.dead_letters],
    )


def _whose(history: ApplicationHistory, record: Decision | StoredDeadLetter) -> set[str]:
    return (
        history.people_meant_by(record)
        or first_named(history.namings(record.model), record.recorded_at)
        or history.applicants()
    )


def _with_own_payload(letter: StoredDeadLetter) -> StoredDeadLetter:
    """A message that does not name one person alone may hold anybody's credit report."""
    is_own = letter.applicant_id is not None and letter.field != "applicants"
    return letter if is_own else structs.replace(letter, payload=None)
