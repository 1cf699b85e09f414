"""Avro. A message is read with its writer's schema, so fields may come and go between versions."""

import json
from collections.abc import Mapping
from io import BytesIO

import fastavro
from fastavro.read import LOGICAL_READERS

from scorestream_worker.messages.schema_registry.values import (
    UnsupportedSchema,
    shortest_float32,
    spell_infinity,
    to_json,
)
from scorestream_worker.messages.strict_json import JsonObject, JsonValue

_INFINITY = bytes(6) + b"\xf0\x7f"
_MINUS_INFINITY = bytes(6) + b"\xf0\xff"
_SHORTEST = "scorestream-shortest"
LOGICAL_READERS[f"float-{_SHORTEST}"] = lambda value, *_: shortest_float32(value)


class AvroReader:
    """Called with a message of one schema, it returns that message as JSON."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        """Each reference must come after those that it uses."""
        named: dict[str, JsonValue] = {}
        for text in (*references.values(), schema):
            parsed = fastavro.parse_schema(_marked(json.loads(text)), named)
        _SafetyCheck(named).has_width(parsed)
        # Only a record can carry the definitions of the names that it uses.
        self._wrapper: JsonObject = {
            "type": "record",
            "name": "_",
            "fields": [{"name": "_", "type": parsed}],
            "__fastavro_parsed": True,
            "__named_schemas": named,
        }

    def __call__(self, body: bytes) -> bytes:
        stream = BytesIO(body)
        wrapped: JsonValue = fastavro.schemaless_reader(stream, self._wrapper, None)
        if stream.tell() != len(body):
            raise ValueError("bytes are left over")
        if _INFINITY in body or _MINUS_INFINITY in body:
            wrapped = _spelling_infinity(wrapped)
        return to_json(wrapped["_"])


def _marked(schema: JsonValue) -> JsonValue:
    """Return the schema with each `float` given to our own reader."""
    if isinstance(schema, list):
        return [_marked(branch) for branch in schema]
    if schema == "float" or (isinstance(schema, dict) and schema["type"] == "float"):
        return {"type": "float", "logicalType": _SHORTEST}
    if not isinstance(schema, dict):
        return schema
    inner = {key: _marked(schema[key]) for key in ("items", "values") if key in schema}
    if "fields" in schema:
        inner["fields"] = [
            {"name": f["name"], "type": _marked(f["type"])} for f in schema["fields"]
        ]
    return schema | inner


class _SafetyCheck:
    """Refuses the schemas under which a few bytes could overflow fastavro's stack, or memory."""

    def __init__(self, named: Mapping[str, JsonValue]) -> None:
        self._named = named
        self._records: dict[str, bool | None] = {}

    def has_width(self, schema: JsonValue) -> bool:
        """Whether a value of the schema takes any bytes."""
        if isinstance(schema, str):
            return (
                self.has_width(self._named[schema]) if schema in self._named else schema != "null"
            )
        if isinstance(schema, list):
            for branch in schema:
                self.has_width(branch)
        elif "fields" in schema:
            return self._record_has_width(schema)
        elif schema["type"] == "array" and not self.has_width(schema["items"]):
            raise UnsupportedSchema("it has an array of items that take no bytes")
        elif schema["type"] == "map":
            self.has_width(schema["values"])
        return isinstance(schema, list) or (schema["type"] != "null" and schema.get("size") != 0)

    def _record_has_width(self, record: dict[str, JsonValue]) -> bool:
        name = record["name"]
        if name not in self._records:
            self._records[name] = None
            widths = [self.has_width(field["type"]) for field in record["fields"]]
            self._records[name] = any(widths)
        if (found := self._records[name]) is None:
            raise UnsupportedSchema(f"its record {name} contains itself")
        return found


def _spelling_infinity(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {key: _spelling_infinity(item) for key, item in value.items()}
    return (
        list(map(_spelling_infinity, value)) if isinstance(value, list) else spell_infinity(value)
    )
