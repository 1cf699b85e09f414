"""Erasing one applicant of an application that has others, whose outcomes must not change."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from scorestream_registry.compliance.history.loading import ApplicationHistory, Subject
from scorestream_registry.compliance.history.own_part import own_part
from scorestream_registry.compliance.history.status import ApplicationStatus


def erasable_part(history: ApplicationHistory, subject: Subject) -> ApplicationHistory:
    """The subject's records, less decisions that are about others too, and all about those.

    A dead letter always goes, since its payload may hold anything.
    """
    if subject.applicant_id is None:
        return history
    own = own_part(history, subject.applicant_id)
    kept = _decisions_about_others(history, subject.applicant_id)
    kept |= {each.key for each in history.overrides if each.decision in kept}
    letters = {each.key for each in own.notices if each.about in kept and not each.applicant_id}
    sendings = {each.key for each in own.sendings if each.notice in letters}
    return own.without(kept | letters | sendings)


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
    theirs = [status for status in statuses if status.applicant_id != subject.applicant_id]
    needed = [record.key for status in theirs for record in (status.basis, status.final_decision)]
    # An underwriter's decision outlasts later events that have the same inputs.
    needed += [
        each.override
        for each in history.decisions
        if each.key not in going and each.override and not each.inputs_changed
    ]
    left = history.without(going)
    return (
        not going.isdisjoint(needed)
        or _leaves_only_unnamed_decisions(history, left)
        or any(_would_mean_something_else(status, left) for status in theirs)
    )


def _would_mean_something_else(status: ApplicationStatus, left: ApplicationHistory) -> bool:
    """Whether a decision would cease to be this person's, or a doubtful report pass for theirs."""
    if status.applicant_id and status.applicant_id not in left.people_meant_by(status.basis):
        return True
    afterwards = replace(status, history=left)
    return status.details.has_unclaimed_report and not afterwards.details.has_unclaimed_report


def _leaves_only_unnamed_decisions(history: ApplicationHistory, left: ApplicationHistory) -> bool:
    """Such a decision would stand again, for whoever is named in a later dead letter."""
    losing = {each.model for each in history.decisions if each.key not in left.scored_or_refused}
    kept = [each for each in left.decisions if each.model in losing]
    with_names = {each.model for each in kept if left.people_meant_by(each)}
    return any(each.model not in with_names for each in kept)


def _decisions_about_others(history: ApplicationHistory, applicant_id: str) -> set[UUID]:
    """One that names nobody is about those named before it, or if there are none, about all."""
    everyone = history.applicants()
    return {
        decision.key
        for decision in history.decisions
        if (history.people_meant_by(decision) or everyone) - {applicant_id}
    }
