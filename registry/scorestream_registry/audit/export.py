"""Writing decisions to a file: all that a search finds, or what is new since a cursor."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
from sqlalchemy import Connection, exists, select

from scorestream.errors import ScorestreamError
from scorestream.tables import output_format, private_output, write_table
from scorestream_registry.audit.feed import read_feed
from scorestream_registry.audit.rows import decisions
from scorestream_registry.audit.search import FIELDS, DecisionReader, FoundDecision, Selection
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId, version_states

Destination = str | os.PathLike[str] | None
"""A file, or None for standard output."""
Progress = Callable[[int], object]
"""Called with the number of items done since the last call."""

# A feed's rows begin with these. A tombstone has them and nothing else.
FEED_FIELDS = ("record", "erased_at")

_TIME = pa.timestamp("us", "UTC")
_TYPES: dict[str, pa.DataType] = {
    "version": pa.int32(),
    **dict.fromkeys(("score", "raw_score", "bad_probability"), pa.float64()),
    **dict.fromkeys(("decided_at", "submitted_at", "received_at", "erased_at"), _TIME),
}
_NO_REASON = {"code": None, "text": None, "points": None}


class FeedCounts(NamedTuple):
    decisions: int
    tombstones: int


class _Cursor(msgspec.Struct, forbid_unknown_fields=True):
    """A cursor file: the last seal of each chain that has been exported."""

    chains: dict[str, int]


def export_selection(
    connection: Connection,
    selection: Selection,
    path: Destination,
    format: str | None,
    progress: Progress,
    spare_reasons: int = 0,
) -> int:
    """Write the decisions, and return their number. Underwriters' reasons need `spare_reasons`."""
    count = 0
    layout = _FlatLayout(connection, FIELDS, selection.models, spare_reasons)
    with _writing(path, format, FIELDS, layout) as write:
        for batch in selection.batches():
            write(batch)
            count += len(batch)
            progress(len(batch))
    return count


def export_feed(
    connection: Connection, cursor: Path, path: Destination, format: str | None, progress: Progress
) -> FeedCounts:
    """Write what was decided and erased since the cursor, and only then move the cursor on."""
    if path is not None and Path(path).resolve() == cursor.resolve():
        raise ScorestreamError("the cursor and the output must be different files")
    if path is not None and Path(path).is_file():
        raise ScorestreamError(
            f"{path} may hold an earlier run, whose rows would not come again: load and remove "
            "it, or choose another name"
        )
    feed = read_feed(connection, _read_cursor(cursor))
    reader = DecisionReader(connection)
    fields = (*FEED_FIELDS, *FIELDS)
    layout = _FlatLayout(connection, fields, lambda: {s.model for s in version_states(connection)})
    decided = erased = 0
    with private_output(cursor) as new_cursor:
        with _writing(path, format, fields, layout) as write:
            for rows in feed.decisions():
                found = zip(rows, reader.read(rows), strict=True)
                write([{"record": row.key.hex, "erased_at": None, **each} for row, each in found])
                decided += len(rows)
                progress(len(rows))
            for key, erased_at in feed.erased():
                write([dict.fromkeys(fields) | {"record": key.hex, "erased_at": erased_at}])
                erased += 1
        new_cursor.write(msgspec.json.encode(_Cursor(feed.cursor)) + b"\n")
    return FeedCounts(decided, erased)


def _read_cursor(path: Path) -> dict[str, int]:
    if not path.exists():
        return {}
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Cursor).chains
    except msgspec.DecodeError:
        raise ScorestreamError(
            f"{path} is not a cursor that `audit export` wrote: restore it, or remove it to export "
            "everything again"
        ) from None


@contextmanager
def _writing(
    path: Destination, format: str | None, fields: Sequence[str], layout: "_FlatLayout"
) -> Iterator[Callable[[Sequence[FoundDecision]], None]]:
    """Yields a function that writes decisions: nested in JSON Lines, and otherwise flat."""
    format = format or output_format(path)
    if format in ("xlsx", "parquet") and path is None:
        raise ScorestreamError(f"{format} needs a file: give --output")
    if format == "jsonl":
        with write_table(path, fields, format) as writer:
            yield lambda batch: writer.write_rows([*each.values()] for each in batch)
        return
    columns = layout.columns()
    types = {name: _TYPES[name] for name in fields if name in _TYPES}
    types |= {name: pa.float64() for name in layout.points_columns()}
    with write_table(path, columns, format, types=types) as writer:
        yield lambda batch: writer.write_rows(layout.rows(batch))


class _FlatLayout:
    """A column for each reason and each input.

    A decision holds the inputs of all its model's live versions, so every version counts.
    """

    def __init__(
        self,
        connection: Connection,
        fields: Sequence[str],
        models: Callable[[], Collection[str]],
        spare_reasons: int = 0,
    ) -> None:
        self._connection = connection
        self._plain = [name for name in fields if name not in ("reasons", "inputs")]
        self._models = models
        self._spare_reasons = spare_reasons
        self._width = 0
        self._inputs: dict[str, str] = {}

    def columns(self) -> list[str]:
        """Call this before `rows`."""
        self._read_versions()
        ranks = range(1, self._width + 1)
        own = self._plain + [
            f"reason_{n}{part}" for n in ranks for part in ("", "_text", "_points")
        ]
        inputs = self._inputs.items()
        return own + [f"inputs.{name}" if folded in own else name for folded, name in inputs]

    def points_columns(self) -> list[str]:
        return [f"reason_{rank}_points" for rank in range(1, self._width + 1)]

    def rows(self, found: Iterable[FoundDecision]) -> Iterator[list[object]]:
        for decision in found:
            row = [decision[name] for name in self._plain]
            reasons = decision["reasons"] or []
            for reason in reasons + [_NO_REASON] * (self._width - len(reasons)):
                row += reason.values()
            inputs = (decision["inputs"] or {}).items()
            given = {_folded(name): value for name, value in inputs if value is not None}
            yield [*row, *map(given.get, self._inputs)]

    def _read_versions(self) -> None:
        names = self._models()
        catalog = Catalog()
        for state in version_states(self._connection):
            if state.model not in names or not state.approved_at:
                continue
            id = VersionId(state.model, state.version)
            try:
                model = catalog.version(self._connection, id).model
            except DatabaseUnavailable:
                raise
            except ScorestreamError:
                # One that never decided is no loss. Otherwise columns would silently be missing.
                if self._connection.scalar(select(exists().where(id.matches(decisions)))):
                    raise
                continue
            self._width = max(self._width, model.reason_width)
            self._inputs |= {_folded(name): name for name in model.stored_fields}
        self._width += self._spare_reasons


@cache
def _folded(name: str) -> str:
    return name.strip().casefold()
