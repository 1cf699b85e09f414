"""PMML's dates and times. Each is held as a count of days or seconds from its type's epoch."""

import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

_DAY = timedelta(days=1)
_SECOND = timedelta(seconds=1)
_YEAR_FIRST = re.compile(r"^(\d{4})/(\d\d)/(\d\d)")
_PATTERN = re.compile(r"([^%]|%[A-Za-z%])*")


class Counting(NamedTuple):
    """How a type counts. Without an epoch, it counts from midnight."""

    unit: timedelta
    epoch: datetime | None


def _start_of(year: int) -> datetime:
    return datetime.combine(date(year, 1, 1), time())


CALENDAR_TYPES = {
    "date": Counting(_DAY, _start_of(1970)),
    "dateTime": Counting(_SECOND, _start_of(1970)),
    "time": Counting(_SECOND, None),
}
COUNT_TYPES = {
    "timeSeconds": Counting(_SECOND, None),
    **{
        f"{name}[{year}]": Counting(unit, _start_of(year))
        for name, unit in (("dateDaysSince", _DAY), ("dateTimeSecondsSince", _SECOND))
        for year in (1960, 1970, 1980)
    },
}
"""Those that may also be given, and used, as whole numbers."""
TEMPORAL = CALENDAR_TYPES | COUNT_TYPES


def to_count(received: object, data_type: str) -> float | None:
    """Return a date or time, or its ISO 8601 text, as a count. None if it is neither.

    PMML has no time zones, so the clock time is taken as it is written.
    """
    unit, epoch = TEMPORAL[data_type]
    moment = _parse(received.strip(), epoch is None) if isinstance(received, str) else received
    if isinstance(moment, datetime) and epoch is None:
        moment = moment.time()
    if isinstance(moment, time) and epoch is None:
        return float(moment.hour * 3600 + moment.minute * 60 + moment.second)
    if not isinstance(moment, date) or epoch is None:
        return None
    clock = moment.time() if isinstance(moment, datetime) else time()
    return float((datetime.combine(moment, clock) - epoch) // unit)


def to_iso(count: float, data_type: str) -> str | None:
    """Return a count as ISO 8601 text, or None if it lies outside the calendar."""
    unit, epoch = TEMPORAL[data_type]
    try:
        moment = (epoch or _start_of(1)) + unit * count
    except OverflowError:
        return None
    if epoch is None:
        return moment.time().isoformat()
    return moment.date().isoformat() if unit == _DAY else moment.isoformat()


def days_since_year(moment: str, year: int) -> float | None:
    """PMML's dateDaysSinceYear: the first of January is day 0."""
    return _since_year(moment, year, "date")


def seconds_since_year(moment: str, year: int) -> float | None:
    """PMML's dateSecondsSinceYear."""
    return _since_year(moment, year, "dateTime")


def seconds_since_midnight(moment: str) -> float | None:
    """PMML's dateSecondsSinceMidnight."""
    return to_count(moment, "time")


def format_datetime(moment: str, pattern: str) -> str | None:
    """PMML's formatDatetime, whose pattern is that of POSIX's strftime, without widths."""
    parsed = _parse(moment, True)
    return parsed.strftime(pattern) if parsed is not None and _PATTERN.fullmatch(pattern) else None


def _since_year(moment: str, year: int, data_type: str) -> float | None:
    count = to_count(moment, data_type)
    start = to_count(f"{int(year):04}-01-01", data_type)
    return None if count is None or start is None else count - start


def _parse(text: str, may_be_time: bool) -> datetime | time | None:
    try:
        if may_be_time and text[2:3] == ":":
            return time.fromisoformat(text)
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", text))
    except ValueError:
        return None
