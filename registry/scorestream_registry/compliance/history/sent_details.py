"""An applicant's language and credit reports, which any earlier message may have brought."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scorestream_registry.audit.recording import CONFLICT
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
    is_after_basis: bool


def sent_details(
    history: ApplicationHistory, basis: Decision | StoredDeadLetter, applicant_id: str | None
) -> SentDetails:
    """The details that hold for the decision or dead letter `basis`."""
    parts = list(_latest_parts_first(history, basis))
    own = [
        record
        for record, people, is_after_basis in parts
        if not is_after_basis and (record.applicant_id == applicant_id or people <= {applicant_id})
    ]
    reports = msgspec.json.decode(next((r.credit_report for r in own if r.credit_report), "[]"))
    latest = next((part for part in parts if part.record.credit_report), None)
    return SentDetails(
        next((record.language for record in own if record.language), None),
        reports if isinstance(reports, list) else [reports],
        has_unclaimed_report=latest is not None
        and not latest.is_after_basis
        and latest.people > {applicant_id},
    )


def _latest_parts_first(
    history: ApplicationHistory, basis: Decision | StoredDeadLetter
) -> Iterator[_Part]:
    # A message that could not be scored is corrected like any other. A conflicting one is not.
    refused = [each for each in history.dead_letters if each.code != CONFLICT.code]
    others: list[Decision | StoredDeadLetter] = [*refused, *history.decisions]
    records = [each for each in others if each.model == basis.model and each.key != basis.key]
    # Among records of one time, the later in the log comes first.
    oldest_first = sorted([*records, basis], key=lambda each: each.recorded_at)
    for record in reversed(oldest_first):
        is_after_basis = record.recorded_at > basis.recorded_at
        if joint := history.joint_parts.get(record.key):
            yield from (_Part(each, {str(each.applicant_id)}, is_after_basis) for each in joint)
        else:
            people = history.people_meant_by(record) or history.applicants()
            yield _Part(record, people, is_after_basis)
