"""Recording the loan outcomes in a table."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import chain

from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream.reports.loans import Target, as_text
from scorestream.reports.segments import date_order
from scorestream.tables import InputTable
from scorestream_registry.audit.search import batched
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.session import now
from scorestream_registry.monitoring.loan_outcomes import (
    LoanOutcome,
    observation_time,
    record_outcomes,
)

_ID = "application_id"
_OBSERVED = "observed_at"
_AT_A_TIME = 10_000


@dataclass(frozen=True)
class RecordedOutcomes:
    """What became of a table's applications."""

    recorded: int
    without_outcome: int
    without_decision: int
    outdated: int
    """Those for which the other outcome is on record, and was observed later."""


def record_outcome_file(
    engine: Engine, table: InputTable, target: Target, on_rows: Callable[[int], object]
) -> RecordedOutcomes:
    """Record a table of `application_id`, the target and perhaps `observed_at`.

    One faulty row refuses the whole table. Recording it again changes nothing.
    """
    with reading(engine) as connection:
        received_at = now(connection)
    outcomes, without_outcome = _read(table, target, received_at)
    by_loan = defaultdict(list)
    for outcome in outcomes:
        by_loan[outcome.application_id].append(outcome)
    unknown: set[str] = set()
    outdated: set[str] = set()
    for loans in batched(by_loan.values(), _AT_A_TIME):
        some = list(chain.from_iterable(loans))
        with writing(engine) as connection:
            left = record_outcomes(connection, some)
        unknown |= left.without_decision
        outdated |= left.outdated
        on_rows(len(some))
    recorded = len(by_loan) - len(unknown | outdated)
    return RecordedOutcomes(recorded, without_outcome, len(unknown), len(outdated))


def _read(
    table: InputTable, target: Target, received_at: datetime
) -> tuple[list[LoanOutcome], int]:
    """Return the table's outcomes, and how many rows have none."""
    dated = bool(table.find(_OBSERVED))
    whole = table.read([_ID, target.column, _OBSERVED] if dated else [_ID, target.column])
    flags = target.bad_flags(whole[target.column].combine_chunks()).tolist()
    times = as_text(whole[_OBSERVED]) if dated else [None] * len(whole)
    day_first = date_order([text for text in set(times) if text])
    observed_at = cache(lambda text: observation_time(text, received_at, day_first))
    outcomes = []
    for row, (id, bad) in enumerate(zip(as_text(whole[_ID]), flags, strict=True)):
        if bad not in (0, 1):
            continue
        try:
            if id is None or "\0" in id:
                raise ScorestreamError(f"{_ID} is blank or unreadable")
            outcomes.append(LoanOutcome(id, bool(bad), observed_at(times[row])))
        except ScorestreamError as error:
            lines = [line for rows in table.rows([_ID], skip_captions=True) for line in rows.lines]
            raise ScorestreamError(f"{table.path}: line {lines[row]}: {error}") from None
    return outcomes, len(whole) - len(outcomes)
