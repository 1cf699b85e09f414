"""What one letter has to say, as a plain record, before any template or wording."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import Literal, NamedTuple

import msgspec

from scorestream.errors import ScorestreamError

NoticeKind = Literal["decline", "counteroffer", "incomplete"]
LetterFormat = Literal["text", "html", "pdf"]


class LetterHeldBack(ScorestreamError):
    """One letter would be wrong or lack a part, and is not issued. Other letters can go on."""


class LetterFile(NamedTuple):
    """A letter in one format. Only a PDF has a number of pages."""

    content: bytes
    pages: int | None = None


class Bureau(msgspec.Struct, frozen=True):
    """A consumer reporting agency, and how to reach it."""

    name: str
    address: str
    phone: str


class CreditScore(msgspec.Struct, frozen=True):
    """A bureau's score, as the FCRA has it disclosed. `date` is written as 2027-01-31."""

    score: str
    range: str
    date: str
    provider: str
    key_factors: list[str]


class CreditDisclosure(msgspec.Struct, frozen=True):
    """One credit report that was used, with its score if that was used too."""

    bureau: Bureau
    credit_score: CreditScore | None


class LetterContent(msgspec.Struct, frozen=True, kw_only=True):
    """The facts of one letter to one applicant. Its texts are all in `language`."""

    kind: NoticeKind
    letter_id: str
    language: str
    date: date
    application_id: str
    applicant_id: str | None = None
    model: str | None = None
    reasons: list[str] = []
    reports: list[CreditDisclosure] = []
    offer: Mapping[str, object] = {}
    """A counteroffer's terms by name, with the amount applied for as `requested`."""
    items_needed: list[str] = []
    inputs: Mapping[str, object] = {}
    to_approve: Callable[[], list[dict[str, object]]] = list
    """Finds the changes of input that would have passed. Only a template that asks calls it."""
