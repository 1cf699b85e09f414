"""A decision's inputs as they are stored: an array of values whose names are held once.

`{}` stands in the array for a field that was not sent, so absent and null stay apart. Inputs that
an array cannot hold exactly are stored as an object, as all were in schema 0001.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import ColumnElement, Connection, select
from sqlalchemy.dialects.postgresql import insert

from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.audit import decisions, input_layouts
from scorestream_registry.models.catalog import LiveVersions

Features = dict[str, Any]

_ABSENT: dict[str, Any] = {}
_ABSENT_JSON = b"{}"
_encoder = msgspec.json.Encoder()
_decode = msgspec.json.Decoder().decode
_decode_names = msgspec.json.Decoder(list[str]).decode


class InputLayout(NamedTuple):
    names: tuple[str, ...]
    id: bytes


class EncodedInputs(NamedTuple):
    texts: list[bytes]
    layout: InputLayout | None = None
    """None if the texts are objects."""


def encode_inputs(
    lineup: LiveVersions, features: Sequence[Features], sent: Collection[str], *, compact: bool
) -> EncodedInputs:
    """The JSON of the features that the live versions keep. `sent` has every name among them."""
    kept = [name for name in sent if lineup.stores(name)]
    layout = _layout_for(lineup, kept) if compact else None
    if layout and (texts := _arrays(features, layout.names)):
        return EncodedInputs(texts, layout)
    if len(kept) < len(sent):
        wanted = set(kept)
        features = [{name: each[name] for name in each if name in wanted} for each in features]
    return EncodedInputs(_encoder.encode_lines(features).splitlines())


def _layout_for(lineup: LiveVersions, kept: list[str]) -> InputLayout | None:
    """Every stored field, spelt as it was sent. None if a field was sent in several spellings."""
    spellings = {name.strip().casefold(): name for name in kept}
    if len(spellings) < len(kept):
        return None
    for version in lineup.roles.values():
        for name in version.model.stored_fields:
            spellings.setdefault(name.strip().casefold(), name)
    return _layout(tuple(sorted(spellings.values()))) if len(spellings) > 1 else None


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...]) -> InputLayout:
    return InputLayout(names, _layout_id(_encoder.encode(names)))


def _layout_id(names_json: bytes) -> bytes:
    return sha256(names_json).digest()[:16]


def _arrays(features: Sequence[Features], names: tuple[str, ...]) -> list[bytes] | None:
    """None if a value itself has what stands for an absent field."""
    values = itemgetter(*names)
    absent = 0
    try:
        rows = list(map(values, features))
    except KeyError:
        wanted = frozenset(names)
        blank = dict.fromkeys(names, _ABSENT)
        rows = [values(blank | each) for each in features]
        absent = sum(map(len, map(wanted.difference, features)))
    lines = _encoder.encode_lines(rows)
    if absent or b"{" in lines:
        return lines.split(b"\n")[:-1] if lines.count(_ABSENT_JSON) == absent else None
    return lines.split(b"\n")[:-1]


def store_layouts(connection: Connection, layouts: Collection[InputLayout]) -> None:
    """Store those that are not stored yet. Only PostgreSQL has any."""
    rows = [
        {"id": UUID(bytes=layout.id), "names": _encoder.encode(layout.names).decode()}
        for layout in sorted(layouts)
    ]
    if rows:
        connection.execute(insert(input_layouts).on_conflict_do_nothing(), rows)


def altered_layouts(connection: Connection) -> Iterator[UUID]:
    """The layouts whose names are not those that their id was made from."""
    for id, names in connection.execute(select(input_layouts).execution_options(yield_per=500)):
        if _layout_id(names.encode()) != id.bytes:
            yield id


def missing_layouts(connection: Connection, which: ColumnElement[bool]) -> list[UUID]:
    """The layouts that are not stored, though some of these decisions name them."""
    if not is_postgresql(connection):
        return []
    named = select(decisions.c.input_layout).where(which, decisions.c.input_layout.is_not(None))
    return list(connection.scalars(named.distinct().except_(select(input_layouts.c.id))))


class InputReader:
    """Turns stored inputs back into features."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._names: dict[UUID, list[str]] = {}

    def read(self, text: str | None, layout: UUID | None) -> Features:
        """What cannot be read, because it was altered, is no features at all."""
        try:
            stored = _decode(text or "")
            if layout is None:
                return stored if isinstance(stored, dict) else {}
            pairs = zip(self._names.get(layout) or self._load(layout), stored, strict=True)
            if "{}" not in (text or ""):
                return dict(pairs)
            return {name: value for name, value in pairs if value != _ABSENT}
        except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
            return {}

    def _load(self, layout: UUID) -> list[str]:
        query = select(input_layouts.c.names).where(input_layouts.c.id == layout)
        self._names[layout] = _decode_names(self._connection.scalar(query) or "")
        return self._names[layout]
