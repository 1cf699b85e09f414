"""`scorestream outcomes`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import FILE, database, database_option
from scorestream_cli.common.output import json_option, print_facts, print_json, progress, say
from scorestream_cli.common.table_options import TableOptions, table_options

if TYPE_CHECKING:
    from scorestream.tables import Table
    from scorestream_registry.monitoring.loan_outcomes import LoanOutcome

_ID = "application_id"
_OBSERVED = "observed_at"
_AT_A_TIME = 10_000


@click.command()
@click.argument("file", type=FILE)
@click.option("--target", default="outcome", show_default=True, help="The column of outcomes.")
@click.option("--bad", multiple=True, metavar="VALUE", help="May be repeated.  [default: bad]")
@click.option(
    "--good", multiple=True, metavar="VALUE", help="[default: good, or the one other value]"
)
@json_option
@table_options
@database_option
def outcomes(
    file: Path,
    target: str,
    bad: tuple[str, ...],
    good: tuple[str, ...],
    as_json: bool,
    reading: TableOptions,
) -> None:
    """Record which loans turned out good or bad, for `report monitoring`.

    FILE has application_id, the outcome and, if you wish, observed_at. The outcome observed last
    stands, so loading a file again is harmless and a later one corrects it. An application that
    has no decision is skipped, and makes the exit status 1.

    \b
    Example:
      scorestream outcomes loans.csv --target status --bad "Charged Off" --good "Fully Paid"
    """
    from scorestream.tables import read_table
    from scorestream_registry.database.connection import reading as snapshot
    from scorestream_registry.database.connection import writing
    from scorestream_registry.database.session import now
    from scorestream_registry.monitoring.loan_outcomes import record_outcomes

    if not bad:
        bad, good = ("bad",), good or ("good",)
    table = read_table(file, expected=[_ID, target], **reading)
    with database() as engine:
        with snapshot(engine) as connection:
            received_at = now(connection)
        found, undecided = _read(table, target, bad, good, received_at)
        unknown: set[str] = set()
        with progress("Recording", len(found)) as advance:
            for start in range(0, len(found), _AT_A_TIME):
                with writing(engine) as connection:
                    unknown.update(record_outcomes(connection, found[start : start + _AT_A_TIME]))
                advance(_AT_A_TIME)
    recorded = len({outcome.application_id for outcome in found}) - len(unknown)
    counts = {"recorded": recorded, "without_outcome": undecided, "without_decision": len(unknown)}
    if as_json:
        print_json(counts)
    else:
        print_facts((name.replace("_", " ").capitalize(), n) for name, n in counts.items())
    if unknown:
        say("Some applications have no decision: they were never scored, or have been erased")
        sys.exit(1)


def _read(
    table: "Table", target: str, bad: tuple[str, ...], good: tuple[str, ...], received_at: datetime
) -> "tuple[list[LoanOutcome], int]":
    """Return the whole file's outcomes, and how many rows have none. A fault refuses it all."""
    from functools import cache

    from scorestream.reports.loans import as_ids, to_outcomes
    from scorestream_registry.monitoring.loan_outcomes import LoanOutcome, observation_time

    dated = bool(table.find(_OBSERVED))
    whole = table.read([_ID, target, _OBSERVED] if dated else [_ID, target])
    labels = to_outcomes(whole[target].combine_chunks(), target, bad, good)
    if len(labels.good_values) > 1 and not good:
        values = ", ".join(labels.good_values)
        raise ScorestreamError(f"say with --good which of these values of {target} are: {values}")
    times = as_ids(whole[_OBSERVED]) if dated else [None] * len(whole)
    when, day_first, found = cache(observation_time), _day_first(set(times)), []
    for row, (id, went_bad) in enumerate(zip(as_ids(whole[_ID]), labels.bad.tolist(), strict=True)):
        if went_bad not in (0, 1):
            continue
        try:
            if id is None or "\0" in id:
                raise ScorestreamError(f"{_ID} is blank or unreadable")
            found.append(LoanOutcome(id, bool(went_bad), when(times[row], received_at, day_first)))
        except ScorestreamError as error:
            lines = [line for rows in table.rows([_ID]) for line in rows.lines]
            raise ScorestreamError(f"{table.path}: line {lines[row]}: {error}") from None
    return found, len(whole) - len(found)


def _day_first(times: set[str | None]) -> bool | None:
    """Return whether the day comes first, if a date such as 31/03/2027 settles it for the file."""
    from scorestream.tables import parse_time

    def fits(day_first: bool) -> bool:
        try:
            return all(parse_time(text, day_first=day_first) for text in times if text)
        except ScorestreamError:
            return False

    orders = [order for order in (True, False) if fits(order)]
    return orders[0] if len(orders) == 1 else None
