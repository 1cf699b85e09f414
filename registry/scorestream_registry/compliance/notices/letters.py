"""Stored letters: finding them by their own id or their application's, and what became of each."""

from collections.abc import Collection, Iterable
from datetime import date, datetime
from typing import Literal
from uuid import UUID

import msgspec
from sqlalchemy import Connection, or_, select

from scorestream_registry.compliance.history.loading import ApplicationHistory, load_histories
from scorestream_registry.compliance.history.records import Decision, Notice, Override
from scorestream_registry.compliance.history.status import statuses_of
from scorestream_registry.compliance.notices.letter_ids import key_prefix, letter_id
from scorestream_registry.database.schema.notices import notice_records

LetterState = Literal["unsent", "sent", "withdrawn"]

# A letter is looked up by a range of keys, and SQLite takes only so many ranges in a query.
LETTERS_AT_A_TIME = 200


class Letter(msgspec.Struct, frozen=True, kw_only=True):
    """One notice to one applicant, as it is stored: without a name or an address."""

    letter_id: str
    key: UUID
    application_id: str
    applicant_id: str | None
    model: str | None
    kind: str
    """`decline`, `counteroffer` or `incomplete`."""
    language: str
    issued_at: datetime
    due_on: date
    sent_at: datetime | None
    is_current: bool
    """False once another decision stands in place of the one that the letter tells."""
    is_joint: bool
    """Whether the application names another applicant too, or did until they were erased."""
    reasons: list[str]
    text: str
    html: str

    @property
    def state(self) -> LetterState:
        """A letter that stopped being true before it went out is withdrawn."""
        if self.sent_at:
            return "sent"
        return "unsent" if self.is_current else "withdrawn"


def as_letter(notice: Notice, history: ApplicationHistory, *, is_current: bool) -> Letter:
    """Return a notice's record with what the rest of its application's history says of it."""
    decided: list[Decision | Override] = [*history.decisions, *history.overrides]
    outcomes = {record.key: record.outcome for record in decided}
    return Letter(
        letter_id=letter_id(notice.key),
        key=notice.key,
        application_id=str(notice.application_id),
        applicant_id=notice.applicant_id,
        model=notice.model,
        kind=outcomes.get(notice.about) or "decline",
        language=notice.language,
        issued_at=notice.recorded_at,
        due_on=notice.due_on,
        sent_at=history.sent_at(notice),
        is_current=is_current,
        is_joint=len(history.applicants()) > 1
        or any(each.applicants for each in history.scored_or_refused.values()),
        reasons=msgspec.json.decode(notice.reasons),
        text=notice.text or "",
        html=notice.html or "",
    )


def letters_of_applications(
    connection: Connection, application_ids: Collection[str], *, contents: bool = True
) -> list[Letter]:
    """Return each application's letters, oldest first. Without `contents`, they have no text."""
    histories = load_histories(connection, application_ids, contents=contents)
    histories = [history for history in histories if history.notices]
    letters = []
    for history, statuses in zip(histories, statuses_of(connection, histories), strict=True):
        owed = filter(None, (status.adverse_action for status in statuses))
        current = {status.notice.key for status in owed if status.notice}
        for notice in history.notices:
            letters.append(as_letter(notice, history, is_current=notice.key in current))
    return letters


def letters_by_key_prefix(
    connection: Connection, prefixes: Iterable[str], *, contents: bool = True
) -> list[Letter]:
    """Return the letters whose keys start with these hex digits. Ask for few at a time."""
    key = notice_records.c.key
    ranges = [key.between(UUID(p.ljust(32, "0")), UUID(p.ljust(32, "f"))) for p in prefixes]
    if not ranges:
        return []
    query = select(key, notice_records.c.application_id).where(or_(*ranges))
    applications = {row.key: row.application_id for row in connection.execute(query)}
    application_ids = set(filter(None, applications.values()))
    letters = letters_of_applications(connection, application_ids, contents=contents)
    return [letter for letter in letters if letter.key in applications]


def find_letters(
    connection: Connection, wanted_id: str, model: str | None, applicant_id: str | None
) -> list[Letter]:
    """Return the letter with this id, or else the letters of the application with it."""
    prefix = key_prefix(wanted_id)
    letters = letters_by_key_prefix(connection, [prefix] if prefix else [])
    return [
        letter
        for letter in letters or letters_of_applications(connection, [wanted_id])
        if model in (None, letter.model) and applicant_id in (None, letter.applicant_id)
    ]
