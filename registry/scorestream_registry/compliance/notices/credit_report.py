"""Checking an application's credit report, and choosing what the FCRA has a letter disclose."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal

import msgspec

from scorestream.errors import ScorestreamError
from scorestream.tables import parse_time
from scorestream_registry.compliance.notices.content import (
    Bureau,
    CreditDisclosure,
    CreditScore,
    LetterHeldBack,
)
from scorestream_registry.compliance.notices.settings import BureauContact

_KEY_FACTORS_SHOWN = 4
_ABOUT_INQUIRIES = re.compile("[ie]nquir|consulta|indagaci|averiguaci", re.IGNORECASE)
_NUMBER = r"\d+(?:\.\d+)?"
_RANGE = re.compile(rf"({_NUMBER}) *(?:[-\u2010-\u2015]|to|a) *({_NUMBER})", re.IGNORECASE)
# The bureau's day may have begun before ours, which is that of UTC.
_TIME_ZONE_ALLOWANCE = timedelta(days=1)


class _SentBureau(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    address: str | None = None
    phone: str | int | None = None


class _SentRange(msgspec.Struct):
    min: int | float
    max: int | float


class _SentFactor(msgspec.Struct, forbid_unknown_fields=True):
    text: str
    code: str | int | None = None
    inquiries: bool | None = None
    """Whether it is about the number of inquiries. If this is not given, the text decides."""


class _SentReport(msgspec.Struct, forbid_unknown_fields=True):
    """An unknown key may be a misspelt `score`, whose disclosure must not vanish."""

    bureau: str | _SentBureau
    score: int | float | str | None = None
    score_range: str | tuple[int | float, int | float] | _SentRange | None = None
    date: str | None = None
    provider: str | None = None
    key_factors: list[str | _SentFactor] | None = None


def credit_disclosure(
    sent: object, known_bureaus: Mapping[str, BureauContact], today: date
) -> CreditDisclosure:
    """Return what a letter says of one report. Raises LetterHeldBack if it cannot be right."""
    try:
        report = msgspec.convert(sent, _SentReport)
    except msgspec.ValidationError as error:
        raise _faulty(f"is not as documented ({error})") from None
    bureau = _bureau(report.bureau, known_bureaus)
    if report.score is not None:
        return CreditDisclosure(bureau, _credit_score(report, today))
    if report.key_factors:
        raise _faulty("has key_factors, but no score")
    return CreditDisclosure(bureau, None)


def _bureau(sent: str | _SentBureau, known_bureaus: Mapping[str, BureauContact]) -> Bureau:
    bureau = _SentBureau(sent) if isinstance(sent, str) else sent
    name = _one_line(bureau.name)
    if not name:
        raise _faulty("names no bureau")
    if _is_given(bureau.address) and _is_given(bureau.phone):
        return Bureau(name, str(bureau.address), _one_line(bureau.phone))
    for known_name, contact in known_bureaus.items():
        is_complete = _is_given(contact.address) and _is_given(contact.phone)
        if is_complete and known_name.casefold() == name.casefold():
            return Bureau(name, contact.address, contact.phone)
    raise LetterHeldBack(
        "its credit_report lacks the bureau's address or phone: set both under "
        '[notices.bureaus."NAME"] in scorestream.toml, by the name that `audit explain` shows'
    )


def _credit_score(report: _SentReport, today: date) -> CreditScore:
    details = msgspec.structs.asdict(report)
    if missing := [name for name, value in details.items() if not _is_given(value)]:
        raise _faulty(f"has a score, but no {', '.join(missing)}")
    score = _number_text(report.score)
    if not re.fullmatch(_NUMBER, score):
        raise _faulty("has a score that is not a number")
    lowest, highest = _range_ends(report)
    if not Decimal(lowest) <= Decimal(score) <= Decimal(highest):
        raise _faulty("has a score outside its score_range")
    key_factors = _shown_factors(report.key_factors or [])
    if not key_factors and Decimal(score) < Decimal(highest):
        raise _faulty("has a score, but no key_factors")
    return CreditScore(
        score=score,
        range=f"{lowest}-{highest}",
        date=_score_date(str(report.date), today).isoformat(),
        provider=_one_line(report.provider),
        key_factors=key_factors,
    )


def _range_ends(report: _SentReport) -> tuple[str, str]:
    sent = report.score_range
    if isinstance(sent, _SentRange):
        sent = (sent.min, sent.max)
    if isinstance(sent, tuple):
        sent = "-".join(map(_number_text, sent))
    ends = _RANGE.fullmatch(str(sent).strip())
    if ends is None or Decimal(ends[1]) >= Decimal(ends[2]):
        raise _faulty("has a score_range that is not a lowest and a highest score")
    return ends[1], ends[2]


def _score_date(sent: str, today: date) -> date:
    try:
        day = parse_time(sent).date()
    except ScorestreamError as error:
        raise _faulty(f"has a date that cannot be read ({error})") from None
    if day > today + _TIME_ZONE_ALLOWANCE:
        raise _faulty("has a date in the future")
    return day


def _shown_factors(sent: list[str | _SentFactor]) -> list[str]:
    """Return the first four factors, and one about inquiries as a fifth if they have none."""
    factors = [_SentFactor(factor) if isinstance(factor, str) else factor for factor in sent]
    factors = [factor for factor in factors if factor.text.strip()]
    shown = factors[:_KEY_FACTORS_SHOWN]
    if not any(map(_is_about_inquiries, shown)):
        shown += [factor for factor in factors if _is_about_inquiries(factor)][:1]
    return [_one_line(factor.text) for factor in shown]


def _is_about_inquiries(factor: _SentFactor) -> bool:
    if factor.inquiries is not None:
        return factor.inquiries
    return _ABOUT_INQUIRIES.search(factor.text) is not None


def _number_text(value: object) -> str:
    return str(value).strip().removesuffix(".0")


def _one_line(value: object) -> str:
    return " ".join(str(value).split())


def _is_given(value: object) -> bool:
    return value is not None and bool(str(value).strip())


def _faulty(problem: str) -> LetterHeldBack:
    return LetterHeldBack(
        f"its credit_report {problem}: send the application again, under a new event_id"
    )
