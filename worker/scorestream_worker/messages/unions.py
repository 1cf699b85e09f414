"""Avro's JSON encoding, which wraps a union's value in an object that names its type.

So 45000 arrives as {"double": 45000}, and a record as {"bank.Bureau": {...}}.
"""

import re
from collections.abc import Collection, Iterable

from scorestream.errors import InvalidApplication
from scorestream_worker.messages.strict_json import JsonObject, JsonValue

_TYPES: dict[str, tuple[type, ...]] = {
    "boolean": (bool,),
    "int": (int,),
    "long": (int,),
    "float": (int, float, str),  # Text, for "NaN" and "Infinity".
    "double": (int, float, str),
    "string": (str,),
    "array": (list,),
    "map": (dict,),
}
_FULL_NAME = re.compile(r"(\w+\.)+[A-Z]\w*")


class UnionWrappers:
    """Removes the wrappers that cannot be anything else, and those that the settings name."""

    def __init__(self, named: Collection[str], mapped_keys: Collection[str]) -> None:
        """A key that a mapping's path goes through is left for that path to find."""
        self._named = frozenset(named)
        self._mapped_keys = frozenset(mapped_keys)

    def any_among(self, keys: Iterable[str]) -> bool:
        """Whether any of these keys, alone in its object, could name a union's type."""
        return any(key in _TYPES or self._is_type_name(key) for key in keys)

    def remove(self, event: JsonObject) -> JsonObject:
        unwrapped = self._unwrap(event, None)
        return unwrapped if type(unwrapped) is dict else event

    def _unwrap(self, value: JsonValue, name: str | None) -> JsonValue:
        if type(value) is list:
            return [self._unwrap(item, name) for item in value]
        if type(value) is not dict:
            return value
        if len(value) == 1:
            ((key, inner),) = value.items()
            is_only_feature = name == "features" and type(inner) is not dict
            is_wrapper = type(inner) in _TYPES.get(key, ()) or self._is_type_name(key)
            if is_wrapper and not is_only_feature and key not in self._mapped_keys:
                return self._unwrap(inner, name)
        return {
            key: self._unwrap(inner, key) if type(inner) in (dict, list) else inner
            for key, inner in value.items()
        }

    def _is_type_name(self, key: str) -> bool:
        return key in self._named or _FULL_NAME.fullmatch(key) is not None


def refuse_possible_wrapper(parent: JsonObject, wanted: Collection[str], field: str) -> None:
    """Raise if a wanted key lies one level down, under what may be the name of a record.

    A name without a namespace looks like any other key. Passed over, it would leave the input
    missing with no sign of a fault.
    """
    if len(parent) != 1:
        return
    ((key, inner),) = parent.items()
    may_be_record = key[:1].isupper() and key not in wanted and type(inner) is dict
    if may_be_record and not inner.keys().isdisjoint(wanted):
        message = (
            f"{field} lies one level deeper than [messages] says. If that level is an Avro "
            "union's wrapper, add its name to [messages] union_types"
        )
        raise InvalidApplication("invalid_field", field, message)
