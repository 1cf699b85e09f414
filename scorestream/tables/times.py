"""Dates and times as people type them."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time

from scorestream.errors import ScorestreamError

_CLOCK = re.compile(
    r"(?:T|,? +|,? at )(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b( of\b)?", re.IGNORECASE)
_YEAR_FIRST = ["%Y %m %d", "%Y %b %d", "%Y %B %d"]
_NAMED_MONTH = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y", "%d %b %y"]


def parse_time(text: str, *, day_first: bool | None = None) -> datetime:
    """Return the moment that the text names, in UTC unless it gives an offset.

    A date such as 01/02/2027 is refused unless `day_first` says how to read it.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        clock = _CLOCK.search(text)
        day = _date(text[: clock.start()] if clock else text, day_first)
        moment = datetime.combine(day, _time(clock) if clock else time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _date(text: str, day_first: bool | None) -> date:
    words = re.sub(r"[-/.,年月日 ]+", " ", _ORDINAL.sub("", _WEEKDAY.sub("", text))).strip()
    # Wherever dates are written with points, the day comes first.
    if day_first is None and re.fullmatch(r"\d+\. ?\d+\. ?\d{4}", text):
        day_first = True
    orders = {True: ["%d %m %Y"], False: ["%m %d %Y"], None: ["%d %m %Y", "%m %d %Y"]}
    readings = set()
    for pattern in _YEAR_FIRST + _NAMED_MONTH + orders[day_first]:
        with suppress(ValueError):
            readings.add(datetime.strptime(words, pattern).replace(tzinfo=UTC).date())
    if len(readings) == 1:
        return readings.pop()
    problem = "the date may have its day or its month first" if readings else "not a date"
    raise ScorestreamError(f"{problem}; write it as year-month-day, such as 2027-01-31")


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
    try:
        return time.fromisoformat(f"{hour:02}{clock['rest']}{clock['offset'] or ''}")
    except ValueError:
        raise ScorestreamError("not a time of day; write it as 14:30 or 14:30:00+01:00") from None
