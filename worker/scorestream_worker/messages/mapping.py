"""Reading an application out of an event that has the lender's own shape."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream_registry.audit.batch import Application
from scorestream_worker.messages.settings import MessageOptions

Path = tuple[str, ...]

_PARTS = Application.__struct_fields__


class EventMapping:
    """A part that the settings do not place is where our own messages have it."""

    def __init__(self, options: MessageOptions) -> None:
        places = {name: getattr(options, name) or name for name in _PARTS if name != "features"}
        self._parts, self._inputs = _Picker(places), _Picker(options.inputs)
        self._features = _path(options.features or "features")
        self._only_inputs = bool(options.inputs) and not options.features

    @staticmethod
    def is_set(options: MessageOptions) -> bool:
        return bool(options.inputs) or any(getattr(options, name) for name in _PARTS)

    def apply(self, event: dict[str, Any]) -> dict[str, Any]:
        document, features = self._parts.pick(event), _follow(event, self._features, "features")
        if features is None and self._only_inputs:
            features = {}
        if self._inputs.names and type(features) is dict:
            # A mapped input comes from its own place or nowhere, whatever else bears its name.
            others = {k: v for k, v in features.items() if k not in self._inputs.names}
            features = self._inputs.pick(event, others)
        document["features"] = features
        return document

    def ids(self, event: dict[str, Any]) -> dict[str, Any]:
        """Whichever parts can be read from an event that does not fit."""
        found = {}
        for name, path in self._parts.names.items():
            with suppress(InvalidApplication):
                found[name] = _follow(event, path, name)
        return found


class _Picker:
    """Finds values by path, visiting each object that holds some only once."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self.names = {name: _path(place) for name, place in places.items()}
        by_parent = defaultdict(list)
        for name, path in self.names.items():
            if not path:
                raise ScorestreamError(f'[messages]: only features may be ".", and not {name}')
            by_parent[path[:-1]].append((name, path[-1]))
        self._groups = list(by_parent.items())

    def pick(self, event: dict[str, Any], found: dict[str, Any] | None = None) -> dict[str, Any]:
        found = {} if found is None else found
        for path, members in self._groups:
            parent = _follow(event, path, members[0][0]) if path else event
            if type(parent) is dict:
                for name, key in members:
                    if key in parent:
                        found[name] = parent[key]
            elif parent is not None:
                found |= {name: _follow(parent, (key,), name) for name, key in members}
        return found


def _follow(value: Any, path: Path, name: str) -> Any:
    """What is absent or null is missing. Anything else in an object's place is a changed shape."""
    for step in path:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif value is not None:
            message = f"[messages] reads {name} from `{step}` of something that is not an object"
            raise InvalidApplication("invalid_field", name, message)
    return value


def _path(text: str) -> Path:
    """Keys joined by dots or, for keys that hold a dot, a JSON Pointer."""
    if text == ".":
        return ()
    if text.startswith("/"):
        return tuple(key.replace("~1", "/").replace("~0", "~") for key in text[1:].split("/"))
    steps = tuple(text.removeprefix("$.").replace("[", ".").replace("]", "").split("."))
    if "" in steps or "*" in steps:
        raise ScorestreamError(f'[messages]: "{text}" is not a path such as "applicants.0.income"')
    return steps
