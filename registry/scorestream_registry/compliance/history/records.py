"""The records about an application, as they are stored. Fields are named as their columns.

A field whose column is bulky is None unless the history was loaded with its contents.
Records are ordered by recorded time, which never runs backwards, and then by seal.
"""

from datetime import date, datetime
from uuid import UUID

import msgspec

from scorestream_registry.audit.dead_letters import meant_model
from scorestream_registry.models.versions import VersionId

Offer = dict[str, float | str | None]


class Record(msgspec.Struct, frozen=True, gc=False):
    key: UUID
    application_id: str | None
    applicant_id: str | None


class Decision(Record, frozen=True):
    """What a model's version made of an application."""

    seal: int
    event_id: str
    model: str
    version: int
    decided_at: datetime
    submitted_at: datetime | None
    received_at: datetime | None
    first_failed_at: datetime | None
    """If the message was redriven: when it first became a dead letter."""
    first_offset: int | None
    source_offset: int | None
    score: float
    raw_score: float
    bad_probability: float | None
    grade: str | None
    outcome: str | None
    reasons: str | None
    inputs: str
    language: str | None
    credit_report: str | None
    details: str | None
    """A JSON object with the offer and the other cards' results, if the version has either."""
    applicants: int | None
    """How many people applied together. Their own parts are JointApplicant records."""
    override: UUID | None
    """The underwriter's decision that was in force when this one was recorded."""
    inputs_changed: bool | None
    """Whether the inputs or the applicants differ from those that the underwriter saw."""

    @property
    def meant_model(self) -> str:
        """As for a dead letter. A decision was meant for the model that made it."""
        return self.model

    @property
    def version_id(self) -> VersionId:
        return VersionId(self.model, self.version)

    @property
    def recorded_at(self) -> datetime:
        return self.decided_at

    @property
    def offer(self) -> Offer | None:
        return msgspec.json.decode(self.details).get("offer") if self.details else None


class StoredDeadLetter(Record, frozen=True):
    """A message that could not be scored."""

    seal: int
    event_id: str | None
    model: str | None
    version: int | None
    recorded_at: datetime
    submitted_at: datetime | None
    received_at: datetime | None
    first_failed_at: datetime | None
    first_offset: int | None
    source_offset: int | None
    language: str | None
    credit_report: str | None
    applicants: int | None
    code: str
    field: str | None
    message: str
    payload: bytes | None
    first_sent_at: datetime
    """When the same bytes first failed under this application. It is no column."""

    @property
    def meant_model(self) -> str | None:
        """None if it named no registered model, and so may be meant for any."""
        return meant_model(self.model, self.code, self.field)

    def is_for(self, model: str | None) -> bool:
        return self.meant_model in (None, model)


class JointApplicant(Record, frozen=True):
    """One person's own part of a decision or dead letter that names several."""

    recorded_at: datetime
    decision: UUID
    position: int
    language: str | None
    credit_report: str | None


class StaffAction(Record, frozen=True):
    """Something that a member of staff did."""

    recorded_at: datetime
    actor: str
    self_declared: bool


class Override(StaffAction, frozen=True):
    """An underwriter's decision, made on the decision or dead letter with the key `decision`."""

    seal: int
    decision: UUID
    model: str | None
    outcome: str
    reason: str
    notice_reasons: str
    """A JSON array: the reasons that the applicant reads, or the items that are needed."""
    offer: str | None
    notice_language: str | None
    """The language of `notice_reasons`. None is English."""


class Notice(StaffAction, frozen=True):
    """A letter, about the decision or override with the key `about`."""

    decision: UUID
    about: UUID
    model: str | None
    due_on: date
    language: str
    reasons: str
    text: str
    html: str
    seal: int = 0
    """0 until it is stored."""


class Sending(StaffAction, frozen=True):
    """The record that a notice went out."""

    notice: UUID
    sent_at: datetime
    channel: str | None


def override_event_id(override: Override) -> str:
    """The `event_id` under which an override is published."""
    return f"override-{override.key.hex}"
