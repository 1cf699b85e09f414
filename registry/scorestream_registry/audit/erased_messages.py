"""Knowing an erased dead letter when its producer sends it again.

Two keyed hashes outlive it. That of its event keeps it from being decided, and that of its bytes
from being stored as a dead letter again. One that named nobody leaves neither.
"""

from collections.abc import Collection
from hashlib import sha256
from uuid import UUID

from sqlalchemy import Connection, select

from scorestream_registry.audit.origins import Origin
from scorestream_registry.audit.rows import event_key, key_secret
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.schema.audit import dead_letter_records, erased_messages


def erased_keys(connection: Connection, keys: Collection[bytes]) -> set[bytes]:
    """Return those of these keys, of events or of bytes, that an erased dead letter has left."""
    if not keys:
        return set()
    query = select(erased_messages.c.key).where(has_key(connection, erased_messages.c.key, keys))
    return {key.bytes for key in connection.scalars(query)}


def erased_copies(
    connection: Connection, secret: bytes, origin: Origin, indexes: Collection[int]
) -> list[int]:
    """Return those of these messages that have the bytes of an erased dead letter."""
    keys = {}
    for index in indexes:
        whole = origin.oversized.get(index)
        if (payload := origin.payload(index)) is not None:
            keys[index] = _content_key(secret, payload, whole.digest if whole else None)
    erased = erased_keys(connection, keys.values())
    return [index for index, key in keys.items() if key in erased]


def remember_on_sqlite(connection: Connection, letter_keys: Collection[bytes]) -> None:
    """Keep the hashes of dead letters that are about to be erased. PostgreSQL does so by itself."""
    secret = key_secret(connection)
    query = select(dead_letter_records).where(
        has_key(connection, dead_letter_records.c.key, letter_keys)
    )
    keys = set()
    for letter in connection.execute(query):
        if letter.model and letter.event_id:
            keys.add(event_key(secret, letter.model, letter.event_id))
        names = letter.event_id, letter.application_id, letter.applicant_id, letter.applicants
        if letter.payload is not None and any(names):
            keys.add(_content_key(secret, letter.payload, letter.payload_digest))
    if new_keys := keys - erased_keys(connection, keys):
        connection.execute(erased_messages.insert(), [{"key": UUID(bytes=key)} for key in new_keys])


def _content_key(secret: bytes, payload: bytes, digest_of_whole: bytes | None) -> bytes:
    return sha256(secret + (digest_of_whole or sha256(payload).digest())).digest()[:16]
