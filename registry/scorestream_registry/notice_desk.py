"""The Python API for notices: preview, issue, print and mail letters, and see what is due.

Each method is one or more transactions of its own, under the login that the engine connects as.
"""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream.tables import InputTable
from scorestream_registry.audit.paging import Deadline, Page
from scorestream_registry.compliance.notices import deadlines, sending
from scorestream_registry.compliance.notices.addresses import AddressBook, Addressee, read_addresses
from scorestream_registry.compliance.notices.content import LetterFile, LetterFormat, LetterHeldBack
from scorestream_registry.compliance.notices.deadlines import (
    Due,
    SentLate,
    WithdrawnLetter,
)
from scorestream_registry.compliance.notices.issuing import (
    Addresses,
    HeldBack,
    IssuedLetter,
    Issuer,
    IssueResult,
    addressee_of,
    owed_on_application,
)
from scorestream_registry.compliance.notices.letters import Letter, find_letters
from scorestream_registry.compliance.notices.mail_room import (
    MailProgress,
    MailRun,
    file_name,
    run_mail,
)
from scorestream_registry.compliance.notices.printing import PrintedLetter, load_printings
from scorestream_registry.compliance.notices.sending import SentReport
from scorestream_registry.compliance.notices.settings import Lender, NoticeSettings
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.session import now

__all__ = [
    "AddressBook",
    "Addressee",
    "Due",
    "HeldBack",
    "IssueResult",
    "IssuedLetter",
    "Lender",
    "Letter",
    "LetterFile",
    "LetterFormat",
    "LetterHeldBack",
    "MailProgress",
    "MailRun",
    "NoticeDesk",
    "NoticeSettings",
    "PrintedLetter",
    "SentLate",
    "SentReport",
    "WithdrawnLetter",
    "file_name",
    "read_addresses",
]


class NoticeDesk:
    """Notices in one database. Only writing a new letter needs the lender's details."""

    def __init__(
        self, engine: Engine, lender: Lender | None = None, settings: NoticeSettings | None = None
    ) -> None:
        self._engine = engine
        self._issuer = Issuer(lender or Lender(), settings or NoticeSettings())

    def preview(
        self, application_id: str, *, model: str | None = None, applicant_id: str | None = None
    ) -> list[Letter]:
        """Return the letters that `issue` would give, and store nothing.

        One that is not yet issued has an id that will never be used. Raises LetterHeldBack if it
        lacks a part, and ScorestreamError if no letter is owed.
        """
        with reading(self._engine) as connection:
            owed = owed_on_application(connection, application_id, model, applicant_id)
            return self._issuer.preview(connection, owed)

    def issue(
        self,
        application_id: str,
        *,
        model: str | None = None,
        applicant_id: str | None = None,
        formats: Sequence[LetterFormat] = (),
        addresses: Addresses = None,
    ) -> IssueResult:
        """Write and store a letter for each applicant who has none, and return all of them.

        Raises ScorestreamError if no letter is owed, or several models owe one and none is chosen.
        """
        choose = partial(
            owed_on_application,
            application_id=application_id,
            model=model,
            applicant_id=applicant_id,
        )
        with writing(self._engine) as connection:
            return self._issuer.issue(connection, choose, formats, addresses)

    def issue_all(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        formats: Sequence[LetterFormat] = ("text", "html"),
        addresses: AddressBook | None = None,
        model: str | None = None,
        progress: Callable[[MailProgress], None] = lambda step: None,
    ) -> MailRun:
        """Issue every unsent letter, and write the files and their manifest into the folder.

        The files of withdrawn letters are removed from it. To finish a stopped run, call it again.
        """
        if folder is not None and not formats:
            raise ScorestreamError("letters need a format to be written in: text, html or pdf")
        with reading(self._engine) as connection:
            deadlines.require_known_model(connection, model)
        path = None if folder is None else Path(folder)
        return run_mail(self._engine, self._issuer, path, formats, addresses, model, progress)

    def letters(
        self, id: str, *, model: str | None = None, applicant_id: str | None = None
    ) -> list[Letter]:
        """Return the letter with this id, or the application's letters, oldest first."""
        with reading(self._engine) as connection:
            return find_letters(connection, id, model, applicant_id)

    def reprint(
        self, letter: Letter, format: LetterFormat, addresses: Addresses = None
    ) -> PrintedLetter:
        """Return a stored letter's file: the same bytes as before, for the same addressee."""
        with reading(self._engine) as connection:
            earlier = load_printings(connection, [letter.application_id])[letter.key]
        addressee = addressee_of(letter, addresses)
        return self._issuer.printer.print(letter, [format], addressee, earlier)

    def record_sent(
        self,
        ids: Sequence[str],
        *,
        at: datetime | None = None,
        channel: str | None = None,
        model: str | None = None,
    ) -> SentReport:
        """Record that these letters, or these applications' letters, went out."""
        with writing(self._engine) as connection:
            return sending.record_sent(connection, ids, at=at, channel=channel, model=model)

    def record_manifest(
        self,
        manifest: InputTable | str | os.PathLike[str],
        *,
        at: datetime | None = None,
        channel: str | None = None,
    ) -> SentReport:
        """Record that the letters of our own or a print vendor's manifest went out."""
        return sending.record_manifest(self._engine, manifest, at=at, channel=channel)

    def due(
        self,
        *,
        model: str | None = None,
        overdue_only: bool = False,
        after: str | None = None,
        limit: int = 50,
        patience_seconds: float | None = None,
    ) -> Page[Due]:
        """Return a page of what the 30 days are running for, the oldest first.

        After about `patience_seconds` it returns what it has, even nothing, and `next` goes on.
        """
        deadline = Deadline(patience_seconds)
        with reading(self._engine) as connection:
            deadlines.require_known_model(connection, model)
            today = now(connection).date()
            return deadlines.due_page(
                connection,
                today,
                model,
                overdue_only=overdue_only,
                after=after,
                limit=limit,
                deadline=deadline,
            )

    def most_urgent(self, patience_seconds: float | None = None) -> Due | None:
        """Return the first of what is overdue, or else of what is due, or None if nothing is.

        A correction can be overdue anywhere in the queue. `patience_seconds` limits that search.
        """
        first = next(iter(self.due(limit=1).items), None)
        if first is None or first.overdue:
            return first
        overdue = self.due(limit=1, overdue_only=True, patience_seconds=patience_seconds)
        return next(iter(overdue.items), first)

    def all_due(self, *, model: str | None = None) -> list[Due]:
        """Return all that the 30 days are running for, in the order of `due_on`."""
        with reading(self._engine) as connection:
            deadlines.require_known_model(connection, model)
            return deadlines.all_due(connection, now(connection).date(), model)

    def sent_late(self, *, model: str | None = None) -> list[SentLate]:
        """Return the letters that first went out after their day."""
        with reading(self._engine) as connection:
            deadlines.require_known_model(connection, model)
            return deadlines.sent_late(connection, model)

    def withdrawn(self, *, model: str | None = None) -> list[WithdrawnLetter]:
        """Return the letters that stopped being true before they were recorded as sent."""
        with reading(self._engine) as connection:
            deadlines.require_known_model(connection, model)
            return deadlines.withdrawn_letters(connection, model)
