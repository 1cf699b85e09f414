"""Checking a stretch of the log: each row against its seal, each erasure against its order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Table, and_, select

from scorestream_registry.compliance.retention.erasure_orders import ENTRY_BYTES, manifest_entry
from scorestream_registry.database.bulk import to_arrow
from scorestream_registry.database.copy_format import encode_rows
from scorestream_registry.database.schema.audit import seals
from scorestream_registry.database.schema.compliance import ERASABLE, erasure_orders
from scorestream_registry.seals.fields import SEALED_FIELDS
from scorestream_registry.seals.sealing import MARK_BYTES, root_and_marks
from scorestream_registry.seals.stored_rows import KEY_BYTES, SEAL_AND_TIME_BYTES, stored_rows
from scorestream_registry.verification.findings import Finding
from scorestream_registry.verification.registry_rows import NamedLeaves
from scorestream_registry.verification.sqlite_types import is_well_typed
from scorestream_registry.verification.time_slices import Seal, TimeSlice, sealed_counts

MOST_FINDINGS = 100

_TABLES = {table.name: table for table in ERASABLE}
_place_of = itemgetter(SEAL_AND_TIME_BYTES)


@dataclass
class Checked:
    intact: Counter[str] = field(default_factory=Counter)
    """By table."""
    emptied: Counter[int] = field(default_factory=Counter)
    """By order."""
    findings: list[Finding] = field(default_factory=list)


@dataclass
class _Claim:
    """The rows of one table that name one seal and time: their leaves, and what each came from."""

    leaves: list[bytes] = field(default_factory=list)
    rows: list[bytes | str | UUID] = field(default_factory=list)
    """A live row's key as bytes, an emptied row's as a UUID, or a permanent row's name."""
    live: int = 0


def check_stretch(
    connection: Connection, task: tuple[TimeSlice, dict[int, NamedLeaves]]
) -> Checked:
    stretch, permanent = task
    check = _Check(connection)
    for table, time in ERASABLE.items():
        within = stretch.holds(time) & is_well_typed(connection, table)
        check.read_live(table, within)
        check.read_emptied(table, within)
    places = _places([(seal.id, seal.sealed_at) for seal in stretch.seals])
    for seal, place in zip(stretch.seals, places, strict=True):
        claims = check.claims.pop(place, {})
        for name, named in permanent.get(seal.id, {}).items():
            claims[name] = _Claim(
                [leaf for leaf, _ in named], [row for _, row in named], len(named)
            )
        check.compare(seal, claims)
    check.report_unsealed()
    return check.result


class _Check:
    def __init__(self, connection: Connection) -> None:
        self.result = Checked()
        self.claims: dict[bytes, dict[str, _Claim]] = defaultdict(lambda: defaultdict(_Claim))
        self._connection = connection

    def read_live(self, table: Table, within: ColumnElement[bool]) -> None:
        unerased = table.c.erased_by.is_(None), table.c.leaf.is_(None)
        for place, run in groupby(
            stored_rows(self._connection, table, within, *unerased), _place_of
        ):
            claim = self.claims[place][table.name]
            for row in run:
                claim.leaves.append(sha256(row).digest())
                claim.rows.append(row[KEY_BYTES])
            claim.live = len(claim.rows)

    def read_emptied(self, table: Table, within: ColumnElement[bool]) -> None:
        content = (table.c[name].is_(None) for name in SEALED_FIELDS[table.name][3:])
        query = (
            select(table.c.erased_by, table.c.leaf, and_(*content), table.c.key, table.c.seal)
            .add_columns(ERASABLE[table])
            .where(within, table.c.erased_by.is_not(None) | table.c.leaf.is_not(None))
            .order_by(table.c.erased_by)
        )
        rows = self._connection.execute(query).all()
        pairs = zip(rows, _places([row[4:] for row in rows]), strict=True)
        for order, run in groupby(pairs, lambda pair: pair[0][0]):
            listed = self._manifest(order)
            for (_, leaf, is_empty, key, seal, _), place in run:
                if is_empty and manifest_entry(key.bytes, leaf or b"") in listed:
                    self.result.emptied[order] += 1
                elif self._has_room():
                    problem = (
                        "the row is altered"
                        if order is None or not is_empty
                        else "no order lists it"
                    )
                    name = self._name(table.name, key)
                    self.result.findings.append(
                        Finding(f"a false erasure: {problem}", table.name, name, seal=seal)
                    )
                claim = self.claims[place][table.name]
                claim.leaves.append((leaf or b"").ljust(32)[:32])
                claim.rows.append(key)

    def compare(self, seal: Seal, claims: dict[str, _Claim]) -> None:
        root, _ = root_and_marks({name: claim.leaves for name, claim in claims.items()})
        if root == seal.root:
            self.result.intact.update({name: claim.live for name, claim in claims.items()})
        elif self._has_room():
            before = len(self.result.findings)
            for finding in self._culprits(seal, claims):
                self.result.findings.append(finding)
            if len(self.result.findings) == before:
                self.result.findings.append(Finding.at(seal, "its rows do not add up to the seal"))

    def report_unsealed(self) -> None:
        for place, claims in self.claims.items():
            seal = int.from_bytes(place[4:12], signed=True)
            for name, claim in claims.items():
                for row in claim.rows:
                    if self._has_room():
                        problem = "the row is outside any batch: no seal has its number and time"
                        self.result.findings.append(
                            Finding(problem, name, self._name(name, row), seal=seal)
                        )

    def _culprits(self, seal: Seal, claims: dict[str, _Claim]) -> Iterator[Finding]:
        """The seal keeps the first bytes of each leaf, table by table."""
        query = select(seals.c.summary, seals.c.marks).where(seals.c.id == seal.id)
        summary, marks = self._connection.execute(query).one()
        counts = sealed_counts(summary)
        for name in sorted(counts.keys() | claims.keys()):
            size, claim = MARK_BYTES * counts.get(name, 0), claims.get(name, _Claim())
            sealed, marks = Counter(_pieces(marks[:size], MARK_BYTES)), marks[size:]
            extra = len(claim.leaves) - counts.get(name, 0)
            for leaf, row in zip(claim.leaves, claim.rows, strict=True):
                sealed[leaf[:MARK_BYTES]] -= 1
                if sealed[leaf[:MARK_BYTES]] >= 0:
                    self.result.intact[name] += not isinstance(row, UUID)
                elif self._has_room():
                    problem = "the row was inserted later" if extra > 0 else "the row is altered"
                    yield Finding.at(seal, problem, name, self._name(name, row))
            if extra < 0:
                yield Finding.at(seal, f"rows are missing: {-extra} of {counts[name]}", name)

    def _manifest(self, order: int | None) -> set[bytes]:
        query = select(erasure_orders.c.manifest).where(erasure_orders.c.seal == order)
        well_typed = is_well_typed(self._connection, erasure_orders)
        return set(_pieces(self._connection.scalar(query.where(well_typed)) or b"", ENTRY_BYTES))

    def _name(self, table: str, row: bytes | str | UUID) -> str:
        if isinstance(row, str):
            return row
        key, column = row if isinstance(row, UUID) else UUID(bytes=row), _TABLES[table].c
        id = self._connection.scalar(select(column.application_id).where(column.key == key))
        return f"{key} (application {id})" if id else str(key)

    def _has_room(self) -> bool:
        return len(self.result.findings) < MOST_FINDINGS


def _places(pairs: Sequence[Sequence[object]]) -> list[bytes]:
    """The bytes with which a row names each of these seals and times."""
    columns = [seals.c.id, seals.c.sealed_at]
    encoded: Any = encode_rows(to_arrow(columns, pairs)).to_pylist() if pairs else []
    return [row[2:] for row in encoded]


def _pieces(joined: bytes, size: int) -> list[bytes]:
    return [joined[start : start + size] for start in range(0, len(joined), size)]
