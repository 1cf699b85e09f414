"""Reading applications out of events that have the lender's own shape.

Each path is followed through a whole list of events at once, which keeps the work out of Python.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, repeat
from operator import setitem

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream_worker.messages.settings import MessageOptions
from scorestream_worker.messages.strict_json import JsonObject, JsonValue
from scorestream_worker.messages.unions import refuse_possible_wrapper

KeyPath = tuple[str, ...]

_PARTS = (
    "event_id",
    "application_id",
    "model",
    "applicant_id",
    "submitted_at",
    "language",
    "credit_report",
    "applicants",
)
_APPLICANT_PARTS = ("applicant_id", "language", "credit_report")


class EventMapping:
    """`[messages]`. A part that it does not place is read where our own messages have it.

    The exception is `applicants`, since a lender's own list of that name need not be ours.
    """

    def __init__(self, options: MessageOptions) -> None:
        self._parts = _placed(options, _PARTS)
        self._applicant_parts = _placed(options.each_applicant, _APPLICANT_PARTS)
        if self._applicant_parts and "applicants" not in self._parts:
            raise ScorestreamError(
                "[messages.each_applicant] needs a path in [messages] applicants"
            )
        self._features = _parse_path(options.features or "features")
        self._needs_features = bool(options.features) or not options.inputs
        self._inputs = {name: _member_path(name, text) for name, text in options.inputs.items()}
        self._inputs_by_parent: dict[KeyPath, dict[str, str]] = defaultdict(dict)
        for name, path in self._inputs.items():
            self._inputs_by_parent[path[:-1]][name] = path[-1]
        placed = (self._parts, self._applicant_parts, self._inputs)
        self.keys = frozenset(chain(self._features, *chain(*map(dict.values, placed))))
        """Every key that some path goes through."""
        self.reads_changes = any(
            path[:1] == ("after",) or path[:2] == ("payload", "after")
            for path in (self._features, *self._parts.values())
        )
        """Whether the events are Debezium's reports of changed rows."""

    @staticmethod
    def is_set(options: MessageOptions) -> bool:
        placed = _placed(options, _PARTS) or _placed(options.each_applicant, _APPLICANT_PARTS)
        return bool(placed or options.inputs or options.features)

    def apply(self, events: list[JsonObject]) -> None:
        """Give each event the members of our own shape, in place.

        Raises InvalidApplication if any event does not fit, and may leave the others changed.
        """
        columns = {name: _follow(events, path, name) for name, path in self._parts.items()}
        columns["features"] = self._read_features(events)
        columns["applicants"] = self._read_applicants(columns.get("applicants"), len(events))
        for name, values in columns.items():
            _set_each(events, name, values)

    def readable_parts(self, event: JsonObject) -> JsonObject:
        """Return whichever parts can be read from an event that does not fit."""
        found = event | dict.fromkeys([*self._parts, "applicants"])
        for name, path in self._parts.items():
            with suppress(InvalidApplication):
                values = _follow([event], path, name)
                (found[name],) = (
                    self._read_applicants(values, 1) if name == "applicants" else values
                )
        return found

    def _read_features(self, events: list[JsonObject]) -> list[JsonValue]:
        sent = _follow(events, self._features, "features")
        if not self._needs_features and sent.count(None) == len(sent):
            features: list[JsonValue] = [{} for _ in sent]
        else:
            features = list(map(self._other_features, sent))
        # What is not an object is left as it is, for the check of the application to name.
        if set(map(type, features)) != {dict}:
            if len(events) > 1:
                return list(chain.from_iterable(self._read_features([each]) for each in events))
            return features
        for path, keys in self._inputs_by_parent.items():
            _copy_inputs(_follow(events, path, next(iter(keys))), keys, features)
        return features

    def _other_features(self, sent: JsonValue) -> JsonValue:
        """Return the features that `[messages.inputs]` does not read from a path of their own."""
        if type(sent) is not dict:
            return {} if sent is None and not self._needs_features else sent
        if len(sent) == 1 and self.keys.isdisjoint(sent):
            (inner,) = sent.values()
            refuse_possible_wrapper(sent, inner if type(inner) is dict else (), "features")
        others = sent.copy()
        for name in self._inputs.keys() & others.keys() if self._inputs else ():
            del others[name]
        return others

    def _read_applicants(self, lists: list[JsonValue] | None, count: int) -> list[JsonValue]:
        if lists is None:
            return [None] * count
        if not self._applicant_parts:
            return lists
        lists = [_copied_objects(each) for each in lists]
        people = [one for each in lists if type(each) is list for one in each if type(one) is dict]
        placed = self._applicant_parts.items()
        columns = {name: _follow(people, path, name) for name, path in placed}
        for name, values in columns.items():
            _set_each(people, name, values)
        return lists


def _copied_objects(items: JsonValue) -> JsonValue:
    """Copy a list's objects, which may also be among the features."""
    if type(items) is not list:
        return items
    return [item.copy() if type(item) is dict else item for item in items]


def _copy_inputs(
    parents: list[JsonValue], keys: Mapping[str, str], features: list[JsonObject]
) -> None:
    """Copy from each parent to its features. `keys` has the key for each input's name."""
    if set(map(type, parents)) == {dict}:
        same_names = all(name == key for name, key in keys.items())
        if same_names and keys.keys() >= set(chain.from_iterable(parents)):
            deque(map(dict.update, features, parents), maxlen=0)
            return
    for parent, found in zip(parents, features, strict=True):
        if type(parent) is dict:
            if len(parent) == 1:
                refuse_possible_wrapper(parent, keys.values(), next(iter(keys)))
            for name, key in keys.items():
                if key in parent:
                    found[name] = parent[key]
        elif parent is not None:
            found |= {name: _step(parent, key, name) for name, key in keys.items()}


def _set_each(objects: list[JsonObject], name: str, values: Iterable[JsonValue]) -> None:
    deque(map(setitem, objects, repeat(name), values), maxlen=0)


def _follow(events: list[JsonObject], path: KeyPath, field: str) -> list[JsonValue]:
    """Return the value at the path in each event, or None where it is absent."""
    values: list[JsonValue] = events
    for key in path:
        parents = values
        if set(map(type, parents)) == {dict}:
            values = list(map(dict.get, parents, repeat(key)))
            # Only a lone member where the key is absent could be a union's wrapper.
            if None not in values or 1 not in map(len, parents):
                continue
        values = [_step(parent, key, field) for parent in parents]
    return values


def _step(parent: JsonValue, key: str, field: str) -> JsonValue:
    """What is absent or null is missing. Anything else in an object's place is a changed shape."""
    if type(parent) is dict:
        if len(parent) == 1:
            refuse_possible_wrapper(parent, (key,), field)
        return parent.get(key)
    if type(parent) is list and key.isdecimal():
        return parent[int(key)] if int(key) < len(parent) else None
    if parent is None:
        return None
    message = f"[messages] reads {field} from `{key}` of something that is not an object"
    raise InvalidApplication("invalid_field", field, message)


def _placed(options: object, names: Iterable[str]) -> dict[str, KeyPath]:
    return {name: _member_path(name, text) for name in names if (text := getattr(options, name))}


def _member_path(name: str, text: str) -> KeyPath:
    if not (path := _parse_path(text)):
        raise ScorestreamError(f'[messages]: only features may be ".", and not {name}')
    return path


def _parse_path(text: str) -> KeyPath:
    """Read keys joined by dots or, for keys that hold a dot, a JSON Pointer."""
    if text == ".":
        return ()
    if text.startswith("/"):
        return tuple(key.replace("~1", "/").replace("~0", "~") for key in text[1:].split("/"))
    keys = tuple(text.removeprefix("$.").replace("[", ".").replace("]", "").split("."))
    if "" in keys or "*" in keys:
        raise ScorestreamError(f'[messages]: "{text}" is not a path such as "applicants.0.income"')
    return keys
