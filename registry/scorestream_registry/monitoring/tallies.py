"""Rolling each batch's tally into totals that name no seal.

A tally is counted by deleting it, in the transaction that adds it to the totals. So whatever
crashes, replays or runs twice, it is counted once.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, Executable, column, delete, func, insert, select

from scorestream.reports.statistics.drift import Total
from scorestream.reports.statistics.stability import TOO_FEW
from scorestream.scoring import Tally
from scorestream_registry.audit.tallies import decode_tally
from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.monitoring import running_totals, tallies, tally_totals
from scorestream_registry.database.session import lock
from scorestream_registry.models.versions import VersionId

MONITOR_LOCK = "monitor"
SEALS_AT_A_TIME = 1_000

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


def roll_oldest(connection: Connection) -> dict[VersionId, list[Total]]:
    """Roll up some of the oldest tallies, and return them in order of time."""
    lock(connection, MONITOR_LOCK)
    taken = connection.execute(_taking_oldest(connection))
    batches = defaultdict(list)
    for row in sorted(taken, key=lambda row: (row.decided_at, row.seal)):
        batch = Total(row.decided_at, row.decided_at, decode_tally(row.tally))
        batches[VersionId(row.model, row.version)].append(batch)
    for version, own in batches.items():
        _roll(connection, version, own)
    return batches


def _taking_oldest(connection: Connection) -> Executable:
    if is_postgresql(connection):
        columns = (column(each.name, each.type) for each in tallies.c)
        return select(func.take_tallies(SEALS_AT_A_TIME).table_valued(*columns))
    oldest = select(tallies.c.seal).order_by(tallies.c.seal).limit(SEALS_AT_A_TIME)
    return delete(tallies).where(tallies.c.seal.in_(oldest)).returning(tallies)


def _roll(connection: Connection, version: VersionId, batches: list[Total]) -> None:
    mine, first_at = version.matches(tally_totals), tally_totals.c.first_at
    start = connection.scalar(
        select(func.max(first_at)).where(mine, first_at <= batches[0].first_at)
    )
    touched = delete(tally_totals).where(mine, first_at >= (start or batches[0].first_at))
    totals = _totals(connection.execute(touched.returning(tally_totals)))
    so_far = _totals(
        connection.execute(select(running_totals).where(version.matches(running_totals)))
    )
    counted = so_far[0].tally.volume if so_far else 0
    added = sum(batches[1:], batches[0])
    _fold(totals, batches, counted)
    connection.execute(insert(tally_totals), [_row(version, total) for total in totals])
    upsert(connection, running_totals, [_row(version, sum(so_far, added))])


def _fold(totals: list[Total], batches: Iterable[Total], counted: int) -> None:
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


def version_totals(connection: Connection, version: VersionId) -> list[Total]:
    """Return a version's whole history, with what is not yet rolled up. Needs a snapshot."""
    totals = _totals(connection.execute(select(tally_totals).where(version.matches(tally_totals))))
    waiting = connection.execute(
        select(tallies.c.decided_at, tallies.c.tally)
        .where(version.matches(tallies))
        .order_by(tallies.c.decided_at)
        .execution_options(yield_per=5_000)
    )
    batches = (Total(at, at, decode_tally(tally)) for at, tally in waiting)
    _fold(totals, batches, sum(total.tally.volume for total in totals))
    return totals


def counted_totals(connection: Connection) -> dict[VersionId, Total]:
    """Return all that has been rolled up, for each version."""
    rows = connection.execute(select(running_totals))
    return {VersionId(row.model, row.version): _totals([row])[0] for row in rows}


def _totals(rows: Iterable[Any]) -> list[Total]:
    totals = (Total(row.first_at, row.last_at, _decode(row.tally)) for row in rows)
    return sorted(totals, key=lambda total: total.first_at)


def _row(version: VersionId, total: Total) -> dict[str, object]:
    times = {"first_at": total.first_at, "last_at": total.last_at}
    return {**version._asdict(), **times, "tally": msgspec.json.encode(total.tally).decode()}
