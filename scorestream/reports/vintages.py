"""Vintages: each month's approvals, and the share of them gone bad by months on book."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from scorestream.reports.render.document import Block, Column, Lines, Series, Table, Text

_MOST_COLUMNS = 12
_MOST_LINES = 6


@dataclass(frozen=True)
class Vintage:
    month: str
    """The month of decision, such as 2027-01."""
    loans: int
    bad_rates: list[float]
    """By months on book from 0, cumulative. It ends at the last month that is over."""


def month_number(moment: datetime) -> int:
    """Return the calendar month, in UTC, as a number that can be added to."""
    moment = moment.astimezone(UTC)
    return moment.year * 12 + moment.month - 1


def month_start(number: int) -> datetime:
    """Return the first moment of the month that has this `month_number`."""
    return datetime(number // 12, number % 12 + 1, 1, tzinfo=UTC)


def vintage(month: str, loans: int, bads: Mapping[int, int], months_over: int) -> Vintage:
    """`bads` counts loans by the calendar months from their decision to their going bad."""
    reached = accumulate(bads.get(age, 0) for age in range(months_over))
    return Vintage(month, loans, [count / loans for count in reached])


def vintage_blocks(vintages: Sequence[Vintage]) -> list[Block]:
    """Return a chart of the latest vintages and a table of all, or nothing if none has begun."""
    begun = [each for each in vintages if each.bad_rates]
    if not begun:
        return []
    longest = max(len(each.bad_rates) for each in begun)

    def rates_at(each: Vintage, ages: Sequence[int]) -> list[float | None]:
        return [each.bad_rates[age] if age < len(each.bad_rates) else None for age in ages]

    ages = range(longest)
    series = [Series(each.month, rates_at(each, ages)) for each in begun[-_MOST_LINES:]]
    shown = ages[:: -(-longest // _MOST_COLUMNS)]
    columns = [Column("Decided in"), Column("Loans", ",")]
    columns += [Column(str(age), ".1%") for age in shown]
    rows = [[each.month, each.loans, *rates_at(each, shown)] for each in begun]
    return [
        Text(
            "Each row is a month's approvals, and the share of them reported bad by the end of"
            " each later month. An approval that was never taken up counts as a loan."
        ),
        Lines("Bad rate so far", list(map(str, ages)), series, ".1%", x_title="Months on book"),
        Table(columns, rows, "Bad rate by months on book"),
    ]
