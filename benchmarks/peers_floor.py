"""The ready-made rows and messages of the floor: like ours in size, and with random ids."""

import pickle
from array import array
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import workload
from scorestream.scoring import Model
from scorestream_registry.database.bulk import TIME
from scorestream_registry.database.copy_format import contents, encode_rows

_IDS = ("event_id", "application_id", "applicant_id")


def write_ready_made(folder: Path, model: Model, count: int, batch_size: int) -> None:
    """Write at least `count` rows in COPY's binary form, each batch in key order as ours is."""
    applications = list(workload.applications(batch_size))
    results = model.results(model.score_records([each["features"] for each in applications]))
    pairs = list(zip(applications, results, strict=True))
    template = pa.RecordBatch.from_pylist([_row(model, *pair) for pair in pairs])
    rng, ends = np.random.default_rng(0), array("q", [0])
    folder.mkdir()
    with (folder / "rows").open("wb") as file:
        while len(ends) <= count:
            rows = _with_new_ids(template, rng)
            encoded = encode_rows(rows)
            ends.extend((ends[-1] + np.cumsum(pc.binary_length(encoded))).tolist())
            file.write(contents(encoded))
    messages = [(pair[0]["application_id"].encode(), _message(*pair)) for pair in pairs]
    (folder / "index").write_bytes(pickle.dumps((rows.schema.names, ends, messages)))


def _row(model: Model, application: dict, result) -> dict:
    numbers = [code for code, _ in model.reason_table]
    reasons = [(numbers.index(reason.code), reason.points) for reason in result.reasons]
    return msgspec.structs.asdict(result) | {
        "score": float(result.score),
        "seal": 0,
        "source_offset": 0,
        "model": application["model"],
        "reasons": msgspec.json.encode(reasons),
        "inputs": msgspec.json.encode(application["features"]),
    }


def _message(application: dict, result) -> bytes:
    head = {name: application[name] for name in ("event_id", "application_id", "model")}
    head |= {"version": 1, "decided_at": datetime.now(UTC)}
    return msgspec.json.encode(head | msgspec.structs.asdict(result))


def _with_new_ids(template: pa.RecordBatch, rng: np.random.Generator) -> pa.RecordBatch:
    count = template.num_rows

    def fixed(data: bytes) -> pa.Array:
        kind = pa.binary(len(data) // count)
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(data)])

    now = pa.repeat(pa.scalar(datetime.now(UTC), TIME), count)
    one = pa.repeat(pa.scalar(1, pa.int32()), count)
    columns = {
        "key": fixed(rng.bytes(16 * count)).sort(),
        "salt": fixed(rng.bytes(16 * count)),
        "decided_at": now,
        "received_at": now,
        "version": one,
        "source_partition": one,
        **{name: fixed(rng.bytes(18 * count).hex().encode()) for name in _IDS},
    }
    return pa.record_batch(
        columns | dict(zip(template.schema.names, template.columns, strict=True))
    )
