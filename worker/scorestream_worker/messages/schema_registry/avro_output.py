"""Writing our own messages as Avro.

fastavro finds a union's branch by validating the value against each, which for a decision costs
more than deciding it. Our unions are all "null or one type", so a writer is put together once.
"""

import json
import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec

Write = Callable[[Any], bytes]

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NULL, _NOT_NULL, _END_OF_ARRAY = b"\0", b"\2", b"\0"


def writer(schema: str) -> Callable[[bytes], bytes]:
    """From JSON to Avro."""
    write, decode = _writer(json.loads(schema)), msgspec.json.Decoder().decode
    return lambda message: write(decode(message))


def _writer(schema: Any) -> Write:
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
        case {"type": "array", "items": items}:
            item = _writer(items)
            return lambda v: b"".join([_long(len(v)), *map(item, v), _END_OF_ARRAY if v else b""])
        case {"type": "record", "fields": listed}:
            fields = [(each["name"], _writer(each["type"])) for each in listed]
            return lambda value: b"".join([write(value[name]) for name, write in fields])
    raise NotImplementedError(schema)


def _remembering(write: Write, schema: Any) -> Write:
    """Grades, wording and points come again and again."""
    return lru_cache(maxsize=1024)(write) if isinstance(schema, str) else write


@lru_cache(maxsize=1024)
def _long(number: int) -> bytes:
    """A zigzag varint."""
    rest, encoded = (number << 1) ^ (number >> 63), bytearray()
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
