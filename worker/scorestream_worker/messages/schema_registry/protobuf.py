"""Protobuf, to JSON and from it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from scorestream_worker.messages.schema_registry import proto_files
from scorestream_worker.messages.schema_registry.values import (
    Transcode,
    shortest_float32,
    spell_infinity,
    to_json,
)
from scorestream_worker.messages.strict_json import JsonObject, JsonValue

# Classes and descriptors that are made at run time have no static types.
ProtoValue = Any
ProtoDescriptor = Any
Convert = Callable[[ProtoValue], JsonValue]

_MAX_DIGITS = 1000
_FIRST_MESSAGE = (0,)
_TERM_FIELDS = {int: "number", float: "number", str: "text", bool: "flag"}


def reader(schema: str, references: Mapping[str, str]) -> Transcode:
    """Return a function from what follows the schema id to JSON."""
    file, pool = proto_files.load(schema, references)

    @cache
    def message_type(indexes: tuple[int, ...]) -> tuple[type[Message], Convert]:
        descriptor = pool.FindMessageTypeByName(_full_name(file, indexes))
        return GetMessageClass(descriptor), _Converters().message(descriptor)

    def transcode(body: bytes) -> bytes:
        start = 0
        kind, convert = message_type(_FIRST_MESSAGE)
        # Node's client writes no indexes. A field's tag in their place would name a message that
        # is nested at least four deep, which the file then lacks.
        with suppress(IndexError, ValueError):
            indexes, end = _read_indexes(body)
            kind, convert = message_type(indexes)
            start = end
        return to_json(convert(kind.FromString(body[start:])))

    return transcode


def writer(schema: str) -> Transcode:
    """Return a function from one of our JSON messages to what follows the schema id."""
    file, pool = proto_files.load(schema, {})
    descriptor = pool.FindMessageTypeByName(_full_name(file, _FIRST_MESSAGE))
    kind = GetMessageClass(descriptor)
    names = frozenset(descriptor.fields_by_name)

    def transcode(message: bytes) -> bytes:
        members = msgspec.json.decode(message)
        fields = {name: value for name, value in members.items() if name in names}
        if "decided_at" in fields:
            fields["decided_at"] = datetime.fromisoformat(fields["decided_at"])
            fields.setdefault("decided_by", "model")
        if offer := fields.get("offer"):
            fields["offer"] = {name: _term(value) for name, value in offer.items()}
        # A single zero stands for the indexes of the file's first message.
        return b"\0" + bytes(kind(**fields).SerializeToString())

    return transcode


def _term(value: JsonValue) -> JsonObject:
    return {} if value is None else {_TERM_FIELDS[type(value)]: value}


def _full_name(file: FileDescriptorProto, indexes: Sequence[int]) -> str:
    names = [file.package] if file.package else []
    choices: Sequence[DescriptorProto] = file.message_type
    for index in indexes:
        names.append(choices[index].name)
        choices = choices[index].nested_type
    return ".".join(names)


def _read_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Return the path to the message's type within its file, and where the message begins."""
    count, position = _read_index(body, 0)
    indexes = []
    for _ in range(count):
        index, position = _read_index(body, position)
        indexes.append(index)
    return tuple(indexes) or _FIRST_MESSAGE, position


def _read_index(body: bytes, position: int) -> tuple[int, int]:
    """Read a zigzag varint, which here is never negative or longer than two bytes."""
    value = 0
    for shift in (0, 7):
        byte = body[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80 and not value & 1:
            return value >> 1, position
    raise ValueError("not a message index")


class _Converters:
    """Unlike protobuf's own JSON, these keep zeros, 64-bit integers and the fields' own names."""

    def __init__(self) -> None:
        self._known: dict[str, Convert] = {
            "confluent.type.Decimal": _decimal,
            "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
        }

    def message(self, descriptor: ProtoDescriptor) -> Convert:
        if descriptor.full_name in self._known:
            return self._known[descriptor.full_name]
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            inner = self._value(descriptor.fields[0])
            return lambda wrapper: inner(wrapper.value)
        if descriptor.file.package == "google.protobuf" and descriptor.name != "Any":
            return json_format.MessageToDict
        fields: list[tuple[str, bool, Convert]] = []

        def convert(message: ProtoValue) -> JsonObject:
            has = message.HasField
            return {
                name: None if optional and not has(name) else value(getattr(message, name))
                for name, optional, value in fields
            }

        self._known[descriptor.full_name] = convert
        for each in descriptor.fields:
            optional = each.has_presence and not each.has_default_value
            fields.append((each.name, optional, self._field(each)))
        return convert

    def _field(self, field: ProtoDescriptor) -> Convert:
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = self._value(field.message_type.fields_by_name["value"])
            return lambda entries: {str(key): value(entries[key]) for key in sorted(entries)}
        item = self._value(field)
        return (lambda items: list(map(item, items))) if field.is_repeated else item

    def _value(self, field: ProtoDescriptor) -> Convert:
        if field.message_type:
            return self.message(field.message_type)
        if field.enum_type:
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        return shortest_float32 if field.type == Field.TYPE_FLOAT else spell_infinity


def _decimal(number: ProtoValue) -> Decimal:
    if len(number.value) > _MAX_DIGITS:
        raise ValueError("too many digits")
    return Decimal(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}")
