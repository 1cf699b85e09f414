"""Reading messages by the shape that the earlier ones had, which is about twice as quick.

A shape is a msgspec Struct with a member for each name. It accepts or declines a block of
messages, and judges none: what it declines is read in the general way, which it then learns from.
"""

from collections import Counter, deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise, repeat, starmap
from operator import attrgetter, countOf, gt
from typing import Any, Literal, NamedTuple

import msgspec

from scorestream.scoring.inputs.feature_rows import ABSENT
from scorestream_registry.audit.batch import Application
from scorestream_worker.messages.applications import has_plausible_times
from scorestream_worker.messages.envelopes import ENVELOPE_KEYS
from scorestream_worker.messages.strict_json import DECODE_ERRORS, lone_keys_if_sound

MESSAGES_TO_LEARN_FROM = 500

_MOST_NAME_CHARACTERS = 20_000
# With more, the names are data, and the next messages will have other ones.
_MOST_NAMES_SEEN_ONCE = 10
# Each key that comes before its turn costs a search of all the names. Beyond this many in a
# message, the general reader is quicker.
_MOST_KEYS_OUT_OF_TURN = 50
_SCALAR = int | float | str | bool | None
_OWN_MEMBERS = {field.name: field.type for field in msgspec.structs.fields(Application)}
_NEVER_NULL = ("event_id", "application_id", "model", "features")


class Names(NamedTuple):
    """The keys of some objects."""

    seen: tuple[str, ...]
    """As they came. For a key in another order, msgspec looks through all of a Struct's names."""
    optional: frozenset[str]
    """Those that some of the objects lacked."""


class ShapedBlock(NamedTuple):
    applications: list[Application]
    lone_keys: set[str]
    """The key of each nested object that has just one member."""


class _FeatureNames(msgspec.Struct):
    features: dict[str, msgspec.Raw]


_decode_names = msgspec.json.Decoder(_FeatureNames).decode


class Shape:
    """Reads messages in our own form that have these members, and these features, all scalar."""

    def __init__(self, members: Names, features: Names, models: tuple[str, ...]) -> None:
        """If `model` is no member, the one name in `models` is the default."""
        self._features = features
        self._places = {name: place for place, name in enumerate(features.seen)}
        attributes = {
            name: name if name in _OWN_MEMBERS else f"other_{number}"
            for number, name in enumerate(members.seen)
        }
        fields: list[tuple[Any, ...]] = []
        # With a Literal, all the applications share one string, which is hashed once.
        kinds = _OWN_MEMBERS | {"features": _features_struct(features), "model": Literal[models]}
        for name, attribute in attributes.items():
            default = [None] if name in members.optional else []
            fields.append((attribute, kinds.get(name, Any), *default))
        if "model" not in attributes:
            fields.append(("model", kinds["model"], models[0]))
        message = msgspec.defstruct(
            "ShapedApplication",
            fields,
            bases=(Application,),
            namespace={"feature_names": features.seen},
            rename={attribute: name for name, attribute in attributes.items()},
            forbid_unknown_fields=True,
            kw_only=True,
        )
        self._decode = msgspec.json.Decoder(message).decode
        self._keys_in_each = len(members.seen) - len(members.optional) + len(features.seen)
        self._optional = [attrgetter(attributes[name]) for name in members.optional]
        self._nestable = [
            attrgetter(attribute)
            for name, attribute in attributes.items()
            if name == "credit_report" or name not in _OWN_MEMBERS
        ]

    def read(self, payloads: Sequence[bytes]) -> ShapedBlock | None:
        """Return the applications, or None if any message has another shape or may have a fault."""
        try:
            if self._is_in_another_order(payloads[0]):
                return None
            applications: list[Any] = list(map(self._decode, payloads))
        except DECODE_ERRORS:
            return None
        rows = list(map(msgspec.structs.astuple, map(attrgetter("features"), applications)))
        deque(map(setattr, applications, repeat("features"), rows), maxlen=0)
        # Counting too few keys, as for an optional member that is null, only declines the block.
        keys = self._keys_in_each * len(payloads)
        for member in self._optional:
            keys += len(payloads) - list(map(member, applications)).count(None)
        if self._features.optional:
            keys -= sum(map(tuple.count, rows, repeat(ABSENT)))
        nested = [value for get in self._nestable for value in map(get, applications) if value]
        lone_keys = lone_keys_if_sound(payloads, nested, keys_outside=keys)
        if lone_keys is None or not has_plausible_times(applications):
            return None
        return ShapedBlock(applications, lone_keys)

    def _is_in_another_order(self, payload: bytes) -> bool:
        if len(self._places) <= _MOST_KEYS_OUT_OF_TURN:
            return False
        places = map(self._places.get, _decode_names(payload).features, repeat(0))
        return sum(starmap(gt, pairwise(places))) > _MOST_KEYS_OUT_OF_TURN


class ShapeLearner:
    """Has the shape of the latest messages that were read in the general way, if they had one."""

    def __init__(self) -> None:
        self.shape: Shape | None = None
        self._models: set[str] = set()
        self._members: Counter[str] = Counter()
        self._features: Counter[str] = Counter()
        self._count = 0

    def observe(self, members: list[str], applications: list[Application]) -> None:
        """Learn from some messages' keys, as they were sent, and from what they were read as."""
        self._members.update(members)
        self._features.update(chain.from_iterable(each.features for each in applications))
        self._models.update(each.model for each in applications)
        self._count += len(applications)
        characters = sum(map(len, chain(self._members, self._features, self._models)))
        if self._count >= MESSAGES_TO_LEARN_FROM or characters > _MOST_NAME_CHARACTERS:
            self.shape = self._learnt() if characters <= _MOST_NAME_CHARACTERS else None
            self._members.clear()
            self._features.clear()
            self._models.clear()
            self._count = 0

    def _learnt(self) -> Shape | None:
        if countOf([*self._members.values(), *self._features.values()], 1) > _MOST_NAMES_SEEN_ONCE:
            return None
        members = self._names(self._members)
        features = self._names(self._features)
        is_plain = ENVELOPE_KEYS.isdisjoint(members.seen) and "applicants" not in members.seen
        if is_plain and members.optional.isdisjoint(_NEVER_NULL) and len(features.seen) > 1:
            return _shape(members, features, tuple(sorted(self._models)))
        return None

    def _names(self, counts: Counter[str]) -> Names:
        optional = frozenset(name for name, count in counts.items() if count < self._count)
        return Names(tuple(counts), optional)


@lru_cache(maxsize=8)
def _shape(members: Names, features: Names, models: tuple[str, ...]) -> Shape | None:
    try:
        return Shape(members, features, models)
    except ValueError:
        # A Struct's names cannot hold a quote, a backslash or a control character.
        return None


def _features_struct(features: Names) -> type[msgspec.Struct]:
    names = {f"feature_{number}": name for number, name in enumerate(features.seen)}
    fields: list[tuple[Any, ...]] = [
        (attribute, _SCALAR, *([ABSENT] if name in features.optional else []))
        for attribute, name in names.items()
    ]
    return msgspec.defstruct(
        "Features", fields, rename=names, forbid_unknown_fields=True, kw_only=True, gc=False
    )
