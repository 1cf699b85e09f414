"""Scoring recorded inputs again with the recorded versions.

Outcomes, grades, whole scores and reason codes must be the same. Other numbers may differ by one
part in 10^12, as processors do in the last bits of an exponential.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from sqlalchemy import Connection, Engine

from scorestream.errors import Outage, ScorestreamError
from scorestream.scoring import Model
from scorestream_registry.audit.rows import StoredDecision, decisions, stream_decisions
from scorestream_registry.audit.score_columns import to_values
from scorestream_registry.audit.search import Criteria
from scorestream_registry.database.connection import reading
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId
from scorestream_registry.verification.time_slices import TimeSlice, map_in_snapshot, time_slices

MOST_DIFFERENCES = 100

_TOLERANCE = 1e-12
_JSON_FIELDS = ("reasons", "details")

_catalogs: "WeakKeyDictionary[Engine, Catalog]" = WeakKeyDictionary()


class ReplayDifference(msgspec.Struct, frozen=True):
    """A field of a decision that came out otherwise than it is recorded."""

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
    differences: list[ReplayDifference] = field(default_factory=list)
    """The first of them."""

    def add(self, differing: int, differences: Sequence[ReplayDifference]) -> None:
        self.differing += differing
        self.differences += differences[: MOST_DIFFERENCES - len(self.differences)]


class _Change(NamedTuple):
    row: int
    field: str
    recorded: str | float | None
    replayed: str | float | None


def replay(
    engine: Engine, criteria: Criteria, advance: Callable[[int], object] = lambda _: None
) -> Replay:
    """Replay the decisions that meet the criteria. `advance` is told of each number replayed."""
    total = Replay()
    with reading(engine) as connection:
        # Criteria that cannot be met are refused before any work starts.
        criteria.conditions(connection)
        tasks = ((each._replace(seals=[]), criteria) for each in _within(connection, criteria))
        for part in map_in_snapshot(connection, _replay_slice, tasks):
            total.replayed.update(part.replayed)
            total.add(part.differing, part.differences)
            advance(part.replayed.total())
    return total


def _within(connection: Connection, period: Criteria) -> Iterator[TimeSlice]:
    for each in time_slices(connection):
        too_early = each.end and period.start and each.end <= period.start
        too_late = each.start and period.end and each.start >= period.end
        if not (too_early or too_late):
            yield each


def _replay_slice(connection: Connection, task: tuple[TimeSlice, Criteria]) -> Replay:
    time_slice, criteria = task
    conditions = time_slice.holds(decisions.c.decided_at), *criteria.conditions(connection)
    found = Replay()
    for stored in stream_decisions(connection, *conditions):
        by_version = defaultdict(list)
        for decision in stored:
            by_version[decision.model, decision.version].append(decision)
        for id, rows in by_version.items():
            _replay_rows(connection, VersionId(*id), rows, found)
    return found


def _replay_rows(
    connection: Connection, version: VersionId, rows: list[StoredDecision], found: Replay
) -> None:
    catalog = _catalogs.get(connection.engine) or _catalogs.setdefault(connection.engine, Catalog())
    try:
        changes = _changes(catalog.version(connection, version).model, rows)
    except Outage:
        raise
    except ScorestreamError:
        changes = [_Change(row, "version", None, "missing or altered") for row in range(len(rows))]
    found.replayed[str(version)] += len(rows)
    differences = [
        ReplayDifference(rows[row].application_id, rows[row].event_id, str(version), *what)  # type: ignore[arg-type]
        for row, *what in changes[:MOST_DIFFERENCES]
    ]
    found.add(len({change.row for change in changes}), differences)


def _changes(model: Model, rows: list[StoredDecision]) -> list[_Change]:
    scores = model.score_records([row.inputs for row in rows])
    changes = [_Change(row, "error", None, str(error)) for row, error in scores.errors.items()]
    recorded = dict(zip(StoredDecision._fields, zip(*rows, strict=True), strict=True))
    for name, replayed in to_values(model, scores).items():
        if list(recorded[name]) == replayed:
            continue
        for row, (before, after) in enumerate(zip(recorded[name], replayed, strict=True)):
            if before == after or row in scores.errors:
                continue
            if name not in _JSON_FIELDS:
                if not _is_same(before, after):
                    changes.append(_Change(row, name, before, after))
            elif not _is_same(_parsed(before), _parsed(after)):
                if name == "reasons":
                    before = _spelt(model, before)
                    after = _spelt(model, after)
                changes.append(_Change(row, name, before, after))
    return sorted(changes, key=lambda change: change.row)


def _parsed(text: object) -> object:
    try:
        return msgspec.json.decode(text) if isinstance(text, str) else text
    except (msgspec.DecodeError, RecursionError):
        return text


def _is_same(recorded: object, replayed: object) -> bool:
    if isinstance(recorded, list) and isinstance(replayed, list):
        return len(recorded) == len(replayed) and all(map(_is_same, recorded, replayed))
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        same_names = recorded.keys() == replayed.keys()
        return same_names and all(_is_same(recorded[name], replayed[name]) for name in recorded)
    if isinstance(recorded, int | float) and isinstance(replayed, int | float):
        return math.isclose(recorded, replayed, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return recorded == replayed


def _spelt(model: Model, stored: str | float | None) -> str:
    """Stored reasons with their codes and wording."""
    try:
        return "; ".join(
            "{} ({})".format(*model.reason_table[number]) + (f" {points:.10g}" if points else "")
            for number, points in msgspec.json.decode(str(stored or "[]"))
        )
    except (msgspec.DecodeError, LookupError, TypeError, ValueError):
        return str(stored)
