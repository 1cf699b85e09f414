"""The ready-made rows and messages of the floor: like ours in size, and with random ids."""

import pickle
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import workload
from benchmarks.peers_own_table import INPUT_LAYOUT
from scorestream.joining import Column
from scorestream.scoring import Model, Result
from scorestream_registry.database.copy_format import (
    row_format,
    to_microseconds,
)
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema.audit import decisions, event_keys

_IDS = ("event_id", "application_id", "applicant_id")
_ID_BYTES = 36
_RESULTS = ("score", "raw_score", "bad_probability", "grade", "outcome")
_json = msgspec.json.encode


def write_ready_made(folder: Path, model: Model, count: int, batch_size: int) -> None:
    """Write at least `count` keys and decisions in COPY's binary form, each batch in key order.

    A row's first field is its seal, for the floor to fill in.
    """
    applications = list(map(msgspec.json.decode, workload.events(batch_size)))
    results = model.results(model.score_records([each["features"] for each in applications]))
    pairs = list(zip(applications, results, strict=True))
    rows = [_row(model, *pair) for pair in pairs]
    template = {name: [row[name] for row in rows] for name in rows[0]}
    rng = np.random.default_rng(0)
    names = {}
    lengths = {event_keys: [[0]], decisions: [[0]]}
    folder.mkdir()
    for _ in range(0, count, batch_size):
        keys, fresh = _new_columns(batch_size, rng)
        for table, columns in ((event_keys, keys), (decisions, fresh | template)):
            names[table] = tuple(columns)
            encoded = from_columns(row_format(table, names[table]), batch_size, columns).encoded
            lengths[table].append(np.fromiter(map(len, encoded), np.int64))
            with (folder / table.name).open("ab") as file:
                file.writelines(encoded)
    tables = {each.name: (names[each], np.concatenate(lengths[each]).cumsum()) for each in names}
    messages = [(pair[0]["application_id"].encode(), _message(*pair)) for pair in pairs]
    (folder / "index").write_bytes(pickle.dumps((tables, messages)))


def _row(model: Model, application: dict, result: Result) -> dict:
    numbers = list(model.reason_table)
    reasons = [(numbers.index((each.code, each.text)), each.points) for each in result.reasons]
    report = application.get("credit_report")
    return {name: getattr(result, name) for name in _RESULTS} | {
        "reasons": _json(reasons),
        "inputs": _json(list(application["features"].values())),
        "credit_report": report and _json(report),
    }


def _message(application: dict, result: Result) -> bytes:
    head = {name: application[name] for name in ("event_id", "application_id", "model")}
    head |= {"version": 1, "decided_at": datetime.now(UTC), "decided_by": "model"}
    return _json(head | msgspec.to_builtins(result))


def _new_columns(
    count: int, rng: np.random.Generator
) -> tuple[dict[str, Column], dict[str, Column]]:
    """Return a batch's columns of `event_keys`, and those of `decisions` that no template has."""
    now = to_microseconds(datetime.now(UTC))
    halves = np.frombuffer(rng.bytes(16 * count), ">i8").reshape(-1, 2)
    halves = halves[halves[:, 0].argsort()].astype(np.int64)
    keys = {"seal": 0, "short_key": halves[:, 0], "rest": halves[:, 1], "decided_at": now}
    columns = {
        "seal": 0,
        "key": np.frombuffer(halves.astype(">i8"), "V16").tolist(),
        "salt": np.frombuffer(rng.bytes(16 * count), "V16").tolist(),
        "decided_at": now,
        "received_at": now,
        "version": 1,
        "source_partition": 1,
        "source_offset": 0,
        "model": workload.MODEL,
        "input_layout": INPUT_LAYOUT.bytes,
    }
    for name in _IDS:
        digits = rng.bytes(_ID_BYTES // 2 * count).hex().encode()
        columns[name] = np.frombuffer(digits, f"S{_ID_BYTES}").tolist()
    return keys, columns
