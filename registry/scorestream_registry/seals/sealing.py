"""Tamper evidence: rows hash to leaves, a transaction's leaves to a seal, and seals form chains."""

import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec
import pyarrow as pa
from sqlalchemy import Connection, Row, Table, bindparam, func, insert, select

from scorestream_registry.database.bulk import TIME, insert_rows, to_arrow
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.copy_format import encode_rows
from scorestream_registry.database.schema.audit import seal_ids, seals
from scorestream_registry.database.session import lock, now
from scorestream_registry.seals.fields import FORMAT, SEALED_FIELDS

FIRST_LINK = bytes(32)
MARK_BYTES = 4

# Statements that every batch runs are built once: building one costs more than running it.
_HEAD = (
    select(seals.c.sequence, seals.c.digest)
    .where(seals.c.chain == bindparam("chain"))
    .order_by(seals.c.sequence.desc())
    .limit(1)
)
_ID_TIME_AND_HEAD = select(
    seal_ids.next_value(),
    func.clock_timestamp(),
    *(_HEAD.with_only_columns(column).scalar_subquery() for column in _HEAD.selected_columns),
)
_ADD = insert(seals)


class OpenSeal:
    """The next seal of a chain, whose head stays locked until the transaction ends."""

    def __init__(self, connection: Connection, chain: str) -> None:
        lock(connection, chain)
        self.id, self.time, sequence, digest = _opening(connection, chain)
        self._connection = connection
        self._chain = chain
        self._sequence = sequence or 0
        self._previous = digest or FIRST_LINK
        self._leaves: dict[str, list[bytes]] = {}

    def add(self, table: Table, **values: Any) -> Row[Any]:
        """Insert one row under this seal. What is hashed, and returned, is what was stored."""
        columns = [table.c[name] for name in SEALED_FIELDS[table.name]]
        statement = insert(table).values(seal=self.id, **values).returning(*columns)
        row = self._connection.execute(statement).one()
        self._cover(table, encode_rows(to_arrow(columns, [row])))
        return row

    def add_many(self, table: Table, rows: pa.RecordBatch) -> None:
        """Insert rows that hold every sealed field but `seal`, in their order."""
        if rows.num_rows:
            rows = rows.append_column("seal", pa.repeat(pa.scalar(self.id), rows.num_rows))
            rows = rows.select(list(SEALED_FIELDS[table.name]))
            encoded = encode_rows(rows)
            insert_rows(self._connection, table, rows, encoded)
            self._cover(table, encoded)

    def times(self, count: int) -> Any:
        """A column that repeats the seal's time."""
        return pa.repeat(pa.scalar(self.time, TIME), count)

    def close(self, **facts: Any) -> bytes:
        """Store the seal, with these facts in its summary, and return its digest."""
        counts = {name: len(found) for name, found in self._leaves.items()}
        root, marks = root_and_marks(self._leaves)
        seal = {
            "id": self.id,
            "chain": self._chain,
            "sequence": self._sequence + 1,
            "format": FORMAT,
            "sealed_at": self.time,
            "summary": msgspec.json.encode({"rows": counts, **facts}).decode(),
            "root": root,
            "marks": marks,
        }
        digest = link(self._previous, seal)
        self._connection.execute(_ADD, {**seal, "digest": digest})
        return digest

    def _cover(self, table: Table, encoded: pa.BinaryArray) -> None:
        self._leaves.setdefault(table.name, []).extend(leaves(encoded))


def leaves(encoded: pa.BinaryArray) -> list[bytes]:
    """The hash of each encoded row."""
    return [sha256(row).digest() for row in encoded.to_numpy(zero_copy_only=False).tolist()]


def root_and_marks(by_table: Mapping[str, Sequence[bytes]]) -> tuple[bytes, bytes]:
    """One hash over all the leaves, and the first bytes of each, which point to an altered row."""
    root, marks = sha256(), b""
    for name in sorted(by_table):
        joined = b"".join(sorted(by_table[name]))
        root.update(name.encode() + b"\0" + sha256(joined).digest())
        marks += memoryview(joined).cast("I")[:: 32 // MARK_BYTES].tobytes()
    return root.digest(), marks


def link(previous: bytes, seal: Mapping[str, Any]) -> bytes:
    """A seal's digest: the hash of the digest before it and of all its own columns."""
    elapsed = seal["sealed_at"] - datetime(1970, 1, 1, tzinfo=UTC)
    numbers = seal["format"], seal["id"], seal["sequence"], elapsed // timedelta(microseconds=1)
    parts = seal["chain"].encode(), seal["summary"].encode(), seal["root"], seal["marks"]
    sized = b"".join(struct.pack("!i", len(part)) + part for part in parts)
    return sha256(previous + struct.pack("!4q", *numbers) + sized).digest()


def _opening(connection: Connection, chain: str) -> tuple[int, datetime, int | None, bytes | None]:
    """A new seal's id and time, and the sequence and digest of the chain's head, if it has one."""
    if is_postgresql(connection):
        id, time, sequence, digest = connection.execute(_ID_TIME_AND_HEAD, {"chain": chain}).one()
        return id, time, sequence, digest
    sequence, digest = connection.execute(_HEAD, {"chain": chain}).first() or (None, None)
    last_id = connection.scalar(select(func.max(seals.c.id))) or 0
    return last_id + 1, now(connection), sequence, digest
