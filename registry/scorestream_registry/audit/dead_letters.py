"""Recording the messages that can never be scored."""

import struct
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import Connection

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.batch import Batch, Source, pick
from scorestream_registry.audit.rows import salts
from scorestream_registry.database.bulk import KEY, fetch_by_key
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.seals.sealing import OpenSeal


class DeadLetterCause(NamedTuple):
    error: InvalidApplication
    version: int | None = None


class DeadLetter(NamedTuple):
    index: int  # type: ignore[assignment]
    error: InvalidApplication
    is_new: bool

    @property
    def place(self) -> int:
        return self.index


def record_dead_letters(
    connection: Connection,
    seal: OpenSeal,
    secret: bytes,
    batch: Batch,
    refusals: Mapping[int, DeadLetterCause],
) -> list[DeadLetter]:
    """Store each once, and return what is stored. One that was erased is not brought back."""
    keys = {place: _key(secret, batch.source, place) for place in sorted(refusals)}
    names = ["code", "field", "message", "erased_by"]
    stored = fetch_by_key(connection, dead_letter_records, names, keys.values())
    letters, new = [], {}
    for place, key in keys.items():
        if (row := stored.get(key)) is None:
            letters.append(DeadLetter(place, refusals[place].error, key not in new))
            new[key] = place
        elif row.erased_by is None:
            letters.append(DeadLetter(place, InvalidApplication(*row[:3]), False))
    if new:
        seal.add_many(dead_letter_records, _rows(seal, batch, refusals, dict(sorted(new.items()))))
    return letters


def refused_before(
    connection: Connection, secret: bytes, source: Source, places: Iterable[int]
) -> dict[int, DeadLetterCause]:
    """Those of these messages that are on record as dead letters, erased or not."""
    keys = {_key(secret, source, place): place for place in places}
    stored = fetch_by_key(connection, dead_letter_records, ["code", "field", "message"], keys)
    return {keys[key]: DeadLetterCause(InvalidApplication(*row[:3])) for key, row in stored.items()}


def _key(secret: bytes, source: Source, place: int) -> bytes:
    """A position alone would not do: offsets start again when a topic is recreated."""
    position = struct.pack("!iq", source.partitions[place], source.offsets[place])
    prefix = secret + source.topic.encode() + b"\0" + position
    return sha256(prefix + (source.payloads[place] or b"")).digest()[:16]


def _rows(
    seal: OpenSeal, batch: Batch, refusals: Mapping[int, DeadLetterCause], new: Mapping[bytes, int]
) -> pa.RecordBatch:
    places = list(new.values())
    errors = [refusals[place].error for place in places]
    return pa.record_batch(
        {
            "key": pa.array(list(new), KEY),
            "recorded_at": seal.times(len(places)),
            "salt": salts(len(places)),
            "version": pa.array([refusals[place].version for place in places], pa.int32()),
            "source_topic": pa.repeat(batch.source.topic, len(places)),
            "payload": pa.array(pick(batch.source.payloads, places), pa.binary()),
            "model": pa.array([batch.applications[p].model or None for p in places], pa.string()),
            **{
                name: pa.array([getattr(error, name) or None for error in errors], pa.string())
                for name in ("code", "field", "message")
            },
            **batch.columns(places, seal.time),
        }
    )
