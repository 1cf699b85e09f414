"""Tamper evidence: rows hash to leaves, a transaction's leaves to a seal, and seals form chains."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import Connection, Row, Table, bindparam, func, insert, select

from scorestream_registry.database.bulk import EncodedRows, insert_rows
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import row_format
from scorestream_registry.database.schema.audit import seal_ids, seals
from scorestream_registry.database.session import close_registry_gate, lock, now
from scorestream_registry.seals.fields import FORMAT, sealed_format

LEAF_BYTES = 32
MARK_BYTES = 4

Leaves = bytes | bytearray
"""The hashes of some rows, end to end."""

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# Statements that every batch runs are built once: building one costs more than running it.
_HEAD = (
    select(seals.c.sequence, seals.c.digest)
    .where(seals.c.chain == bindparam("chain"))
    .order_by(seals.c.sequence.desc())
    .limit(1)
)
_NEXT_ID = select(seal_ids.next_value())
_LAST_ID = select(func.max(seals.c.id))


class ChainHead(NamedTuple):
    """A chain's last seal. The defaults are those of a chain that has none."""

    sequence: int = 0
    digest: bytes = bytes(32)


class Seal(NamedTuple):
    """A row of `seals`."""

    id: int
    chain: str
    sequence: int
    format: int
    sealed_at: datetime
    summary: str
    root: bytes
    marks: bytes
    digest: bytes

    @property
    def head(self) -> ChainHead:
        return ChainHead(self.sequence, self.digest)

    def digest_after(self, previous: bytes) -> bytes:
        """What `digest` must be: the hash of the digest before it and of every other column."""
        microseconds = (self.sealed_at - _UNIX_EPOCH) // _MICROSECOND
        numbers = struct.pack("!4q", self.format, self.id, self.sequence, microseconds)
        parts = self.chain.encode(), self.summary.encode(), self.root, self.marks
        sized = b"".join([struct.pack("!i", len(part)) + part for part in parts])
        return sha256(previous + numbers + sized).digest()

    def as_rows(self) -> EncodedRows:
        seal_format = row_format(seals)
        return EncodedRows(seal_format, [seal_format.encode_one(self)])


def make_seal(
    id: int,
    chain: str,
    head: ChainHead,
    time: datetime,
    covered: Mapping[str, Leaves],
    facts: Mapping[str, object],
) -> Seal:
    """The seal that follows `head` and covers these leaves, with the facts in its summary."""
    by_table = {name: found for name, found in covered.items() if found}
    counts = {name: len(found) // LEAF_BYTES for name, found in by_table.items()}
    summary = msgspec.json.encode({"rows": counts, **facts}).decode()
    root, marks = root_and_marks(by_table)
    seal = Seal(id, chain, head.sequence + 1, FORMAT, time, summary, root, marks, b"")
    return seal._replace(digest=seal.digest_after(head.digest))


class OpenSeal:
    """The next seal of a chain, which stays locked until the transaction ends.

    With `pause_decisions`, no batch of decisions is under way until then either, and the
    transaction must commit within a few seconds.
    """

    def __init__(self, connection: Connection, chain: str, *, pause_decisions: bool = False):
        lock(connection, chain)
        if pause_decisions:
            close_registry_gate(connection)
        self.id = next_seal_id(connection)
        self.time = now(connection)
        self._connection = connection
        self._chain = chain
        self._head = chain_head(connection, chain)
        self._covered: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add(self, table: Table, **values: object) -> Row[Any]:
        """Insert one row under this seal. What is hashed, and returned, is what was stored."""
        sealed = sealed_format(table)
        statement = insert(table).values(seal=self.id, **values).returning(*sealed.columns)
        row = self._connection.execute(statement).one()
        self._covered[table.name] += leaves([sealed.encode_one(row)])
        return row

    def add_many(self, table: Table, records: Sequence[Mapping[str, object]]) -> None:
        """Insert rows under this seal, in their order. A field that is not given is null."""
        sealed = sealed_format(table)
        rows = EncodedRows(
            sealed, sealed.encode_records([{**each, "seal": self.id} for each in records])
        )
        insert_rows(self._connection, rows)
        self._covered[table.name] += leaves(rows.encoded)

    def close(self, **facts: object) -> bytes:
        """Store the seal, with these facts in its summary, and return its digest."""
        seal = make_seal(self.id, self._chain, self._head, self.time, self._covered, facts)
        insert_rows(self._connection, seal.as_rows())
        return seal.digest


def chain_head(connection: Connection, chain: str) -> ChainHead:
    return ChainHead(*connection.execute(_HEAD, {"chain": chain}).first() or ())


def next_seal_id(connection: Connection) -> int:
    """On PostgreSQL an id may be kept for a later transaction, so ids are not in order of time."""
    if is_postgresql(connection):
        id: int = connection.execute(_NEXT_ID).scalar_one()
        return id
    return (connection.scalar(_LAST_ID) or 0) + 1


def leaves(encoded: Iterable[bytes]) -> bytes:
    """The hash of each encoded row, end to end."""
    return b"".join([sha256(row).digest() for row in encoded])


def root_and_marks(by_table: Mapping[str, Leaves]) -> tuple[bytes, bytes]:
    """One hash over all the leaves, and the first bytes of each, which point to an altered row."""
    root = sha256()
    marks = b""
    for name in sorted(by_table):
        joined = _in_order(by_table[name])
        root.update(name.encode() + b"\0" + sha256(joined).digest())
        marks += memoryview(joined).cast("I")[:: LEAF_BYTES // MARK_BYTES].tobytes()
    return root.digest(), marks


def _in_order(joined: Leaves) -> bytes:
    """Sorting by the first eight bytes is quick, and leaves next to nothing for the full sort."""
    by_start = np.frombuffer(joined, ">u8")[:: LEAF_BYTES // 8].astype(np.uint64).argsort()
    ordered = np.frombuffer(joined, f"S{LEAF_BYTES}")[by_start]
    ordered.sort(kind="stable")
    return ordered.tobytes()
