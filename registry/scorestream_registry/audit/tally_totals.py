"""Rolling each batch's tally into totals that name no seal.

A tally is counted by deleting it, in the transaction that adds it to the totals. So whatever
crashes, replays or runs twice, it is counted once.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import Connection, Engine, Executable, column, delete, func, insert, select

from scorestream.reports.statistics.drift import Total
from scorestream.reports.statistics.stability import TOO_FEW
from scorestream.scoring import Tally
from scorestream_registry.audit.tallies import as_total
from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.connection import is_postgresql, reading, writing
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.database.schema.monitoring import running_totals, tallies, tally_totals
from scorestream_registry.database.session import lock, now, wait_briefly
from scorestream_registry.models.versions import VersionId

MONITOR_LOCK = "monitor"
SEALS_AT_A_TIME = 1_000
LONGEST_WAIT = timedelta(minutes=10)
"""How long a tally is left for the monitor, whose alerts see only those that it rolls up."""

_SEALS_FOR_A_WORKER = 250
_MOST_ROLLS_AT_ONCE = 20
_OLDEST_TIME = select(tallies.c.decided_at).order_by(tallies.c.seal).limit(1)

# A total stays open until it has a crowd to hide an applicant in.
_SMALLEST_TOTAL = 50
# A report rescores the totals that its period cuts through, so none grows far beyond this.
_LARGEST_TOTAL = 50_000

_decode = msgspec.json.Decoder(Tally).decode


def has_tallies(connection: Connection) -> bool:
    return connection.scalar(select(tallies.c.seal).limit(1)) is not None


def roll_tallies(connection: Connection) -> None:
    """Roll up every stored tally. That of a batch of one is a single applicant's bins."""
    while roll_oldest(connection):
        pass


def roll_neglected_tallies(engine: Engine) -> None:
    """Roll up a few of the tallies that no monitor has taken in time, so that they stay bounded.

    It gives up at once if someone else is rolling.
    """
    for _ in range(_MOST_ROLLS_AT_ONCE):
        with reading(engine) as connection:
            oldest = connection.scalar(_OLDEST_TIME)
            if oldest is None or now(connection) - oldest < LONGEST_WAIT:
                return
        try:
            with writing(engine) as connection:
                wait_briefly(connection)
                roll_oldest(connection, _SEALS_FOR_A_WORKER)
        except DatabaseUnavailable:
            return


def roll_oldest(
    connection: Connection, seals: int = SEALS_AT_A_TIME
) -> dict[VersionId, list[Total]]:
    """Roll up some of the oldest tallies, and return them in order of time."""
    lock(connection, MONITOR_LOCK)
    taken = connection.execute(_taking_oldest(connection, seals))
    batches = defaultdict(list)
    for row in sorted(taken, key=lambda row: row.seal):
        batches[VersionId(row.model, row.version)].append(as_total(row))
    for version, own in batches.items():
        own.sort(key=lambda batch: batch.first_at)
        _roll(connection, version, own)
    return batches


def _taking_oldest(connection: Connection, seals: int) -> Executable:
    if is_postgresql(connection):
        columns = (column(each.name, each.type) for each in tallies.c)
        return select(func.take_tallies(seals).table_valued(*columns))
    oldest = select(tallies.c.seal).order_by(tallies.c.seal).limit(seals)
    return delete(tallies).where(tallies.c.seal.in_(oldest)).returning(tallies)


def _roll(connection: Connection, version: VersionId, batches: list[Total]) -> None:
    mine = version.matches(tally_totals)
    first_at = tally_totals.c.first_at
    start = connection.scalar(
        select(func.max(first_at)).where(mine, first_at <= batches[0].first_at)
    )
    touched = delete(tally_totals).where(mine, first_at >= (start or batches[0].first_at))
    totals = read_totals(connection.execute(touched.returning(tally_totals)))
    so_far = read_totals(
        connection.execute(select(running_totals).where(version.matches(running_totals)))
    )
    counted = so_far[0].tally.volume if so_far else 0
    added = sum(batches[1:], batches[0])
    fold_into(totals, batches, counted)
    connection.execute(insert(tally_totals), [_row(version, total) for total in totals])
    upsert(connection, running_totals, [_row(version, sum(so_far, added))])


def fold_into(totals: list[Total], batches: Iterable[Total], counted: int) -> None:
    """Add each batch to the total whose time it falls in, even if it was committed late."""
    for batch in batches:
        if not totals or _is_closed(totals[-1], batch.first_at, counted):
            totals.append(batch)
        else:
            after = bisect_right(totals, batch.first_at, key=lambda total: total.first_at)
            totals[max(after - 1, 0)] += batch
        counted += batch.tally.volume


def _is_closed(total: Total, at: datetime, counted: int) -> bool:
    """Totals last an hour, but a busy hour has several, each a hundredth of the history."""
    if at <= total.last_at:
        return False
    if at.timestamp() // 3600 != total.first_at.timestamp() // 3600:
        return total.tally.volume >= _SMALLEST_TOTAL
    return total.tally.volume >= min(max(TOO_FEW, counted // 100), _LARGEST_TOTAL)


def read_totals(rows: Iterable[Any]) -> list[Total]:
    """Rows of either table of totals, in order of time."""
    totals = (Total(row.first_at, row.last_at, _decode(row.tally)) for row in rows)
    return sorted(totals, key=lambda total: total.first_at)


def _row(version: VersionId, total: Total) -> dict[str, object]:
    times = {"first_at": total.first_at, "last_at": total.last_at}
    return {**version._asdict(), **times, "tally": msgspec.json.encode(total.tally).decode()}
