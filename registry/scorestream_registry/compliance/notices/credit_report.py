"""What the FCRA has a notice disclose about a credit report, from the application's own account."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.notices.settings import Contact

_KEY_FACTORS = 4
_INQUIRIES = re.compile("[ie]nquir", re.IGNORECASE)


class IncompleteNotice(ScorestreamError):
    """This application's notice would lack a part. Others' may not."""


class Bureau(msgspec.Struct, frozen=True):
    name: str
    address: str | None = None
    phone: str | int | None = None


class CreditScore(msgspec.Struct, frozen=True):
    score: str
    range: str
    date: str
    provider: str
    key_factors: list[str]


class _Range(msgspec.Struct):
    min: int | float
    max: int | float


class _Factor(msgspec.Struct):
    text: str


class _Received(msgspec.Struct):
    bureau: str | Bureau
    score: int | float | str | None = None
    score_range: str | tuple[int | float, int | float] | _Range | None = None
    date: str | None = None
    provider: str | None = None
    key_factors: list[str | _Factor] | None = None


def disclosures(stored: str, known: Mapping[str, Contact]) -> tuple[Bureau, CreditScore | None]:
    """The bureau with its address and phone, and the score if one was used."""
    try:
        report = msgspec.json.decode(stored, type=_Received)
    except msgspec.ValidationError as error:
        raise _resend(f"its credit_report is not as documented ({error})") from None
    return _bureau(report.bureau, known), None if report.score is None else _score(report)


def _bureau(given: str | Bureau, known: Mapping[str, Contact]) -> Bureau:
    bureau = Bureau(given) if isinstance(given, str) else given
    if not (name := bureau.name.strip()):
        raise _resend("its credit_report names no bureau")
    if _is_given(bureau.address) and _is_given(bureau.phone):
        return bureau
    for listed, contact in known.items():
        if listed.casefold() == name.casefold() and all(
            map(str.strip, msgspec.structs.astuple(contact))
        ):
            return Bureau(name, contact.address, contact.phone)
    raise IncompleteNotice(
        "its credit_report lacks the bureau's address or phone: set both under "
        '[notices.bureaus."NAME"] in scorestream.toml, by the name that `audit explain` shows'
    )


def _score(report: _Received) -> CreditScore:
    details = msgspec.structs.asdict(report)
    if missing := [name for name, value in details.items() if not _is_given(value)]:
        raise _resend(f"its credit_report has a score, but no {', '.join(missing)}")
    texts = (f if isinstance(f, str) else f.text for f in report.key_factors or ())
    factors = [" ".join(text.split()) for text in texts if text.strip()]
    shown = factors[:_KEY_FACTORS]
    if not any(map(_INQUIRIES.search, shown)):
        shown += [factor for factor in factors if _INQUIRIES.search(factor)][:1]
    span: Any = report.score_range
    ends = msgspec.structs.astuple(span) if isinstance(span, _Range) else span
    span = ends if isinstance(ends, str) else "-".join(map(_number, ends))
    return CreditScore(_number(report.score), span, str(report.date), str(report.provider), shown)


def _number(value: object) -> str:
    return str(value).removesuffix(".0")


def _is_given(value: object) -> bool:
    return value is not None and bool(str(value).strip())


def _resend(problem: str) -> IncompleteNotice:
    return IncompleteNotice(f"{problem}: send the application again, under a new event_id")
