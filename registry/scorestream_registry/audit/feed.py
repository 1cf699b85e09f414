"""What was recorded since a cursor, for a warehouse: each decision once, and each erasure.

Neither time nor a seal's id gives the order of commits. But a chain's seals commit in the order of
their sequence numbers, so a cursor holds the last number that it has seen of each chain.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Connection, Row, bindparam, func, select

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.emptying import manifest_keys
from scorestream_registry.audit.rows import TakenKeys, decisions
from scorestream_registry.database.schema import audit
from scorestream_registry.database.schema.audit import seals
from scorestream_registry.database.schema.compliance import erasure_orders
from scorestream_registry.seals.sealing import chain_head
from scorestream_registry.seals.summaries import read_summary

Cursor = dict[str, int]

_SEALS_AT_A_TIME = 500
_ROWS_AT_A_TIME = 1_000
_NEXT_CHAIN = select(func.min(seals.c.chain)).where(seals.c.chain > bindparam("after"))


class Tombstone(NamedTuple):
    """A decision that was erased. The warehouse should drop its copy, if it has one."""

    key: UUID
    erased_at: datetime


class Feed:
    """Read all of it within one snapshot, and only then keep `cursor` for the next time."""

    def __init__(self, connection: Connection, since: Mapping[str, int], cursor: Cursor) -> None:
        self._connection = connection
        self.cursor = cursor
        self._unseen = [
            (seals.c.chain == chain) & (seals.c.sequence > since.get(chain, 0))
            for chain, last in cursor.items()
            if last > since.get(chain, 0)
        ]

    def decisions(self) -> Iterator[Sequence[Row[Any]]]:
        """The new rows of `rows.decisions` that are not erased, chain by chain, oldest first."""
        for unseen in self._unseen:
            query = select(seals.c.id, seals.c.sealed_at, seals.c.summary).where(unseen)
            query = query.order_by(seals.c.sequence).execution_options(yield_per=_SEALS_AT_A_TIME)
            for some in self._connection.execute(query).partitions():
                yield from self._decisions_of(some)

    def _decisions_of(self, some_seals: Sequence[Sequence[Any]]) -> Iterator[Sequence[Row[Any]]]:
        """A chain's decisions lie among those of other chains, so they are found by exact time."""
        ids = []
        times = []
        for id, sealed_at, text in some_seals:
            summary = read_summary(text)
            if summary.rows.get(audit.decisions.name):
                ids.append(id)
                times += [sealed_at - timedelta(microseconds=n) for n in range(summary.spread + 1)]
        column = decisions.c
        times = sorted(set(times))
        for start in range(0, len(times), _ROWS_AT_A_TIME):
            moments = times[start : start + _ROWS_AT_A_TIME]
            query = select(decisions).where(
                column.decided_at.in_(moments), column.seal.in_(ids), column.erased_by.is_(None)
            )
            query = query.order_by(column.decided_at).execution_options(yield_per=_ROWS_AT_A_TIME)
            yield from self._connection.execute(query).partitions()

    def erased(self) -> Iterator[Tombstone]:
        """The decisions that were erased or purged since the cursor."""
        order = erasure_orders.c
        for unseen in self._unseen:
            query = select(order.recorded_at, order.manifest).join(seals, seals.c.id == order.seal)
            query = query.where(unseen).order_by(seals.c.sequence).execution_options(yield_per=1)
            for erased_at, manifest in self._connection.execute(query):
                for key in sorted(TakenKeys(self._connection, manifest_keys(manifest)).seen):
                    yield Tombstone(UUID(bytes=key), erased_at)


def read_feed(connection: Connection, since: Mapping[str, int]) -> Feed:
    """What this connection's snapshot has beyond a cursor. An empty cursor gives everything."""
    cursor: Cursor = {}
    chain = ""
    while chain := connection.scalar(_NEXT_CHAIN, {"after": chain}):
        cursor[chain] = chain_head(connection, chain).sequence
    if ahead := [chain for chain, seen in since.items() if seen > cursor.get(chain, 0)]:
        raise ScorestreamError(
            f"the cursor is beyond the end of the chain {ahead[0]}: it belongs to another "
            "database, or this one was restored. Export everything again, with a new cursor"
        )
    return Feed(connection, since, cursor)
