"""Writing our own messages as Avro.

fastavro finds a union's branch by validating the value against each, which for a decision costs
more than deciding it. Our unions can be told apart by type, so a writer is put together once.
"""

import json
import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import msgspec

from scorestream_worker.messages.schema_registry.values import Transcode
from scorestream_worker.messages.strict_json import JsonValue

Write = Callable[[JsonValue], bytes]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NULL = b"\0"
_NOT_NULL = b"\2"
_END_OF_ITEMS = b"\0"
_AVRO_TYPES = {type(None): "null", int: "double", float: "double", str: "string", bool: "boolean"}


def writer(schema: str) -> Transcode:
    """Return a function from one of our JSON messages to Avro."""
    write = _writer(json.loads(schema))
    decode = msgspec.json.Decoder().decode
    return lambda message: write(decode(message))


def _writer(schema: JsonValue) -> Write:
    match schema:
        case "string":
            return _string
        case "double":
            return struct.Struct("<d").pack
        case "int" | "long":
            return _long
        case {"logicalType": "timestamp-micros"}:
            return _time
        case ["null", other]:
            inner = _writer(other)
            return _remembering(lambda v: _NULL if v is None else _NOT_NULL + inner(v), other)
        case "null":
            return lambda _: b""
        case "boolean":
            return struct.Struct("?").pack
        case list(branches):
            return _union_writer(branches)
        case {"type": "array", "items": items}:
            item = _writer(items)
            return lambda values: _items(list(map(item, values)))
        case {"type": "map", "values": values}:
            value = _writer(values)
            return lambda members: _items([_string(k) + value(v) for k, v in members.items()])
        case {"type": "record", "fields": listed}:
            fields = [(each["name"], each.get("default"), _writer(each["type"])) for each in listed]
            return lambda record: b"".join(
                [write(record.get(name, default)) for name, default, write in fields]
            )
    raise NotImplementedError(schema)


def _union_writer(branches: list[str]) -> Write:
    writers = {name: (_long(index), _writer(name)) for index, name in enumerate(branches)}

    def write(value: JsonValue) -> bytes:
        index, write_branch = writers[_AVRO_TYPES[type(value)]]
        return index + write_branch(value)

    return write


def _items(encoded: list[bytes]) -> bytes:
    return b"".join([_long(len(encoded)), *encoded, _END_OF_ITEMS]) if encoded else _END_OF_ITEMS


def _remembering(write: Write, schema: JsonValue) -> Write:
    """Grades, wording and points come again and again."""
    return lru_cache(maxsize=1024)(write) if isinstance(schema, str) else write


@lru_cache(maxsize=1024)
def _long(number: int) -> bytes:
    """A zigzag varint."""
    rest = (number << 1) ^ (number >> 63)
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _string(text: str) -> bytes:
    encoded = text.encode()
    return _long(len(encoded)) + encoded


@lru_cache(maxsize=16)
def _time(text: str) -> bytes:
    return _long((datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND)
