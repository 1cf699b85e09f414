"""Checking a slice of the log: each row against its seal, each erasure against its order."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Table, and_, select

from scorestream_registry.audit.emptying import MANIFEST_ENTRY_BYTES, manifest_entry
from scorestream_registry.audit.rows.inputs import missing_layouts
from scorestream_registry.database.copy_format import to_microseconds
from scorestream_registry.database.schema import metadata
from scorestream_registry.database.schema.audit import decisions, seals
from scorestream_registry.database.schema.compliance import erasure_orders
from scorestream_registry.seals.fields import FORMAT, SEALED_FIELDS
from scorestream_registry.seals.sealing import MARK_BYTES, root_and_marks
from scorestream_registry.seals.stored_rows import SEAL_AND_TIME, stored_leaves
from scorestream_registry.seals.summaries import read_summary
from scorestream_registry.verification.findings import MOST_FINDINGS, IntegrityFault
from scorestream_registry.verification.malformed import is_well_formed
from scorestream_registry.verification.registry_rows import NamedLeaves
from scorestream_registry.verification.tables import ERASABLE
from scorestream_registry.verification.time_slices import SealRoot, TimeSlice


class SliceTask(NamedTuple):
    time_slice: TimeSlice
    permanent: dict[int, NamedLeaves]
    """The leaves of the rows that are never erased, for each of its seals that has any."""


@dataclass
class CheckedRows:
    intact: Counter[str] = field(default_factory=Counter)
    """By table."""
    emptied: Counter[int] = field(default_factory=Counter)
    """By order."""
    findings: list[IntegrityFault] = field(default_factory=list)


@dataclass
class _Claim:
    """The rows of one table that name one seal: their leaves, and what each came from."""

    leaves: list[bytes] = field(default_factory=list)
    rows: list[bytes | str | UUID] = field(default_factory=list)
    """A live row's key as bytes, an emptied row's as a UUID, or a permanent row's name."""
    live: int = 0

    def add(self, other: "_Claim") -> None:
        self.leaves += other.leaves
        self.rows += other.rows
        self.live += other.live


Claims = dict[str, _Claim]
"""By table."""


def check_slice(connection: Connection, task: SliceTask) -> CheckedRows:
    check = _SliceCheck(connection, task.time_slice)
    for table in ERASABLE:
        check.read(table)
    for seal in task.time_slice.seals:
        claims = check.take_claims(seal)
        for name, named in task.permanent.get(seal.place.id, {}).items():
            claims[name] = _Claim(
                [leaf for leaf, _ in named], [row for _, row in named], len(named)
            )
        check.compare(seal, claims)
    check.report_unsealed()
    check.report_missing_layouts()
    return check.result


class _SliceCheck:
    def __init__(self, connection: Connection, time_slice: TimeSlice) -> None:
        self.result = CheckedRows()
        self._connection = connection
        self._slice = time_slice
        self._formats = {s.place.id: s.format for s in time_slice.seals if s.format != FORMAT}
        # By the seal's id and the time, in microseconds, that the rows name.
        self._claims: dict[tuple[int, int], Claims] = defaultdict(lambda: defaultdict(_Claim))

    def read(self, table: Table) -> None:
        """The rows of a seal near the slice's start may lie a little before it."""
        start = self._slice.start
        spread = timedelta(microseconds=max((s.spread for s in self._slice.seals), default=0))
        widened = self._slice._replace(start=start and start - spread)
        time = table.c[SEALED_FIELDS[table.name][2]]
        within = widened.holds(time) & is_well_formed(self._connection, table)
        self._read_live(table, within)
        self._read_emptied(table, within)

    def _read_live(self, table: Table, within: ColumnElement[bool]) -> None:
        unerased = table.c.erased_by.is_(None), table.c.leaf.is_(None)
        rows = stored_leaves(self._connection, table, self._formats, within, *unerased)
        for place, run in groupby(rows, itemgetter(1)):
            claim = self._claims[SEAL_AND_TIME.unpack(place)][table.name]
            for key, _, leaf in run:
                claim.leaves.append(leaf)
                claim.rows.append(key)
            claim.live = len(claim.rows)

    def _read_emptied(self, table: Table, within: ColumnElement[bool]) -> None:
        kept = SEALED_FIELDS[table.name][:3]
        content = SEALED_FIELDS[table.name][3:]
        is_empty = and_(*(table.c[name].is_(None) for name in content))
        query = (
            select(table.c.erased_by, table.c.leaf, is_empty, *table.c[kept])
            .where(within, table.c.erased_by.is_not(None) | table.c.leaf.is_not(None))
            .order_by(table.c.erased_by)
        )
        for order, run in groupby(self._connection.execute(query).all(), itemgetter(0)):
            listed = self._manifest(order)
            for _, leaf, empty, key, seal, time in run:
                claim = self._claims[seal, to_microseconds(time)][table.name]
                claim.leaves.append((leaf or b"").ljust(32)[:32])
                claim.rows.append(key)
                if self._slice.start and time < self._slice.start:
                    continue  # The slice before has counted it.
                if empty and manifest_entry(key.bytes, leaf or b"") in listed:
                    self.result.emptied[order] += 1
                    continue
                cause = "no order lists it" if empty and order is not None else "the row is altered"
                self._report(f"a false erasure: {cause}", table.name, key, seal)

    def take_claims(self, seal: SealRoot) -> Claims:
        time = to_microseconds(seal.place.sealed_at)
        claims = self._claims.pop((seal.place.id, time), {})
        for earlier in range(time - seal.spread, time):
            for name, claim in self._claims.pop((seal.place.id, earlier), {}).items():
                claims.setdefault(name, _Claim()).add(claim)
        return claims

    def compare(self, seal: SealRoot, claims: Claims) -> None:
        root, _ = root_and_marks({name: b"".join(each.leaves) for name, each in claims.items()})
        if root == seal.root:
            self.result.intact.update({name: claim.live for name, claim in claims.items()})
        elif self._has_room():
            findings = self.result.findings
            before = len(findings)
            # One at a time, since the search stops when there is no more room.
            for finding in self._culprits(seal, claims):
                findings.append(finding)
            if len(findings) == before:
                findings.append(IntegrityFault.at(seal.place, "its rows do not add up to the seal"))

    def report_unsealed(self) -> None:
        for (seal, time), claims in self._claims.items():
            if self._has_room() and not self._belongs_to_another_slice(seal, time):
                for name, claim in claims.items():
                    for row in claim.rows:
                        problem = "the row is outside any batch: no seal has its number and time"
                        self._report(problem, name, row, seal)

    def report_missing_layouts(self) -> None:
        for id in missing_layouts(self._connection, self._slice.holds(decisions.c.decided_at)):
            problem = "the names of some decisions' inputs are missing"
            self.result.findings.append(IntegrityFault(problem, "input_layouts", str(id)))

    def _belongs_to_another_slice(self, seal: int, time: int) -> bool:
        start, end, _ = self._slice
        if start and time < to_microseconds(start):
            return True
        if end is None:
            return False
        query = select(seals.c.sealed_at, seals.c.summary)
        later = self._connection.execute(query.where(seals.c.id == seal, seals.c.sealed_at >= end))
        return any(to_microseconds(at) - read_summary(text).spread <= time for at, text in later)

    def _culprits(self, seal: SealRoot, claims: Claims) -> Iterator[IntegrityFault]:
        """The seal keeps the first bytes of each leaf, table by table."""
        query = select(seals.c.summary, seals.c.marks).where(seals.c.id == seal.place.id)
        summary, marks = self._connection.execute(query).one()
        counts = read_summary(summary).rows
        for name in sorted(counts.keys() | claims.keys()):
            claim = claims.get(name, _Claim())
            size = MARK_BYTES * counts.get(name, 0)
            sealed = Counter(_pieces(marks[:size], MARK_BYTES))
            marks = marks[size:]
            extra = len(claim.leaves) - counts.get(name, 0)
            for leaf, row in zip(claim.leaves, claim.rows, strict=True):
                sealed[leaf[:MARK_BYTES]] -= 1
                if sealed[leaf[:MARK_BYTES]] >= 0:
                    self.result.intact[name] += not isinstance(row, UUID)
                elif self._has_room():
                    problem = "the row was inserted later" if extra > 0 else "the row is altered"
                    yield IntegrityFault.at(seal.place, problem, name, self._name(name, row))
            if extra < 0:
                yield IntegrityFault.at(
                    seal.place, f"rows are missing: {-extra} of {counts[name]}", name
                )

    def _manifest(self, order: int | None) -> set[bytes]:
        query = select(erasure_orders.c.manifest).where(erasure_orders.c.seal == order)
        well_formed = is_well_formed(self._connection, erasure_orders)
        return set(
            _pieces(self._connection.scalar(query.where(well_formed)) or b"", MANIFEST_ENTRY_BYTES)
        )

    def _report(self, problem: str, table: str, row: bytes | str | UUID, seal: int) -> None:
        if self._has_room():
            self.result.findings.append(
                IntegrityFault(problem, table, self._name(table, row), seal=seal)
            )

    def _name(self, table_name: str, row: bytes | str | UUID) -> str:
        if isinstance(row, str):
            return row
        key = row if isinstance(row, UUID) else UUID(bytes=row)
        table = metadata.tables[table_name]
        within = self._slice.holds(table.c[SEALED_FIELDS[table_name][2]])
        id = self._connection.scalar(
            select(table.c.application_id).where(within, table.c.key == key)
        )
        return f"{key} (application {id})" if id else str(key)

    def _has_room(self) -> bool:
        return len(self.result.findings) < MOST_FINDINGS


def _pieces(joined: bytes, size: int) -> list[bytes]:
    return [joined[start : start + size] for start in range(0, len(joined), size)]
