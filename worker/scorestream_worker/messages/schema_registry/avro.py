"""Avro. A message is read with its writer's schema, so fields may come and go between versions."""

import json
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from scorestream_worker.messages.schema_registry.values import (
    UnsupportedSchema,
    double,
    single,
    to_json,
)

_INFINITY, _MINUS_INFINITY = bytes(6) + b"\xf0\x7f", bytes(6) + b"\xf0\xff"
_SHORTEST = "scorestream-shortest"
LOGICAL_READERS[f"float-{_SHORTEST}"] = lambda value, *_: single(value)


def reader(schema: str, references: Mapping[str, str]) -> Callable[[bytes], bytes]:
    """From Avro to JSON. Each reference must come after those that it uses."""
    named: dict[str, Any] = {}
    for text in (*references.values(), schema):
        parsed = fastavro.parse_schema(_marked(json.loads(text)), named)
    _Walk(named).has_width(parsed)
    if isinstance(parsed, dict):
        read_as = parsed
    else:
        # Only a record can carry the definitions of the names that it uses.
        wrapper = {"type": "record", "name": "_", "fields": [{"name": "_", "type": parsed}]}
        read_as = {**wrapper, "__fastavro_parsed": True, "__named_schemas": named}
    read = fastavro.schemaless_reader

    def transcode(body: bytes) -> bytes:
        stream = BytesIO(body)
        record: Any = read(stream, read_as, None)
        if stream.tell() != len(body):
            raise ValueError("bytes are left over")
        if _INFINITY in body or _MINUS_INFINITY in body:
            record = _spelling_infinity(record)
        return to_json(record if read_as is parsed else record["_"])

    return transcode


def _marked(schema: Any) -> Any:
    """The schema with each `float` given to our own reader."""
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


class _Walk:
    """Refuses the schemas under which a few bytes could overflow fastavro's stack, or memory."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named = named
        self._records: dict[str, bool | None] = {}

    def has_width(self, schema: Any) -> bool:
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

    def _record_has_width(self, record: dict[str, Any]) -> bool:
        name = record["name"]
        if name not in self._records:
            self._records[name] = None
            widths = [self.has_width(field["type"]) for field in record["fields"]]
            self._records[name] = any(widths)
        if (found := self._records[name]) is None:
            raise UnsupportedSchema(f"its record {name} contains itself")
        return found


def _spelling_infinity(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelling_infinity(item) for key, item in value.items()}
    return list(map(_spelling_infinity, value)) if isinstance(value, list) else double(value)
