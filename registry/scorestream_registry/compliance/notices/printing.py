"""Making a stored letter into a file for its addressee, and keeping what a resend needs.

Text and HTML are the stored letter with the address put in, so they always come out the same. A
PDF depends on the library that set it, so it is stored. Unless the lender keeps addresses, it is
encrypted under the name and address in it, and only the same name and address bring it back.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection, exists, select

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.notices.addresses import (
    Addressee,
    addressed_page,
    addressed_text,
)
from scorestream_registry.compliance.notices.content import LetterFile, LetterFormat
from scorestream_registry.compliance.notices.letters import Letter
from scorestream_registry.compliance.notices.settings import NoticeSettings
from scorestream_registry.database.schema.notices import printings, sendings

if TYPE_CHECKING:
    from scorestream_registry.compliance.notices.pdf import PdfPrinter

_NONCE_BYTES = 12


class Printing(msgspec.Struct, frozen=True):
    """A row of `printings`: a letter's PDF, the addressee that it was printed with, or both."""

    application_id: str
    applicant_id: str | None
    notice: UUID
    addressee: str | None
    locked: bool
    pages: int | None
    pdf: bytes | None


class EarlierPrintings(NamedTuple):
    """A letter's printings, oldest first."""

    all: list[Printing]
    before_sending: list[Printing]
    """Those from before it was last recorded as sent."""

    @property
    def kept_addressee(self) -> Addressee | None:
        """The last one from before it was recorded as sent, or else the last of all, if any."""
        return _last_kept(self.before_sending) or _last_kept(self.all)


class PrintedLetter(NamedTuple):
    """A letter's files, by format."""

    files: dict[LetterFormat, LetterFile]
    addressee: Addressee | None
    to_store: Printing | None
    """What the log still lacks in order to give the same files again."""
    has_locked_pdf: bool
    """Whether a PDF is stored that only another name and address would bring back."""


class LetterPrinter:
    """Makes files from stored letters. It needs neither the lender's details nor templates."""

    def __init__(self, settings: NoticeSettings) -> None:
        self._settings = settings

    def print(
        self,
        letter: Letter,
        formats: Collection[LetterFormat],
        addressee: Addressee | None,
        earlier: EarlierPrintings,
    ) -> PrintedLetter:
        """Return the letter's files. With no addressee, they go to the one that is kept, if any."""
        addressee = addressee or earlier.kept_addressee
        files: dict[LetterFormat, LetterFile] = {}
        if "text" in formats:
            files["text"] = LetterFile(addressed_text(letter.text, addressee).encode())
        if "html" in formats:
            files["html"] = LetterFile(addressed_page(letter.html, addressee).encode())
        is_new_pdf = False
        if "pdf" in formats:
            stored = stored_pdf(earlier.all, addressee)
            is_new_pdf = stored is None
            files["pdf"] = stored or self._pdf.print(letter.html, addressee, letter.issued_at)
        was_kept = _encoded(addressee) in map(
            _encoded, [earlier.kept_addressee, _last_kept(earlier.all)]
        )
        is_kept = self._settings.keep_addresses or was_kept
        is_newly_kept = is_kept and not was_kept
        to_store = None
        if is_new_pdf or is_newly_kept:
            to_store = _printing(letter, addressee, files.get("pdf"), is_kept)
        has_locked_pdf = is_new_pdf and any(printing.locked for printing in earlier.all)
        return PrintedLetter(files, addressee, to_store, has_locked_pdf)

    @cached_property
    def _pdf(self) -> "PdfPrinter":
        try:
            from scorestream_registry.compliance.notices.pdf import PdfPrinter
        except ModuleNotFoundError as error:
            raise ScorestreamError(
                f"a PDF needs {error.name}: pip install 'scorestream[pdf]'"
            ) from None
        return PdfPrinter(Path(self._settings.templates) if self._settings.templates else None)


def load_printings(
    connection: Connection, application_ids: Collection[str]
) -> defaultdict[UUID, EarlierPrintings]:
    """Return the printings of these applications' letters, by the letter's key."""
    was_mailed = exists().where(
        sendings.c.application_id == printings.c.application_id,
        sendings.c.notice == printings.c.notice,
        sendings.c.seal > printings.c.seal,
    )
    query = (
        select(*printings.c[Printing.__struct_fields__], was_mailed)
        .where(printings.c.application_id.in_(application_ids))
        .order_by(printings.c.seal)
    )
    by_letter: defaultdict[UUID, EarlierPrintings] = defaultdict(lambda: EarlierPrintings([], []))
    for *columns, is_before_sending in connection.execute(query):
        printing = Printing(*columns)
        by_letter[printing.notice].all.append(printing)
        if is_before_sending:
            by_letter[printing.notice].before_sending.append(printing)
    return by_letter


def _last_kept(earlier: Sequence[Printing]) -> Addressee | None:
    for printing in reversed(earlier):
        if printing.addressee:
            name, *address = msgspec.json.decode(printing.addressee, type=list[str])
            return Addressee(name, "\n".join(address))
    return None


def stored_pdf(earlier: Sequence[Printing], addressee: Addressee | None) -> LetterFile | None:
    """Return the PDF that was first printed for this addressee, or for none, if there is one."""
    for printing in earlier:
        if printing.pdf is None:
            continue
        if not printing.locked and printing.addressee == _encoded(addressee):
            return LetterFile(printing.pdf, printing.pages)
        if printing.locked and addressee:
            nonce = printing.pdf[:_NONCE_BYTES]
            cipher = _cipher(printing.notice, addressee)
            with suppress(InvalidTag):
                pdf = cipher.decrypt(nonce, printing.pdf[_NONCE_BYTES:], None)
                return LetterFile(pdf, printing.pages)
    return None


def _printing(
    letter: Letter, addressee: Addressee | None, pdf: LetterFile | None, is_kept: bool
) -> Printing:
    content = pdf.content if pdf else None
    if content and addressee and not is_kept:
        nonce = os.urandom(_NONCE_BYTES)
        content = nonce + _cipher(letter.key, addressee).encrypt(nonce, content, None)
    return Printing(
        application_id=letter.application_id,
        applicant_id=letter.applicant_id,
        notice=letter.key,
        addressee=_encoded(addressee) if is_kept else None,
        locked=not is_kept,
        pages=pdf.pages if pdf else None,
        pdf=content,
    )


def _cipher(letter_key: UUID, addressee: Addressee) -> AESGCM:
    """Stored PDFs depend on this key. It must never be worked out another way."""
    return AESGCM(sha256(letter_key.bytes + "\n".join(addressee.lines).encode()).digest())


def _encoded(addressee: Addressee | None) -> str | None:
    return msgspec.json.encode(addressee.lines).decode() if addressee else None
