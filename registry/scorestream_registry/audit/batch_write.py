"""What a batch stores: gathered part by part, and then sealed."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scorestream_registry.audit.origins import Origin
from scorestream_registry.audit.outbox import outbox_entry
from scorestream_registry.audit.rows.inputs import InputLayout
from scorestream_registry.audit.rows.keys import NewKeys
from scorestream_registry.audit.tallies import BatchTally, tally_rows
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import from_microseconds
from scorestream_registry.database.schema import audit
from scorestream_registry.models.catalog import LiveModels
from scorestream_registry.seals.sealing import ChainHead, Seal, leaves, make_seal

_SEALED = (audit.decisions, audit.dead_letter_records, audit.joint_applicants)
# The short rows come first: a few of them share one round trip, where a COPY needs its own.
_ORDER = (audit.referral_queue, audit.event_keys, audit.outbox, *_SEALED)

SendAhead = Callable[[EncodedRows], None]
"""Has the database insert rows while the rest of their batch is still being made."""


class Opening(NamedTuple):
    """What a batch is decided on, apart from its own history."""

    secret: bytes
    seal_id: int
    head: ChainHead
    time: int
    """In microseconds since 2000."""
    lineups: LiveModels
    on_postgresql: bool
    send_ahead: SendAhead | None = None
    """For the keys and decisions of a batch that has one part."""


class BatchWrite(NamedTuple):
    """What is left to store, in this order and transaction, before anything is published."""

    inserts: list[EncodedRows]
    layouts: set[InputLayout]
    seal: Seal
    refused_events: list[bytes]
    """The keys of the events that its new dead letters name."""


class BatchRows:
    """The rows of the parts so far."""

    def __init__(self, opening: Opening, *, is_long: bool) -> None:
        """The decisions of a long batch are kept end to end, as a few objects instead of many."""
        self.opening = opening
        self.latest_time = opening.time - 1
        """That of the latest row, in microseconds since 2000. A part follows the one before."""
        self.keys = NewKeys()
        self.outbox_keys: list[bytes] = []
        """Those of the decisions that a worker is to publish, in order."""
        self.layouts: set[InputLayout] = set()
        self.refused_events: list[bytes] = []
        self._joins_decisions = is_long and opening.on_postgresql
        self._rows: dict[object, EncodedRows] = {}
        self._leaves: dict[str, bytearray] = {}

    @property
    def spread(self) -> int:
        """The microseconds from the batch's first row to its latest."""
        return self.latest_time - self.opening.time

    def add_keys(self, keys_as_stored: Sequence[bytes], decided_at: int | list[int]) -> None:
        """Add keys before their decisions: all writers wait for each other in that order."""
        self.keys.add(keys_as_stored, decided_at)
        if send := self.opening.send_ahead:
            assert len(self.keys) == len(keys_as_stored), "only a batch of one part is sent ahead"
            send(self.keys.rows(self.opening.seal_id))

    def add(self, rows: EncodedRows) -> None:
        """Add rows to those of their table."""
        row_format, encoded, _ = rows
        if not encoded:
            return
        table = row_format.table
        if table is audit.decisions and (send := self.opening.send_ahead):
            send(rows)
        else:
            is_joined = table is audit.decisions and self._joins_decisions
            so_far = self._rows.setdefault(table, EncodedRows(row_format, [], is_joined))
            so_far.encoded.extend([b"".join(encoded)] if is_joined else encoded)
        if table in _SEALED:
            self._leaves.setdefault(table.name, bytearray()).extend(leaves(encoded))

    def seal(
        self, origin: Origin, tallies: Sequence[BatchTally], counts: Mapping[str, int]
    ) -> BatchWrite:
        """Seal the records, and put beside them the rows that no seal covers."""
        opening = self.opening
        facts = {**counts, **origin.summary()}
        if self.spread:
            facts["spread"] = self.spread
        sealed_at = from_microseconds(self.latest_time)
        seal = make_seal(
            opening.seal_id, origin.chain, opening.head, sealed_at, self._leaves, facts
        )
        if self.keys and opening.on_postgresql and not opening.send_ahead:
            self._rows[audit.event_keys] = self.keys.rows(opening.seal_id)
        if self.outbox_keys:
            self._rows[audit.outbox] = outbox_entry(self.outbox_keys, opening.time)
        if letters := self._rows.get(audit.dead_letter_records):
            # In key order, so that two writers cannot deadlock.
            letters.encoded.sort()
        own = [self._rows[table] for table in _ORDER if table in self._rows]
        inserts = [seal.as_rows(), *([tally_rows(tallies)] if tallies else []), *own]
        return BatchWrite(inserts, self.layouts, seal, self.refused_events)
