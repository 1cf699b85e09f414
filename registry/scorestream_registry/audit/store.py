"""Getting a batch into the database, with one wait for it if the batch is an ordinary one.

An ordinary batch is all new, follows on from this process's last one, and meets the registry as
that one did. It is decided on what is remembered, and the database checks those assumptions as it
stores the rows, or for a small batch while it is being scored. Any other batch is decided inside a
transaction that first reads what it needs.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import Connection, Engine

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit.batch import Batch, UnreadBatch
from scorestream_registry.audit.batch_write import BatchWrite, Opening
from scorestream_registry.audit.history import NoHistory, StoredHistory
from scorestream_registry.audit.origins import Origin, RedecideOrigin
from scorestream_registry.audit.positions import Positions, Progress, record_positions
from scorestream_registry.audit.recording import Recorded, decide_batch
from scorestream_registry.audit.rows import key_secret
from scorestream_registry.audit.rows.inputs import InputLayout, store_layouts
from scorestream_registry.audit.rows.keys import short_keys
from scorestream_registry.database.bulk import insert_rows
from scorestream_registry.database.connection import is_postgresql, writing
from scorestream_registry.database.copy_format import from_microseconds, to_microseconds
from scorestream_registry.database.session import close_registry_gate, lock, now, pass_registry_gate
from scorestream_registry.models.catalog import Catalog, LiveModels
from scorestream_registry.seals.sealing import ChainHead, chain_head, next_seal_id

if TYPE_CHECKING:
    from scorestream_registry.database.inserts import Statement
    from scorestream_registry.database.pipeline import Pipeline

_NO_HISTORY = NoHistory()
_MOST_REMEMBERED_LAYOUTS = 1_000
_encode = msgspec.json.Encoder().encode


class DatabaseClock:
    """The database's time, in microseconds since 2000, without asking it."""

    def __init__(self) -> None:
        self._offsets: deque[int] = deque(maxlen=16)

    @staticmethod
    def local() -> int:
        return time.monotonic_ns() // 1000

    def observe(self, database_time: int, local_time: int) -> None:
        self._offsets.append(database_time - local_time)

    def restart(self, database_time: int) -> None:
        self._offsets.clear()
        self.observe(database_time, self.local())

    def now(self) -> int:
        """A statement that was held up on its way gives too high an offset: take the least."""
        return self.local() + min(self._offsets)


class Store:
    """Records batches for one thread. `on_blocked` is told who kept the registry's gate closed."""

    def __init__(
        self, engine: Engine, catalog: Catalog, on_blocked: Callable[[str], object]
    ) -> None:
        self._engine = engine
        self._catalog = catalog
        self._on_blocked = on_blocked
        self._clock = DatabaseClock()
        # Ordinary batches keep one, since the pool would cost a small batch a tenth of its time.
        self._pipeline: Pipeline | None = None
        self._secret = b""
        self._next_seal_id: int | None = None
        self._last_time = 0
        self._heads: dict[str, ChainHead] = {}
        self._layouts: set[InputLayout] = set()
        self.refusals_in_a_row = 0
        """How many of the batches that were last taken for ordinary the database has refused."""
        self.is_reading_again = False
        """Whether the last batch had offsets that the log had already reached."""

    def forget(self) -> None:
        """Assume nothing of the next batch: the database may be a restored one."""
        self.disconnect()
        self._secret = b""
        self._next_seal_id = None
        self._heads.clear()
        self._layouts.clear()

    def disconnect(self) -> None:
        """Give the connection that is kept back to the engine."""
        pipeline = self._pipeline
        self._pipeline = None
        if pipeline:
            pipeline.close()

    def record_if_ordinary(self, batch: Batch | UnreadBatch) -> Recorded | None:
        """Returns None, having stored nothing, if the batch is not an ordinary one."""
        origin = batch.origin
        seal_id = self._next_seal_id
        head = self._heads.get(origin.chain)
        if seal_id is None or head is None or origin.redriven or isinstance(origin, RedecideOrigin):
            return None
        if origin.progress and not origin.progress.follows_on():
            return None
        moment = max(self._clock.now(), self._last_time + 1)
        lineups = self._catalog.cached(from_microseconds(moment))
        if not lineups:
            return None
        opening = Opening(self._secret, seal_id, head, moment, lineups, on_postgresql=True)
        recorded = None
        try:
            recorded = self._record_on_trust(batch, opening)
        except Outage:
            raise
        except ScorestreamError:
            self.refusals_in_a_row += 1
        finally:
            if recorded is None:
                self.disconnect()
        return recorded

    def _record_on_trust(self, batch: Batch | UnreadBatch, opening: Opening) -> Recorded | None:
        """Raises ScorestreamError if the database refuses the batch."""
        # The driver is slow to import, and SQLite does not need it.
        from scorestream_registry.database.inserts import MOST_ROWS_TO_INSERT

        # The database checks and stores a small batch while it is being decided. A large one would
        # gain little, and hold its locks for long.
        if isinstance(batch, Batch) and len(batch) <= MOST_ROWS_TO_INSERT:
            pipeline = self._begin(batch.origin, batch.application_ids, opening)
            pipeline.send_now()
            opening = opening._replace(send_ahead=pipeline.send_ahead)
            write, recorded = decide_batch(batch, opening, _NO_HISTORY, {})
        else:
            write, recorded = decide_batch(batch, opening, _NO_HISTORY, {})
            pipeline = self._begin(batch.origin, recorded.application_ids, opening)
        if not write.layouts <= self._layouts:
            return None
        self._commit(pipeline, write)
        self._remember(write)
        return recorded

    def _begin(self, origin: Origin, application_ids: list[str], opening: Opening) -> "Pipeline":
        """Begin a transaction in which the database checks what the batch assumes."""
        # The driver is slow to import, and SQLite does not need it.
        from scorestream_registry.database.inserts import Statement
        from scorestream_registry.database.pipeline import Pipeline

        progress = origin.progress
        arguments = [
            origin.chain.encode(),
            b"%d" % opening.seal_id,
            b"%d" % opening.time,
            b"%d" % (self._catalog.event or 0),
            _encode(application_ids),
            _encode(progress.stream if progress else None),
            *map(_array, _moves(progress)),
        ]
        pipeline = self._pipeline = self._pipeline or Pipeline(self._engine.connect())
        sql = f"SELECT * FROM {pipeline.schema}begin_batch($1, $2, $3, $4, $5, $6, $7, $8, $9)"
        pipeline.begin(Statement(sql.encode(), arguments))
        return pipeline

    def _commit(self, pipeline: "Pipeline", write: BatchWrite) -> None:
        # If the answer is lost, the id may or may not have been used.
        self._next_seal_id = None
        checks = [_require_new_events(pipeline.schema, write)] if write.refused_events else []
        (next_id, began_at, blocker), sent_at = pipeline.commit(write.inserts, checks)
        self.refusals_in_a_row = 0
        self._next_seal_id = int(next_id or 0)
        self._clock.observe(int(began_at or 0), sent_at // 1000)
        if blocker:
            self._on_blocked(blocker.decode())

    def record(self, batch: Batch | UnreadBatch) -> Recorded:
        """Record any batch. Raises AlreadyStored if another writer got to one of its keys first."""
        progress = batch.origin.progress
        with writing(self._engine) as connection:
            opening = self._open(connection, batch.origin)
            history = StoredHistory(connection, self._catalog)
            reached = _check_progress(connection, progress)
            write, recorded = decide_batch(batch, opening, history, reached)
            store_layouts(connection, write.layouts - self._layouts)
            # Positions come before the rows in both kinds of transaction, so they cannot deadlock.
            if progress:
                record_positions(connection, progress.stream, progress.next_offsets)
            insert_rows(connection, *write.inserts)
            next_id = next_seal_id(connection) if opening.on_postgresql else None
        self._next_seal_id = next_id
        self.is_reading_again = bool(progress and reached.keys() & progress.next_offsets.keys())
        self._remember(write)
        return recorded

    def _open(self, connection: Connection, origin: Origin) -> Opening:
        """No deployment or override can commit from here on: the history fits the time."""
        chain = origin.chain
        lock(connection, chain)
        if isinstance(origin, RedecideOrigin) and origin.replaces:
            close_registry_gate(connection)
        elif blocker := pass_registry_gate(connection):
            self._on_blocked(blocker)
        self._secret = self._secret or key_secret(connection)
        moment = now(connection)
        self._clock.restart(to_microseconds(moment))
        return Opening(
            self._secret,
            next_seal_id(connection),
            chain_head(connection, chain),
            to_microseconds(moment),
            live_models(connection, self._catalog, moment),
            is_postgresql(connection),
        )

    def _remember(self, write: BatchWrite) -> None:
        self._heads[write.seal.chain] = write.seal.head
        self._last_time = to_microseconds(write.seal.sealed_at)
        if len(self._layouts) > _MOST_REMEMBERED_LAYOUTS:
            self._layouts.clear()
        self._layouts |= write.layouts


def live_models(connection: Connection, catalog: Catalog, at: datetime) -> LiveModels:
    """With nothing deployed, applications wait rather than become dead letters."""
    lineups = catalog.lineups(connection, at)
    if not lineups:
        raise Outage("no model is deployed: waiting for `scorestream model deploy`")
    return lineups


def _moves(progress: Progress | None) -> tuple[list[int], list[int], list[int]]:
    """The partitions of a batch, the offsets at which it starts, and those after its end."""
    if progress is None:
        return [], [], []
    ends = progress.next_offsets
    return list(ends), [progress.starts[each].offset for each in ends], list(ends.values())


def _require_new_events(schema: str, write: BatchWrite) -> "Statement":
    # The driver is slow to import, and SQLite does not need it.
    from scorestream_registry.database.inserts import Statement

    arguments = [_array(short_keys(write.refused_events)), b"%d" % write.seal.id]
    return Statement(f"SELECT {schema}require_new_events($1, $2)".encode(), arguments)


def _array(numbers: list[int]) -> bytes:
    return b"{%b}" % _encode(numbers)[1:-1]


def _check_progress(connection: Connection, progress: Progress | None) -> Mapping[int, int]:
    """Refuse a gap, and return how far the log reaches where messages are being read again."""
    if progress is None:
        return {}
    positions = Positions(connection, progress.stream)
    positions.check_no_gap(progress.starts)
    return positions.read_before(progress.starts)
