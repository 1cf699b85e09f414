"""Issuing the letters that are owed. Each is written and stored once, then only printed again."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.records import Notice
from scorestream_registry.compliance.history.status import ApplicationStatus, load_statuses
from scorestream_registry.compliance.notices.addresses import AddressBook, Addressee
from scorestream_registry.compliance.notices.content import LetterFile, LetterFormat, LetterHeldBack
from scorestream_registry.compliance.notices.drafting import LetterDrafter
from scorestream_registry.compliance.notices.letters import Letter, as_letter
from scorestream_registry.compliance.notices.printing import LetterPrinter, Printing, load_printings
from scorestream_registry.compliance.notices.settings import Lender, NoticeSettings
from scorestream_registry.compliance.notices.wording import same_language
from scorestream_registry.compliance.staff_actions import locked_action_log
from scorestream_registry.database.schema.notices import notice_records, printings
from scorestream_registry.database.session import now

Addresses = AddressBook | Addressee | None
"""A book to look each applicant up in, the one addressee of a single letter, or no address."""


class IssuedLetter(NamedTuple):
    """A stored letter, and its files in the formats that were asked for."""

    letter: Letter
    files: dict[LetterFormat, LetterFile]
    addressee: Addressee | None
    is_new: bool
    warnings: list[str]


class HeldBack(NamedTuple):
    """A letter that is owed, and why it was not issued."""

    application_id: str | None
    applicant_id: str | None
    model: str | None
    problem: str


class IssueResult(NamedTuple):
    """Both lists are empty if no record has the application's id."""

    issued: list[IssuedLetter]
    held_back: list[HeldBack]


class Issuer:
    """Writes and stores letters. It reads the templates only once a new letter needs them."""

    def __init__(self, lender: Lender, settings: NoticeSettings) -> None:
        self.printer = LetterPrinter(settings)
        self._lender = lender
        self._settings = settings

    def preview(self, connection: Connection, owed: Iterable[ApplicationStatus]) -> list[Letter]:
        """Return these letters as they are stored, or as they would be if issued now."""
        stamp = {"recorded_at": now(connection), "actor": "", "self_declared": True, "seal": 0}
        return [
            as_letter(
                status.notice or self._write(connection, status, stamp),
                status.history,
                is_current=True,
            )
            for status in owed
        ]

    def issue(
        self,
        connection: Connection,
        choose: Callable[[Connection], list[ApplicationStatus]],
        formats: Collection[LetterFormat],
        addresses: Addresses,
    ) -> IssueResult:
        """Issue the letters that `choose` finds owed, while nobody else can decide or issue."""
        result = IssueResult([], [])
        with locked_action_log(connection) as log:
            owed = choose(connection)
            if isinstance(addresses, Addressee) and len(owed) > 1:
                raise ScorestreamError("it has several applicants: choose the one at this address")
            printed_before = {str(status.application_id) for status in owed if status.notice}
            earlier = load_printings(connection, printed_before)
            new_notices: list[Notice] = []
            new_printings: list[Printing] = []
            stamp = {**log.stamp, "seal": log.seal.id}
            for status in owed:
                try:
                    notice = status.notice or self._write(connection, status, stamp)
                    letter = as_letter(notice, status.history, is_current=True)
                    addressee = addressee_of(letter, addresses)
                    printed = self.printer.print(letter, formats, addressee, earlier[letter.key])
                except LetterHeldBack as error:
                    result.held_back.append(_held_back(status, error))
                    continue
                is_new = status.notice is None
                if is_new:
                    new_notices.append(notice)
                if printed.to_store:
                    new_printings.append(printed.to_store)
                warnings = _warnings(letter, status.language)
                result.issued.append(
                    IssuedLetter(letter, printed.files, printed.addressee, is_new, warnings)
                )
            log.add(notice_records, list(map(msgspec.structs.asdict, new_notices)))
            log.add(printings, list(map(msgspec.structs.asdict, new_printings)))
        return result

    @cached_property
    def _drafter(self) -> LetterDrafter:
        return LetterDrafter(self._lender, self._settings)

    def _write(
        self, connection: Connection, status: ApplicationStatus, stamp: dict[str, Any]
    ) -> Notice:
        """Return a new notice's record. `stamp` has its time, actor and seal."""
        key = uuid4()
        content = self._drafter.content(connection, status, key, stamp["recorded_at"].date())
        written = self._drafter.templates.write(content)
        return Notice(
            key=key,
            application_id=status.application_id,
            applicant_id=status.applicant_id,
            decision=status.basis.key,
            about=status.final_decision.key,
            model=status.model,
            due_on=status.due_on,
            language=content.language,
            reasons=msgspec.json.encode(content.reasons or content.items_needed).decode(),
            text=written.text,
            html=written.html,
            **stamp,
        )


def addressee_of(letter: Letter, addresses: Addresses) -> Addressee | None:
    """Return who a letter goes to. Raises LetterHeldBack if the addresses do not say."""
    if isinstance(addresses, AddressBook):
        return addresses.addressee(letter.application_id, letter.applicant_id, letter.is_joint)
    if addresses and not addresses.is_complete:
        raise LetterHeldBack("it needs both a name and an address")
    return addresses


def owed_on_application(
    connection: Connection, application_id: str, model: str | None, applicant_id: str | None
) -> list[ApplicationStatus]:
    """Return what each applicant is to be told, sent or not. Empty if the id is unknown."""
    statuses = load_statuses(connection, [application_id])
    if not statuses:
        return []
    owed = [s for s in _owed(statuses, model) if applicant_id in (None, s.applicant_id)]
    if not owed:
        earlier = "; `notice show` prints its earlier one" if statuses[0].history.notices else ""
        whom = " to that applicant" if applicant_id else ""
        raise ScorestreamError(
            f"no notice is owed{whom}: what stands is no decline, counteroffer or request for "
            f"more, or its version has `notices = false`{earlier}"
        )
    if len(models := {status.model for status in owed if status.model}) > 1:
        listed = ", ".join(sorted(models))
        raise ScorestreamError(f"it went to several models ({listed}): choose one with --model")
    return owed


def owed_and_unsent(
    connection: Connection, application_ids: Collection[str], model: str | None
) -> list[ApplicationStatus]:
    """Return what these applications' applicants have yet to be told."""
    owed = _owed(load_statuses(connection, application_ids), model)
    return [s for s in owed if s.notice is None or s.history.sent_at(s.notice) is None]


def _owed(statuses: Iterable[ApplicationStatus], model: str | None) -> list[ApplicationStatus]:
    owed = filter(None, (status.adverse_action for status in statuses))
    return [status for status in owed if model in (None, status.model)]


def _held_back(status: ApplicationStatus, error: LetterHeldBack) -> HeldBack:
    return HeldBack(status.application_id, status.applicant_id, status.model, str(error))


def _warnings(letter: Letter, asked_language: str | None) -> list[str]:
    warnings = []
    if letter.issued_at.date() > letter.due_on:
        warnings.append("the notice is late: it was issued after its 30 days")
    if not same_language(asked_language, letter.language):
        warnings.append(
            "the letter is in English, for want of the applicant's language in its wording "
            "or its reasons"
        )
    return warnings
