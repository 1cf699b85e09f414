"""Scoring recorded inputs again with the recorded versions."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, Engine, select

from scorestream.errors import Outage, ScorestreamError
from scorestream.scoring import Model
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.audit.search import Criteria
from scorestream_registry.database.connection import reading
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId
from scorestream_registry.verification.time_slices import TimeSlice, map_in_snapshot, stretches

MOST_DIFFERENCES = 100

_ROWS_AT_A_TIME = 5_000
_RESULTS = ("score", "raw_score", "bad_probability", "grade", "outcome", "reasons")
_READ = ("model", "version", "application_id", "event_id", "inputs", *_RESULTS)
# Processors differ in the last bits of an exponential.
_TOLERANCE = 1e-12

_decode_inputs = msgspec.json.Decoder(dict[str, Any]).decode
_catalogs: "WeakKeyDictionary[Engine, Catalog]" = WeakKeyDictionary()


class Difference(msgspec.Struct, frozen=True):
    application_id: str
    event_id: str
    version: str
    field: str
    recorded: str | float | None
    replayed: str | float | None


@dataclass
class Replay:
    replayed: Counter[str] = field(default_factory=Counter)
    """Decisions, by version."""
    differing: int = 0
    differences: list[Difference] = field(default_factory=list)
    """The first of them."""

    def add(self, differing: int, differences: Sequence[Difference]) -> None:
        self.differing += differing
        self.differences += differences[: MOST_DIFFERENCES - len(self.differences)]


def replay(
    engine: Engine, criteria: Criteria, advance: Callable[[int], object] = lambda _: None
) -> Replay:
    total = Replay()
    with reading(engine) as connection:
        criteria.conditions(connection)
        tasks = ((each._replace(seals=[]), criteria) for each in _within(connection, criteria))
        for part in map_in_snapshot(connection, _replay_stretch, tasks):
            total.replayed.update(part.replayed)
            total.add(part.differing, part.differences)
            advance(part.replayed.total())
    return total


def _within(connection: Connection, period: Criteria) -> Iterator[TimeSlice]:
    for stretch in stretches(connection):
        too_early = stretch.end and period.start and stretch.end <= period.start
        too_late = stretch.start and period.end and stretch.start >= period.end
        if not (too_early or too_late):
            yield stretch


def _replay_stretch(connection: Connection, task: tuple[TimeSlice, Criteria]) -> Replay:
    stretch, criteria = task
    query = select(*decisions.c[_READ]).where(stretch.holds(decisions.c.decided_at))
    found = Replay()
    with connection.execute(query.where(*criteria.conditions(connection))) as result:
        # These columns need no conversion, so the driver's own tuples will do.
        cursor: Any = result.cursor
        while rows := cursor.fetchmany(_ROWS_AT_A_TIME):
            for id, own in _by_version(rows).items():
                _replay_rows(connection, VersionId(*id), own, found)
    return found


def _by_version(rows: list[Any]) -> dict[tuple[Any, ...], list[Any]]:
    groups: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for id, run in groupby(rows, itemgetter(0, 1)):
        groups[id] += run
    return groups


def _replay_rows(
    connection: Connection, version: VersionId, rows: list[Any], found: Replay
) -> None:
    changed = _changes(connection, version, rows)
    found.replayed[str(version)] += len(rows)
    found.add(
        len({row for row, *_ in changed}),
        [Difference(rows[r][2], rows[r][3], str(version), *what) for r, *what in changed],
    )


def _changes(connection: Connection, version: VersionId, rows: list[Any]) -> list[tuple[Any, ...]]:
    """Each difference: its row's position, its field, what is recorded and what is replayed."""
    try:
        model = (
            _catalogs.setdefault(connection.engine, Catalog()).version(connection, version).model
        )
    except Outage:
        raise
    except ScorestreamError:
        return [(row, "version", None, "missing or altered") for row in range(len(rows))]
    recorded = dict(zip(_READ, zip(*rows, strict=True), strict=True))
    scores = model.score_records(_inputs(recorded["inputs"]))
    changes: list[Any] = [(row, "error", None, str(error)) for row, error in scores.errors.items()]
    for name, replayed in to_columns(model, scores).items():
        for row in _unequal(recorded[name], replayed):
            before, after = recorded[name][row], replayed[row].as_py()
            if name == "reasons":
                before, after = _spelt(model, before), _spelt(model, after)
            if row not in scores.errors and not _is_same(before, after):
                changes.append((row, name, before, after))
    return sorted(changes, key=lambda change: change[0])


def _inputs(stored: Sequence[str]) -> list[dict[str, Any]]:
    try:
        return list(map(_decode_inputs, stored))
    except (msgspec.DecodeError, TypeError):
        # What cannot be read is scored as no features at all, which is an error.
        return [{}] if len(stored) == 1 else [_inputs([each])[0] for each in stored]


def _unequal(recorded: Sequence[Any], replayed: Any) -> list[int]:
    try:
        stored = pa.array(recorded, replayed.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return list(range(len(recorded)))
    equal = pc.coalesce(pc.equal(stored, replayed), pc.and_(stored.is_null(), replayed.is_null()))
    rows: list[int] = np.flatnonzero(~equal.to_numpy(zero_copy_only=False)).tolist()
    return rows


def _is_same(recorded: object, replayed: object) -> bool:
    if isinstance(recorded, float) and isinstance(replayed, float):
        return math.isclose(recorded, replayed, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return recorded == replayed


def _spelt(model: Model, stored: str | None) -> str | None:
    try:
        return "; ".join(
            "{} ({})".format(*model.reason_table[number]) + (f" {points:.10g}" if points else "")
            for number, points in msgspec.json.decode(stored or "[]")
        )
    except (msgspec.DecodeError, LookupError, TypeError, ValueError):
        return str(stored)
