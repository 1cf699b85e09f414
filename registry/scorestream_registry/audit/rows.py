"""Writing decisions, and finding the ones that were made before."""

import os
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, select

from scorestream.scoring import Model
from scorestream_registry.audit.batch import Application, Batch, pick
from scorestream_registry.audit.routing import Scored
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.database.bulk import KEY, fetch_by_key
from scorestream_registry.database.schema.audit import decisions, installation
from scorestream_registry.seals.sealing import OpenSeal

__all__ = ["decisions"]

_ANSWER = """
    model version decided_at score raw_score bad_probability grade outcome reasons
    application_id inputs erased_by
""".split()  # noqa: SIM905

_encoder = msgspec.json.Encoder()
_encode = _encoder.encode


def key_secret(connection: Connection) -> bytes:
    secret: bytes = connection.execute(select(installation.c.secret)).scalar_one()
    return secret


def event_keys(secret: bytes, applications: Sequence[Application]) -> list[bytes]:
    """What says "seen before". It names nobody, so it can outlive erasure."""
    prefixes = {model: secret + model.encode() + b"\0" for model in {a.model for a in applications}}
    return [sha256(prefixes[a.model] + a.event_id.encode()).digest()[:16] for a in applications]


def salts(count: int) -> Any:
    return pa.Array.from_buffers(KEY, count, [None, pa.py_buffer(os.urandom(16 * count))])


def add_decisions(seal: OpenSeal, batch: Batch, keys: list[bytes], groups: list[Scored]) -> None:
    """Insert in key order: two workers that share keys then wait in turn, and cannot deadlock."""
    if groups:
        rows = pa.Table.from_batches([_rows(seal, batch, keys, scored) for scored in groups])
        seal.add_many(decisions, rows.sort_by("key").combine_chunks().to_batches()[0])


def find_decisions(connection: Connection, keys: Collection[bytes]) -> dict[bytes, Any]:
    """The stored decisions that have these keys, erased ones included."""
    return fetch_by_key(connection, decisions, _ANSWER, keys)


def is_repeat(model: Model, stored: Any, application: Application) -> bool:
    """Whether the application is the one that a stored decision of this version was made on."""
    if stored.application_id != application.application_id:
        return False
    if stored.inputs.encode() == _encode(application.features):
        return True
    return model.same_inputs(msgspec.json.decode(stored.inputs), application.features)


def _rows(seal: OpenSeal, batch: Batch, keys: list[bytes], scored: Scored) -> pa.RecordBatch:
    count = len(scored.places)
    return pa.record_batch(
        {
            "key": pa.array(pick(keys, scored.places), KEY),
            "decided_at": seal.times(count),
            "salt": salts(count),
            "model": pa.repeat(scored.version.id.model, count),
            "version": pa.repeat(pa.scalar(scored.version.id.version, pa.int32()), count),
            "inputs": _json_objects(_stored_features(scored)),
            **batch.columns(scored.places, seal.time),
            **to_columns(scored.version.model, scored.scores),
        }
    )


def _json_objects(objects: list[dict[str, Any]]) -> Any:
    """Encoded in one call and cut at the line ends, which JSON has nowhere else."""
    lines = pa.array([_encoder.encode_lines(objects)], pa.binary())
    return pc.split_pattern(lines, "\n").flatten()[:-1].view(pa.string())


def _stored_features(scored: Scored) -> list[dict[str, Any]]:
    kept = set(filter(scored.lineup.stores, scored.names))
    if kept == scored.names:
        return scored.features
    return [{name: each[name] for name in each if name in kept} for each in scored.features]
