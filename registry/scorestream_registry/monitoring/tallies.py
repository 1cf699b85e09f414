"""Reading what each version's decisions add up to."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from scorestream.reports.statistics.drift import Total
from scorestream.scoring import OUTCOMES
from scorestream_registry.audit.tallies import as_total
from scorestream_registry.audit.tally_totals import MONITOR_LOCK as MONITOR_LOCK
from scorestream_registry.audit.tally_totals import SEALS_AT_A_TIME as SEALS_AT_A_TIME
from scorestream_registry.audit.tally_totals import fold_into, read_totals
from scorestream_registry.audit.tally_totals import has_tallies as has_tallies
from scorestream_registry.audit.tally_totals import roll_oldest as roll_oldest
from scorestream_registry.database.schema.monitoring import (
    running_totals,
    tallies,
    tally_totals,
    version_traffic,
)
from scorestream_registry.models.versions import VersionId


class VersionTraffic(NamedTuple):
    """How many applications a version scored, and how many of them had each outcome."""

    volume: int
    outcomes: dict[str, int]


def version_totals(connection: Connection, version: VersionId) -> list[Total]:
    """Return a version's whole history, with what is not yet rolled up. Needs a snapshot."""
    totals = read_totals(
        connection.execute(select(tally_totals).where(version.matches(tally_totals)))
    )
    waiting = connection.execute(
        select(*tallies.c["decided_at", "spread", "tally"])
        .where(version.matches(tallies))
        .order_by(tallies.c.decided_at)
        .execution_options(yield_per=5_000)
    )
    fold_into(totals, map(as_total, waiting), sum(total.tally.volume for total in totals))
    return totals


def counted_totals(connection: Connection) -> dict[VersionId, Total]:
    """Return all that has been rolled up, for each version."""
    rows = connection.execute(select(running_totals))
    return {VersionId(row.model, row.version): read_totals([row])[0] for row in rows}


def recent_traffic(connection: Connection, since: datetime) -> dict[VersionId, VersionTraffic]:
    """Each version's traffic in the totals that reach that time. Any role may ask.

    A total is counted whole, so some decisions from before that time may be included.
    """
    names = ("volume", *OUTCOMES)
    query = select(*version_traffic.c[("model", "version", *names)])
    sums: dict[VersionId, Counter[str]] = defaultdict(Counter)
    for model, version, *counts in connection.execute(
        query.where(version_traffic.c.last_at >= since)
    ):
        sums[VersionId(model, version)].update(dict(zip(names, counts, strict=True)))
    return {
        version: VersionTraffic(
            counts["volume"], {outcome: counts[outcome] for outcome in OUTCOMES}
        )
        for version, counts in sums.items()
    }
