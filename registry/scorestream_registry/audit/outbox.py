"""Decisions that were made outside the stream, on their way to Kafka.

A row is added in the transaction that records its decision, and cleared only after a worker has
published it. So after a crash a decision may be published twice, but never not at all. Erasing a
decision removes its row.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Connection, Engine, delete, func, select

from scorestream.joining import Column
from scorestream_registry.audit.messages import override_message, stored_messages
from scorestream_registry.audit.rows import load_decisions, with_keys
from scorestream_registry.audit.underwriting import StoredOverride, overrides_by_key
from scorestream_registry.database.bulk import EncodedRows, insert_rows
from scorestream_registry.database.connection import is_postgresql, reading, writing
from scorestream_registry.database.copy_format import row_format, to_microseconds
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema.audit import outbox
from scorestream_registry.models.catalog import Catalog

_ADDED = ("added_at", "record", "application_id", "message")
_OLDEST = select(outbox.c.id, outbox.c.application_id, outbox.c.message).order_by(outbox.c.id)
_CLAIM = select(func.claim_outbox())

_MOST_COUNTED = 1_000
_FIRST = select(outbox.c.id, outbox.c.added_at).order_by(outbox.c.id).limit(_MOST_COUNTED).cte()
_HEAD = select(func.count(), func.min(_FIRST.c.added_at), func.max(_FIRST.c.id))
_LAST_ID = select(func.max(outbox.c.id))


class OutboxEntry(NamedTuple):
    application_id: str
    """The message's key."""
    message: bytes


class Backlog(NamedTuple):
    count: int  # type: ignore[assignment]
    oldest: datetime | None


def outbox_rows(
    keys: list[bytes], application_ids: Column, messages: Column, time: int
) -> EncodedRows:
    """Rows to insert with the records that have these keys. `time` is in microseconds."""
    columns = dict(zip(_ADDED, (time, keys, application_ids, messages), strict=True))
    return from_columns(row_format(outbox, _ADDED), len(keys), columns)


def add_override(connection: Connection, key: UUID, catalog: Catalog | None = None) -> None:
    """Have an underwriter's decision published. Call it in the transaction that stores that.

    It needs the version that the underwriter looked at, which `catalog` may already hold.
    """
    override = overrides_by_key(connection, [key])[key]
    message = published_override(connection, override, catalog)
    time = to_microseconds(override.recorded_at)
    insert_rows(connection, outbox_rows([key.bytes], override.application_id, message, time))


def published_override(
    connection: Connection, override: StoredOverride, catalog: Catalog | None = None
) -> bytes:
    """The message of an underwriter's decision."""
    version_of = partial((catalog or Catalog()).version, connection)
    found = load_decisions(connection, with_keys(connection, [override.decision.bytes]))
    basis = stored_messages(found, version_of, {}).get(override.decision)
    return override_message(override, basis)


@contextmanager
def claimed(engine: Engine, limit: int) -> Iterator[list[OutboxEntry]]:
    """The oldest entries, which are cleared if the block ends without an error.

    Publish them, and wait until they are delivered, inside the block. One worker at a time has
    the claim, which keeps them in order. For the others the list is empty.
    """
    with engine.connect() as connection:
        # On SQLite a transaction that stayed open would keep every other writer waiting.
        if is_postgresql(connection):
            with connection.begin():
                rows = connection.execute(_OLDEST.limit(1)).all()
                if rows:
                    has_claim = connection.scalar(_CLAIM)
                    rows = connection.execute(_OLDEST.limit(limit)).all() if has_claim else []
                yield [OutboxEntry(key, message.encode()) for _, key, message in rows]
                _clear(connection, [row.id for row in rows])
            return
    with reading(engine) as connection:
        rows = connection.execute(_OLDEST.limit(limit)).all()
    yield [OutboxEntry(key, message.encode()) for _, key, message in rows]
    if rows:
        with writing(engine) as connection:
            _clear(connection, [row.id for row in rows])


def backlog(connection: Connection) -> Backlog:
    """How many decisions wait to be published, and since when. Any role may ask.

    It costs the same however many wait: beyond a thousand, the count is that of the ids in between.
    """
    count, oldest, last_counted = connection.execute(_HEAD).one()
    if count == _MOST_COUNTED:
        count += (connection.scalar(_LAST_ID) or last_counted) - last_counted
    return Backlog(count, oldest)


def _clear(connection: Connection, ids: list[int]) -> None:
    """By id and not by range: a lower id may have been committed since."""
    if ids:
        connection.execute(delete(outbox).where(outbox.c.id.in_(ids)))
