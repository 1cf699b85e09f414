"""A decision's inputs as they are stored: an array of values whose names are held once.

`{}` stands in the array for a field that was not sent, so absent and null stay apart. Inputs that
an array cannot hold exactly are stored as an object, as all were in schema 0001.
"""

from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID
from weakref import WeakKeyDictionary

import msgspec
from sqlalchemy import ColumnElement, Connection, select
from sqlalchemy.dialects.postgresql import insert

from scorestream.pmml.values import fold
from scorestream.scoring.inputs.feature_rows import ABSENT, FeatureRows
from scorestream.scoring.inputs.names import Record
from scorestream_registry.audit.routing import Scored
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.schema.audit import decisions, input_layouts
from scorestream_registry.models.catalog import LiveVersions, Version
from scorestream_registry.models.versions import VersionId

Features = dict[str, Any]

_ABSENT_JSON = b"{}"
_encoder = msgspec.json.Encoder()
_decode = msgspec.json.Decoder().decode
_decode_names = msgspec.json.Decoder(list[str]).decode


class InputLayout(NamedTuple):
    names: tuple[str, ...]
    id: bytes


class _Plan(NamedTuple):
    versions: list[VersionId]
    sent: frozenset[str]
    kept: frozenset[str]
    layout: InputLayout | None


# By champion.
_last_plans: "WeakKeyDictionary[Version, _Plan]" = WeakKeyDictionary()


class EncodedInputs(NamedTuple):
    texts: list[bytes]
    layout: InputLayout | None = None
    """None if the texts are objects."""


def encode_inputs(scored: Scored, *, compact: bool) -> EncodedInputs:
    """The JSON of the features that the live versions keep."""
    _, _, kept, layout = _plan(scored.lineup, frozenset(scored.names))
    if compact and layout and (texts := _arrays(scored.features, layout.names)):
        return EncodedInputs(texts, layout)
    features = list(scored.features)
    if len(kept) < len(scored.names):
        features = [{name: each[name] for name in each if name in kept} for each in features]
    return EncodedInputs(list(map(_encoder.encode, features)))


def _plan(lineup: LiveVersions, sent: frozenset[str]) -> _Plan:
    """Which names to keep, and how. A producer repeats its names, so the last plan is kept."""
    plan = _last_plans.get(lineup.champion)
    ids = [version.id for version in lineup.roles.values()]
    if plan is None or (plan.versions, plan.sent) != (ids, sent):
        kept = frozenset(filter(lineup.stores, sent))
        plan = _Plan(ids, sent, kept, _layout_for(lineup.roles.values(), kept))
        _last_plans[lineup.champion] = plan
    return plan


def _layout_for(versions: Iterable[Version], kept: Collection[str]) -> InputLayout | None:
    """Every stored field, spelt as it was sent. None if a field was sent in several spellings."""
    spellings = {fold(name): name for name in kept}
    if len(spellings) < len(kept):
        return None
    for version in versions:
        for name in version.model.stored_fields:
            spellings.setdefault(fold(name), name)
    names = tuple(sorted(spellings.values()))
    return InputLayout(names, _layout_id(_encoder.encode(names))) if len(names) > 1 else None


def _layout_id(names_json: bytes) -> bytes:
    return sha256(names_json).digest()[:16]


def _arrays(features: FeatureRows | list[Record], names: tuple[str, ...]) -> list[bytes] | None:
    """None if a value itself has what stands for an absent field."""
    if isinstance(features, FeatureRows):
        rows = features.under(names)
    else:
        values = itemgetter(*names)
        blank = dict.fromkeys(names, ABSENT)
        rows = [values({**blank, **each}) for each in features]
    joined = _encoder.encode_lines(rows)
    marks = joined.count(_ABSENT_JSON) if b"{" in joined else 0
    if marks and marks != sum(map(tuple.count, rows, repeat(ABSENT))):
        return None
    return joined.split(b"\n")[:-1]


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
            return {name: value for name, value in pairs if value != {}}
        except (msgspec.DecodeError, TypeError, ValueError, RecursionError):
            return {}

    def _load(self, layout: UUID) -> list[str]:
        query = select(input_layouts.c.names).where(input_layouts.c.id == layout)
        self._names[layout] = _decode_names(self._connection.scalar(query) or "")
        return self._names[layout]
