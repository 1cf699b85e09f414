"""What verification found wrong, and where."""

from datetime import datetime
from typing import NamedTuple

import msgspec

MOST_FINDINGS = 100


class SealPlace(NamedTuple):
    """Where a seal stands, in its chain and in time."""

    id: int
    chain: str
    sequence: int
    sealed_at: datetime


class IntegrityFault(msgspec.Struct, frozen=True):
    """One fault in the audit log."""

    problem: str
    table: str | None = None
    row: str | None = None
    chain: str | None = None
    sequence: int | None = None
    seal: int | None = None
    sealed_at: datetime | None = None

    @classmethod
    def at(
        cls, seal: SealPlace, problem: str, table: str | None = None, row: str | None = None
    ) -> "IntegrityFault":
        return cls(problem, table, row, seal.chain, seal.sequence, seal.id, seal.sealed_at)

    def __str__(self) -> str:
        batch = f"chain {self.chain}, batch {self.sequence}" if self.chain else None
        seal = f"seal {self.seal}" if self.seal is not None else None
        row = " ".join(filter(None, [self.table, self.row]))
        return f"{', '.join(filter(None, [batch, seal, row]))}: {self.problem}"
