"""The records about an application, as they are stored. Fields are named as their columns."""

from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

import msgspec

from scorestream.audit.applications import submission_time
from scorestream.errors import InvalidApplication
from scorestream.registry.versions import VersionId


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
    """What a notice needs is read from its payload, if that is JSON in our own shape."""

    event_id: str | None
    model: str | None
    version: int | None
    recorded_at: datetime
    received_at: datetime | None
    code: str
    field: str | None
    message: str
    payload: bytes | None

    @property
    def submitted_at(self) -> datetime | None:
        try:
            moment = submission_time(self._member("submitted_at"))
        except InvalidApplication:
            return None
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)

    @property
    def language(self) -> str | None:
        language = self._member("language")
        return language if isinstance(language, str) else None

    @property
    def credit_report(self) -> str | None:
        report = self._member("credit_report")
        return msgspec.json.encode(report).decode() if report else None

    def _member(self, name: str) -> Any:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError):
            members = msgspec.json.decode(self.payload or b"", type=dict[str, msgspec.Raw])
            return msgspec.json.decode(members[name])
        return None


class Act(Record, frozen=True):
    """Something that a member of staff did."""

    recorded_at: datetime
    actor: str
    self_declared: bool


class Override(Act, frozen=True):
    decision: UUID
    model: str | None
    outcome: str
    reason: str
    notice_reasons: str


class Notice(Act, frozen=True):
    decision: UUID
    about: UUID
    model: str | None
    due_on: date
    language: str
    reasons: str
    text: str
    html: str


class Sending(Act, frozen=True):
    notice: UUID
    sent_at: datetime
    channel: str | None
