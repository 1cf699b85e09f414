"""Erasing one applicant of an application that has others, whose outcomes must not change."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from scorestream_registry.compliance.history.loading import ApplicationHistory, Subject
from scorestream_registry.compliance.history.status import ApplicationStatus


def erasable_part(history: ApplicationHistory, subject: Subject) -> ApplicationHistory:
    """The subject's records, less decisions that are about others too, and all about those.

    A dead letter always goes, since its payload may hold anything.
    """
    own = history.of(subject)
    if subject.applicant_id is None:
        return own
    kept = _decisions_about_others(history, subject.applicant_id)
    kept |= {each.key for each in history.overrides if each.decision in kept}
    letters = {each.key for each in own.notices if each.about in kept and not each.applicant_id}
    return replace(
        own,
        decisions=[each for each in own.decisions if each.key not in kept],
        overrides=[each for each in own.overrides if each.key not in kept],
        notices=[each for each in own.notices if each.key not in letters],
        sendings=[each for each in own.sendings if each.notice not in letters],
    )


def is_needed_by_others(
    part: ApplicationHistory,
    history: ApplicationHistory,
    statuses: Sequence[ApplicationStatus],
    subject: Subject,
) -> bool:
    """Whether another applicant's outcome, or wait for one, rests on a record of this part."""
    others = history.applicants() - {subject.applicant_id}
    if subject.applicant_id is None or history.application_id is None or not others:
        return False
    going = {record.key for records in part.by_table().values() for record in records}
    needed = [
        record.key
        for status in statuses
        if status.applicant_id != subject.applicant_id
        for record in (status.basis, status.final_decision)
    ]
    # An underwriter's decision outlasts later events that have the same inputs.
    needed += [
        each.override
        for each in history.decisions
        if each.key not in going and each.override and not each.inputs_changed
    ]
    return not going.isdisjoint(needed) or _leaves_only_unnamed_decisions(history, going)


def _leaves_only_unnamed_decisions(history: ApplicationHistory, going: set[UUID]) -> bool:
    """Such a decision would stand again, for whoever is named in a dead letter."""
    losing = {each.model for each in history.decisions if each.key in going}
    kept = [each for each in history.decisions if each.model in losing and each.key not in going]
    with_names = {each.model for each in kept if any(history.people_of(each))}
    return any(each.model not in with_names for each in kept)


def _decisions_about_others(history: ApplicationHistory, applicant_id: str) -> set[UUID]:
    """One that names nobody is about those named before it, or if there are none, about all."""
    named: set[str] = set()
    keys = set()
    for decision in history.decisions:
        people = set(filter(None, history.people_of(decision)))
        if (people or named or history.applicants()) - {applicant_id}:
            keys.add(decision.key)
        named |= people
    return keys
