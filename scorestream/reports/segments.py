"""Splitting a file's loans by a column of segments, or of dates into periods."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.tables import parse_time
from scorestream.tables.rows import Cells

MOST_SEGMENTS = 40
_MOST_PERIODS = 12
_BLANK = "(blank)"
_CALENDARS: list[Callable[[datetime], str]] = [
    lambda day: f"{day:%Y-%m}",
    lambda day: f"{day.year} Q{(day.month + 2) // 3}",
    lambda day: f"{day.year}",
]


def split(column: Cells, name: str) -> dict[str, NDArray[np.intp]]:
    """Return the rows of each segment, in order. Letter case does not make a segment.

    Dates are gathered into months, quarters or years: the shortest that makes twelve at most.
    """
    segments = split_by_value(column)
    if periods := _periods(list(segments), name):
        parts = defaultdict(list)
        for period, rows in zip(periods, segments.values(), strict=True):
            parts[period].append(rows)
        segments = {period: np.concatenate(parts[period]) for period in sorted(parts)}
    if len(segments) > MOST_SEGMENTS:
        raise ScorestreamError(
            f"{name} has {len(segments):,} different values:"
            f" --by takes dates, or at most {MOST_SEGMENTS} segments"
        )
    return {label or _BLANK: rows for label, rows in segments.items()}


def split_by_value(column: Cells) -> dict[str, NDArray[np.intp]]:
    """Return the rows of each value, under its first spelling, in the order of the values."""
    coded = column.cast(pa.string()).fill_null("").dictionary_encode()
    spellings: dict[str, str] = {}
    values = [str(value) for value in coded.dictionary.to_pylist()]
    spelt = [spellings.setdefault(value.casefold(), value) for value in values]
    labels, positions = np.unique(spelt, return_inverse=True)
    of_row = positions[coded.indices.to_numpy()]
    rows = np.split(np.argsort(of_row, kind="stable"), np.cumsum(np.bincount(of_row))[:-1])
    return dict(zip(labels.tolist(), rows, strict=True))


def _periods(values: Sequence[str], name: str) -> list[str] | None:
    """Each value's period, or None if the values are not dates."""
    day_first = date_order(values)
    try:
        days = {value: _day(value, day_first) for value in values if value}
    except ScorestreamError as error:
        if all(_all_dates(values, order) for order in (True, False)):
            raise ScorestreamError(f"{name}: {error}") from None
        return None
    for period in _CALENDARS:
        if len(set(map(period, days.values()))) <= _MOST_PERIODS:
            break
    return [period(days[value]) if value else "" for value in values]


def date_order(texts: Sequence[str]) -> bool | None:
    """Return whether the day comes first, if a date such as 31/03/2027 settles it for all."""
    orders = [day_first for day_first in (True, False) if _all_dates(texts, day_first)]
    return orders[0] if len(orders) == 1 else None


def _all_dates(texts: Sequence[str], day_first: bool) -> bool:
    try:
        return all(_day(text, day_first) for text in texts if text)
    except ScorestreamError:
        return False


def _day(text: str, day_first: bool | None) -> datetime:
    """A month, such as Dec-2011 or 2011-12, stands for its first day."""
    for pattern in ("%b-%Y", "%b %Y", "%B %Y", "%Y-%m", "%Y/%m", "%m/%Y"):
        try:
            return datetime.strptime(f"{text} +0000", f"{pattern} %z")
        except ValueError:
            continue
    return parse_time(text, day_first=day_first)
