"""Protobuf. Schemas travel as the registry's `serialized` form: a file descriptor in base64."""

import base64
import importlib
import json
from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import cache
from io import BytesIO
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from scorestream_worker.messages.schema_registry.values import (
    UnsupportedSchema,
    double,
    single,
    to_json,
)

Convert = Callable[[Any], Any]

# Files that the registry knows by itself, so that no schema lists them as references.
_BUILT_IN = {
    "google/protobuf/": "",
    "google/type/": "",
    "confluent/": "confluent_kafka.schema_registry.",
}
_MAX_DIGITS = 1000
_SCALARS = {"string": Field.TYPE_STRING, "double": Field.TYPE_DOUBLE}
_SCALARS |= {"int": Field.TYPE_INT32, "long": Field.TYPE_INT64}


def reader(schema: str, references: Mapping[str, str]) -> Callable[[bytes], bytes]:
    """From the message indexes and the message to JSON."""
    file, pool = _load(schema, references)

    @cache
    def kind(indexes: tuple[int, ...]) -> tuple[Any, Convert]:
        names, choices = [file.package] if file.package else [], file.message_type
        for index in indexes:
            names.append(choices[index].name)
            choices = choices[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(names))
        return GetMessageClass(descriptor).FromString, _Converters().message(descriptor)

    def transcode(body: bytes) -> bytes:
        stream = BytesIO(body)
        parse, convert = kind(tuple(_index(stream) for _ in range(_index(stream))) or (0,))
        return to_json(convert(parse(stream.read())))

    return transcode


def writer(schema: str) -> Callable[[bytes], bytes]:
    """From JSON to the index of the file's first message, and that message."""
    file, pool = _load(schema, {})
    kind = GetMessageClass(
        pool.FindMessageTypeByName(f"{file.package}.{file.message_type[0].name}")
    )

    def transcode(message: bytes) -> bytes:
        fields = msgspec.json.decode(message)
        if "decided_at" in fields:
            fields["decided_at"] = datetime.fromisoformat(fields["decided_at"])
        return b"\0" + bytes(kind(**fields).SerializeToString())

    return transcode


def schema_like(avro_schema: str) -> str:
    """The proto3 form of one of our own Avro schemas. Fields are numbered in their order."""
    record = json.loads(avro_schema)
    file = FileDescriptorProto(name="default", package=record["namespace"], syntax="proto3")
    _describe(record, file)
    return base64.b64encode(file.SerializeToString()).decode()


def _describe(record: dict[str, Any], file: Any) -> str:
    message = file.message_type.add(name=record["name"])
    for number, each in enumerate(record["fields"], 1):
        field = message.field.add(name=each["name"], number=number, label=Field.LABEL_OPTIONAL)
        nullable = isinstance(each["type"], list)
        kind = each["type"][1] if nullable else each["type"]
        if isinstance(kind, str):
            field.type = _SCALARS[kind]
            if nullable:
                field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field.name}")
            continue
        field.type = Field.TYPE_MESSAGE
        if kind["type"] == "array":
            field.label, field.type_name = Field.LABEL_REPEATED, _describe(kind["items"], file)
        elif kind["type"] == "record":
            field.type_name = _describe(kind, file)
        else:
            field.type_name = ".google.protobuf.Timestamp"
            file.dependency.append("google/protobuf/timestamp.proto")
    return f".{file.package}.{message.name}"


def _index(stream: BytesIO) -> int:
    """A zigzag varint, which here is never negative or long."""
    value = 0
    for shift in (0, 7):
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80 and not value & 1:
            return value >> 1
    raise ValueError("not a message index")


def _load(schema: str, references: Mapping[str, str]) -> tuple[Any, Any]:
    pool, files = DescriptorPool(), {}

    def add(name: str, text: str | None) -> Any:
        if name not in files:
            data = _built_in(name) if text is None else base64.b64decode(text, validate=True)
            files[name] = file = FileDescriptorProto.FromString(data)
            file.name = name
            for imported in file.dependency:
                add(imported, references.get(imported))
            pool.Add(file)
        return files[name]

    return add("<writer>", schema), pool


def _built_in(name: str) -> bytes:
    for folder, package in _BUILT_IN.items():
        if name.startswith(folder):
            module = package + name.removesuffix(".proto").replace("/", ".") + "_pb2"
            return bytes(importlib.import_module(module).DESCRIPTOR.serialized_pb)
    raise UnsupportedSchema(f"it imports {name}, which is not among its references")


class _Converters:
    """Unlike protobuf's own JSON, these keep zeros, 64-bit integers and the fields' own names."""

    def __init__(self) -> None:
        self._known: dict[str, Convert] = {
            "confluent.type.Decimal": _decimal,
            "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
        }

    def message(self, descriptor: Any) -> Convert:
        if descriptor.full_name in self._known:
            return self._known[descriptor.full_name]
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            inner = self._value(descriptor.fields[0])
            return lambda wrapper: inner(wrapper.value)
        if descriptor.file.package == "google.protobuf" and descriptor.name != "Any":
            return json_format.MessageToDict
        fields: list[tuple[str, bool, Convert]] = []

        def convert(message: Any) -> dict[str, Any]:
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

    def _field(self, field: Any) -> Convert:
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = self._value(field.message_type.fields_by_name["value"])
            return lambda entries: {str(key): value(entries[key]) for key in sorted(entries)}
        item = self._value(field)
        return (lambda items: list(map(item, items))) if field.is_repeated else item

    def _value(self, field: Any) -> Convert:
        if field.message_type:
            return self.message(field.message_type)
        if field.enum_type:
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        return single if field.type == Field.TYPE_FLOAT else double


def _decimal(number: Any) -> Decimal:
    if len(number.value) > _MAX_DIGITS:
        raise ValueError("too many digits")
    return Decimal(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}")
