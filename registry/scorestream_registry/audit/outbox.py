"""Decisions that were made outside the stream, on their way to Kafka.

An entry is added in the transaction that records its decisions, and cleared only after a worker has
published them. So after a crash a decision may be published twice, but never not at all. It holds
only their keys: each message is made from its record, and what has been erased has none.
"""

import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Connection, Engine, delete, func, select, union_all

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit.history import StoredHistory
from scorestream_registry.audit.rows import decisions, load_decisions, with_keys
from scorestream_registry.audit.underwriting import overrides_by_key
from scorestream_registry.database.bulk import EncodedRows, has_key
from scorestream_registry.database.connection import is_postgresql, reading, writing
from scorestream_registry.database.copy_format import row_format
from scorestream_registry.database.schema.audit import outbox
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.models.catalog import Catalog

_KEY_BYTES = 16
_ADDED = row_format(outbox, ("added_at", "records", "record_keys"))
_ANY = select(outbox.c.id).limit(1)
_CLAIM = select(func.claim_outbox())

_MOST_CLAIMED = 1_000
_MOST_COUNTED = 50_000
_OLDEST = select(*outbox.c["id", "added_at", "records"]).order_by(outbox.c.id)
_HEAD = _OLDEST.limit(_MOST_COUNTED).cte().c
_COUNTS = select(
    func.count(), func.sum(_HEAD.records), func.min(_HEAD.added_at), func.max(_HEAD.id)
)
_LAST_ID = select(func.max(outbox.c.id))


class OutboxHeldUp(ScorestreamError):
    """The oldest entry's messages cannot be made. No other may overtake them."""


class OutboxMessage(NamedTuple):
    application_id: str
    """The message's key."""
    message: bytes


class Claim(NamedTuple):
    messages: list[OutboxMessage]
    entry_ids: list[int]
    has_more: bool
    """Whether other entries were waiting behind these."""


class Backlog(NamedTuple):
    count: int  # type: ignore[assignment]
    oldest: datetime | None


_NOTHING = Claim([], [], has_more=False)


def outbox_entry(keys: Sequence[bytes], time: int) -> EncodedRows:
    """The row to insert with the decisions or the override that have these keys, in order."""
    return EncodedRows(_ADDED, [_ADDED.encode_one((time, len(keys), b"".join(keys)))])


@contextmanager
def claimed(engine: Engine, catalog: Catalog, limit: int) -> Iterator[Claim]:
    """The oldest messages, whose entries are cleared if the block ends without an error.

    Publish them, and wait until they are delivered, inside the block. One worker at a time has
    the claim, which keeps them in order. The others get nothing. Raises OutboxHeldUp.
    """
    with engine.connect() as connection:
        # On SQLite a transaction that stayed open would keep every other writer waiting.
        if is_postgresql(connection):
            with connection.begin():
                is_ours = connection.scalar(_ANY) and connection.scalar(_CLAIM)
                claim = oldest_messages(connection, catalog, limit) if is_ours else _NOTHING
                yield claim
                _clear(connection, claim.entry_ids)
            return
    with reading(engine) as connection:
        claim = oldest_messages(connection, catalog, limit)
    yield claim
    if claim.entry_ids:
        with writing(engine) as connection:
            _clear(connection, claim.entry_ids)


def oldest_messages(connection: Connection, catalog: Catalog, limit: int) -> Claim:
    """Whole entries, until they have `limit` decisions or the next one cannot be read."""
    waiting = connection.execute(_OLDEST.limit(_MOST_CLAIMED)).all()
    ids = _ids_up_to(limit, waiting)
    while ids:
        try:
            # After an error PostgreSQL refuses all else in the transaction, back to a savepoint.
            with connection.begin_nested() if is_postgresql(connection) else nullcontext():
                messages = _messages(connection, catalog, ids)
        except Outage:
            raise
        except Exception as error:
            if len(ids) == 1:
                message = f"outbox entry {ids[0]} cannot be published: {_cause(error)}"
                raise OutboxHeldUp(message) from None
            ids = ids[: len(ids) // 2]
        else:
            return Claim(messages, ids, len(ids) < len(waiting) or len(ids) == _MOST_CLAIMED)
    return _NOTHING


def backlog(connection: Connection) -> Backlog:
    """How many decisions wait to be published, and since when. Any role may ask.

    So that the cost is bounded, the entries past the first 50,000 count as one decision each.
    """
    entries, records, oldest, last_counted = connection.execute(_COUNTS).one()
    if entries == _MOST_COUNTED:
        records += (connection.scalar(_LAST_ID) or last_counted) - last_counted
    return Backlog(records or 0, oldest)


def _cause(error: Exception) -> str:
    """Only our own errors' text is free of an applicant's values."""
    if isinstance(error, ScorestreamError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"reading it raised {type(error).__name__} at {place.filename}:{place.lineno}"


def _ids_up_to(limit: int, entries: Iterable[Sequence[Any]]) -> list[int]:
    ids = []
    for id, _, records in entries:
        ids.append(id)
        limit -= records
        if limit <= 0:
            break
    return ids


def _messages(connection: Connection, catalog: Catalog, ids: list[int]) -> list[OutboxMessage]:
    query = select(outbox.c.record_keys).where(outbox.c.id.in_(ids)).order_by(outbox.c.id)
    joined = b"".join(connection.scalars(query))
    keys = [joined[start : start + _KEY_BYTES] for start in range(0, len(joined), _KEY_BYTES)]
    stored = load_decisions(connection, with_keys(connection, keys), inputs=False)
    history = StoredHistory(connection, catalog)
    texts = history.messages(stored)
    found = {each.key.bytes: OutboxMessage(each.application_id, texts[each.key]) for each in stored}
    others = [UUID(bytes=key) for key in keys if key not in found]
    overrides = overrides_by_key(connection, others)
    for key, message in history.override_messages(overrides.values()).items():
        found[key.bytes] = OutboxMessage(overrides[key].application_id, message)
    _require_erased(connection, [key for key in keys if key not in found])
    return [found[key] for key in keys if key in found]


def _require_erased(connection: Connection, keys: list[bytes]) -> None:
    """An erasure leaves a record's key behind."""
    if not keys:
        return
    emptied = union_all(
        select(decisions.c.key).where(with_keys(connection, keys)),
        select(override_records.c.key).where(has_key(connection, override_records.c.key, keys)),
    )
    if len(connection.execute(emptied).all()) < len(keys):
        raise ScorestreamError("a record is missing")


def _clear(connection: Connection, ids: list[int]) -> None:
    """By id and not by range: a lower id may have been committed since."""
    if ids:
        connection.execute(delete(outbox).where(outbox.c.id.in_(ids)))
