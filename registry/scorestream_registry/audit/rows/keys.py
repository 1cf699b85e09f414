"""The key of an event, which says "seen before". It names nobody, so it can outlive erasure.

PostgreSQL holds keys unique by their first 8 bytes, the short key, in a table of their own. Among
a billion keys two may well share those. The later one is then stored with its halves swapped.
"""

import struct
from array import array
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from hashlib import sha256

import numpy as np
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    FromClause,
    any_,
    bindparam,
    false,
    func,
    literal,
    select,
    tuple_,
)
from sqlalchemy.dialects.postgresql import ARRAY, TIMESTAMP

from scorestream.joining import Column
from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.rows.reading import decisions
from scorestream_registry.database.bulk import EncodedRows, has_key, key_array
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import row_format
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema import audit

_HALVES = struct.Struct("!qq")
_BY_SHORT_KEY = select(audit.event_keys).where(
    audit.event_keys.c.short_key == any_(bindparam("short_keys", type_=ARRAY(BigInteger)))
)


def key_secret(connection: Connection) -> bytes:
    secret: bytes = connection.execute(select(audit.installation.c.secret)).scalar_one()
    return secret


def event_key(secret: bytes, model: str, event_id: str) -> bytes:
    return event_keys(secret, [Application(event_id, "", model, {})])[0]


def event_keys(secret: bytes, applications: Sequence[Application]) -> list[bytes]:
    # Copying a hash that has been started is quicker than starting one.
    started = {}
    keys = []
    for application in applications:
        model = application.model
        if model not in started:
            started[model] = sha256(secret + model.encode() + b"\0")
        digest = started[model].copy()
        digest.update(application.event_id.encode())
        keys.append(digest.digest()[:16])
    return keys


def short_keys(keys: Iterable[bytes]) -> list[int]:
    return [_HALVES.unpack(key)[0] for key in keys]


class TakenKeys:
    """What the database says about some keys."""

    def __init__(self, connection: Connection, keys: Collection[bytes]) -> None:
        self._connection = connection
        self._places: dict[bytes, tuple[int, datetime]] = {}
        self._short_keys: set[bytes] = set()
        self.seen: set[bytes] = set()
        """Those that have a decision, erased or not."""
        if not keys:
            return
        if not is_postgresql(connection):
            query = select(decisions.c.key).where(has_key(connection, decisions.c.key, keys))
            self.seen = {key.bytes for key in connection.scalars(query)}
            return
        self._look_up({key: key for key in keys})
        crowded = [key for key in keys if key[:8] in self._short_keys and key not in self._places]
        self._look_up({_swapped(key): key for key in crowded})
        self.seen = set(self._places)

    def _look_up(self, keys_as_stored: dict[bytes, bytes]) -> None:
        if not keys_as_stored:
            return
        found = self._connection.execute(_BY_SHORT_KEY, {"short_keys": short_keys(keys_as_stored)})
        for short_key, rest, seal, decided_at in found.all():
            stored = _HALVES.pack(short_key, rest)
            self._short_keys.add(stored[:8])
            if key := keys_as_stored.get(stored):
                self._places[key] = seal, decided_at

    def as_stored(self, new_keys: Sequence[bytes]) -> list[bytes]:
        """Keys that are not yet seen, each with its halves swapped if its short key is taken."""
        taken = set(self._short_keys)
        stored = []
        for key in new_keys:
            stored.append(_swapped(key) if key[:8] in taken else key)
            taken.add(stored[-1][:8])
        return stored

    def condition(self, table: FromClause = decisions) -> ColumnElement[bool]:
        """Selects the decisions of the keys that are seen, by way of an index."""
        if not self.seen:
            return false()
        if not is_postgresql(self._connection):
            return has_key(self._connection, table.c.key, self.seen)
        seals, times = zip(*self._places.values(), strict=True)
        arrays = literal(list(times), ARRAY(TIMESTAMP(timezone=True))), key_array(self._places)
        wanted = func.unnest(*arrays).table_valued("decided_at", "key").render_derived()
        # The range of seals lets the planner leave out most partitions.
        return table.c.seal.between(min(seals), max(seals)) & tuple_(
            table.c.decided_at, table.c.key
        ).in_(select(wanted.c.decided_at, wanted.c.key))


def with_keys(connection: Connection, keys: Collection[bytes]) -> ColumnElement[bool]:
    """The condition that a row of `decisions` has one of these keys. `key` itself has no index."""
    return TakenKeys(connection, keys).condition()


def count_unkeyed(connection: Connection) -> int:
    """By how many the decisions outnumber their keys. It is zero unless keys were deleted."""
    if not is_postgresql(connection):
        return 0
    counting = select(func.count())
    stored = connection.execute(counting.select_from(audit.decisions)).scalar_one()
    # Those under the seal 0 are of erased dead letters.
    keys = connection.execute(counting.where(audit.event_keys.c.seal != 0)).scalar_one()
    return max(stored - keys, 0)


class NewKeys:
    """The keys that a batch adds, as they are stored. Times are in microseconds since 2000."""

    def __init__(self) -> None:
        self._keys = bytearray()
        self._times = array("q")

    def __len__(self) -> int:
        return len(self._times)

    def add(self, keys_as_stored: Sequence[bytes], decided_at: int | list[int]) -> None:
        self._keys += b"".join(keys_as_stored)
        if isinstance(decided_at, int):
            self._times += array("q", [decided_at]) * len(keys_as_stored)
        else:
            self._times.extend(decided_at)

    def share_a_short_key(self, others: Collection[bytes]) -> bool:
        """Whether two do, or one and any of the others."""
        in_order = np.sort(np.frombuffer(b"".join([self._keys, *set(others)]), np.int64)[::2])
        return bool((in_order[1:] == in_order[:-1]).any())

    def rows(self, seal: int) -> EncodedRows:
        """In key order: two writers that share keys then wait in turn, and cannot deadlock."""
        halves = np.frombuffer(self._keys, ">i8").astype(np.int64)
        order = halves[::2].argsort()
        columns: dict[str, Column] = {
            "short_key": halves[::2][order],
            "rest": halves[1::2][order],
            "seal": seal,
            "decided_at": np.frombuffer(self._times, np.int64)[order],
        }
        return from_columns(row_format(audit.event_keys), len(order), columns)


def _swapped(key: bytes) -> bytes:
    return key[8:] + key[:8]
