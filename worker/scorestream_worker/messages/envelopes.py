"""What Debezium, Kafka Connect and CloudEvents put around an event."""

import base64
from collections.abc import Mapping
from contextlib import suppress

from scorestream.errors import InvalidApplication
from scorestream_worker.messages.strict_json import JsonObject, JsonValue, parse_object

ENVELOPE_KEYS = frozenset({"schema", "payload", "op", "__deleted", "specversion"})
"""An event with none of these members has no envelope to open."""

# Debezium's operations that write no row: delete, truncate, and a logical decoding message.
_NO_ROW = ("d", "t", "m")
_MAX_DECIMAL_BYTES = 40
_MAX_SCALE = 100


class NotAnApplication(Exception):
    """The message reports a deleted row. It is owed neither a decision nor a dead letter."""


def refuse_deletion(event: JsonObject) -> None:
    """Raise NotAnApplication for Debezium's report of a deletion, whole or flattened."""
    change = event.get("payload", event)
    if type(change) is not dict:
        return
    if change.get("__deleted") in ("true", True):
        raise NotAnApplication
    has_marks = "before" in change or "source" in change
    if has_marks and change.get("op") in _NO_ROW and change.get("after") is None:
        raise NotAnApplication


def open_envelope(event: JsonObject, *, is_mapped: bool) -> JsonObject:
    """Return the event with what its envelope encodes made plain.

    A mapping's paths start outside the envelope. Without one, the application is taken out of it.
    """
    content: JsonObject
    match event:
        case {"schema": dict(schema), "payload": dict(payload)}:
            content = _with_decimals(payload, schema)
            opened = event | {"payload": content}
        case {"specversion": str(), "data_base64": str(text)}:
            content = _cloud_event_data(text)
            opened = event | {"data": content}
        case {"specversion": str(), "data": dict(content)}:
            opened = event
        case _:
            return event
    if is_mapped or "features" in event:
        return opened
    return {"event_id": event.get("id")} | content


def read_decimals(features: JsonObject, scales: Mapping[str, int]) -> None:
    """Turn these features from base64 into numbers, in place. Null and numbers stay as they are."""
    for name, scale in scales.items():
        if isinstance(text := features.get(name), str):
            try:
                features[name] = _decimal_from_base64(text, scale)
            except ValueError:
                message = f"{name} must be a decimal in base64, as [messages.decimals] says"
                raise InvalidApplication("invalid_value", name, message) from None


def _decimal_from_base64(text: str, scale: JsonValue) -> int | float:
    """Read Kafka Connect's form of a decimal. Raises ValueError if this is not one."""
    data = base64.b64decode(text, validate=True)
    if type(scale) is not int or abs(scale) > _MAX_SCALE or not 0 < len(data) <= _MAX_DECIMAL_BYTES:
        raise ValueError("not a decimal")
    unscaled = int.from_bytes(data, signed=True)
    return unscaled if scale == 0 else float(f"{unscaled}e{-scale}")


def _with_decimals(value: JsonValue, schema: JsonValue) -> JsonValue:
    """Return a Connect value with each decimal that its schema declares as a number."""
    # Connect can also be set to write decimals as numbers or as plain text, which stay as they are.
    with suppress(ValueError):
        match schema, value:
            case {
                "name": "org.apache.kafka.connect.data.Decimal",
                "parameters": {"scale": str(scale) | int(scale)},
            }, str(text):
                return _decimal_from_base64(text, int(scale))
            case {"name": "io.debezium.data.VariableScaleDecimal"}, {"value": str(text)}:
                return _decimal_from_base64(text, value.get("scale"))
            case {"type": "array", "items": items}, list():
                return [_with_decimals(item, items) for item in value]
            case {"type": "struct", "fields": list(fields)}, dict():
                return value | _struct_members(value, fields)
    return value


def _struct_members(struct: JsonObject, fields: list[JsonValue]) -> JsonObject:
    members = {}
    for field in fields:
        match field:
            case {"field": str(name)} if name in struct and name not in members:
                members[name] = _with_decimals(struct[name], field)
    return members


def _cloud_event_data(text: str) -> JsonObject:
    try:
        return parse_object(base64.b64decode(text, validate=True))
    except ValueError:
        message = "data_base64 must be a JSON object in base64"
        raise InvalidApplication("invalid_field", "data_base64", message) from None
