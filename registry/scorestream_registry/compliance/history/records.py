"""The records about an application, as they are stored. Fields are named as their columns."""

from datetime import date, datetime
from uuid import UUID

import msgspec

from scorestream_registry.models.versions import VersionId


class Record(msgspec.Struct, frozen=True, gc=False):
    key: UUID
    application_id: str | None
    applicant_id: str | None


class Decision(Record, frozen=True):
    event_id: str
    model: str
    version: int
    decided_at: datetime
    submitted_at: datetime | None
    received_at: datetime | None
    score: float
    raw_score: float
    bad_probability: float | None
    grade: str | None
    outcome: str | None
    reasons: str | None
    inputs: str
    language: str | None
    credit_report: str | None

    @property
    def version_id(self) -> VersionId:
        return VersionId(self.model, self.version)

    @property
    def recorded_at(self) -> datetime:
        return self.decided_at


class DeadLetter(Record, frozen=True):
    event_id: str | None
    model: str | None
    version: int | None
    recorded_at: datetime
    submitted_at: datetime | None
    received_at: datetime | None
    language: str | None
    credit_report: str | None
    code: str
    field: str | None
    message: str
    payload: bytes | None


class StaffAction(Record, frozen=True):
    """Something that a member of staff did."""

    recorded_at: datetime
    actor: str
    self_declared: bool


class Override(StaffAction, frozen=True):
    decision: UUID
    model: str | None
    outcome: str
    reason: str
    notice_reasons: str


class Notice(StaffAction, frozen=True):
    decision: UUID
    about: UUID
    model: str | None
    due_on: date
    language: str
    reasons: str
    text: str
    html: str


class Sending(StaffAction, frozen=True):
    notice: UUID
    sent_at: datetime
    channel: str | None
