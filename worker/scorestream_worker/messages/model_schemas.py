"""The application that one model takes, as JSON Schema, Avro or Protobuf, for its producers.

In each, any input may be left out or null, and is then missing.
"""

import re
import zlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import msgspec

from scorestream.errors import ScorestreamError
from scorestream.scoring import Input, Model

Schema = dict[str, Any]
SchemaFormat = Literal["json-schema", "avro", "proto"]

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Protobuf reserves 19,000 to 19,999. These numbers take three bytes.
_FEATURE_NUMBERS = range(20_000, 262_144)


class _Field(NamedTuple):
    """`type` is string, double, or the name of a record."""

    name: str
    type: str
    kind: Literal["required", "optional", "repeated"] = "optional"


_PERSON = [_Field("language", "string"), _Field("credit_report", "CreditReport", "repeated")]
# Each record comes before those that use it. Add new fields last, since Protobuf numbers them.
_RECORDS = {
    "Bureau": [
        _Field("name", "string", "required"),
        _Field("address", "string"),
        _Field("phone", "string"),
    ],
    "ScoreRange": [_Field("min", "double"), _Field("max", "double")],
    "CreditReport": [
        _Field("bureau", "Bureau", "required"),
        _Field("score", "double"),
        _Field("score_range", "ScoreRange"),
        _Field("date", "string"),
        _Field("provider", "string"),
        _Field("key_factors", "string", "repeated"),
    ],
    "Applicant": [_Field("applicant_id", "string", "required"), *_PERSON],
    "Application": [
        _Field("event_id", "string", "required"),
        _Field("application_id", "string", "required"),
        _Field("model", "string"),
        _Field("features", "Features", "required"),
        _Field("submitted_at", "string"),
        _Field("applicant_id", "string"),
        *_PERSON,
        _Field("applicants", "Applicant", "repeated"),
    ],
}


def schema_text(name: str | None, model: Model, format: SchemaFormat) -> str:
    """Return the text of a schema file. `name` is the model's in the registry, if it has one."""
    if format == "proto":
        return "\n".join(_proto_lines(model)) + "\n"
    schema = json_schema(name, model) if format == "json-schema" else _avro(model)
    return msgspec.json.format(msgspec.json.encode(schema)).decode() + "\n"


def published_schema(message: Literal["application", "decision", "dead-letter"]) -> Schema:
    """Return the JSON Schema that ships with the package."""
    text = (files("scorestream.worker") / "schemas" / f"{message}.schema.json").read_bytes()
    return msgspec.json.decode(text, type=Schema)


def json_schema(name: str | None, model: Model) -> Schema:
    """Return the application's JSON Schema, with the model's inputs as its features."""
    schema = published_schema("application")
    properties = schema["properties"]
    properties["features"]["properties"] = {each.name: _json_type(each) for each in model.inputs}
    if name:
        properties["model"] |= {"enum": [name, None]}
    return schema


def _json_type(input: Input) -> Schema:
    schema: Schema = {"type": ["number" if input.numeric else "string", "null"]}
    # A card may have a catch-all, so these are not the only values that it takes.
    if input.categories and not input.numeric:
        schema["examples"] = list(input.categories)
    return schema


def _features(model: Model, format_name: str) -> list[_Field]:
    """The inputs, and the other features that the audit log keeps."""
    numeric = {each.name for each in model.inputs if each.numeric}
    for name in model.stored_fields:
        if not _IDENTIFIER.fullmatch(name):
            raise ScorestreamError(
                f"{format_name} cannot have a field named {name!r}: use --format json-schema, or"
                " give it another name in your own schema and place it under [messages.inputs]"
            )
    return [_Field(name, "double" if name in numeric else "string") for name in model.stored_fields]


def _avro(model: Model) -> Schema:
    undefined = {"Features": _features(model, "Avro"), **_RECORDS}

    def type_of(name: str) -> Schema | str:
        """Avro defines a record where it is first used."""
        if name not in undefined:
            return name
        fields = [field_of(field) for field in undefined.pop(name)]
        return {"type": "record", "name": name, "namespace": "scorestream", "fields": fields}

    def field_of(field: _Field) -> Schema:
        own = type_of(field.type)
        if field.kind == "required":
            return {"name": field.name, "type": own}
        present = {"type": "array", "items": own} if field.kind == "repeated" else own
        return {"name": field.name, "type": ["null", present], "default": None}

    schema = type_of("Application")
    assert isinstance(schema, dict)
    return schema


def _proto_lines(model: Model) -> Iterator[str]:
    yield from ('syntax = "proto3";', "", "package scorestream;")
    # A serializer writes the first message of a file most briefly.
    for name, fields in reversed(_RECORDS.items()):
        yield from _proto_message(name, dict(enumerate(fields, start=1)))
    yield from _proto_message("Features", _numbered_by_name(_features(model, "Protobuf")))


def _numbered_by_name(fields: list[_Field]) -> dict[int, _Field]:
    """A feature's number follows from its name, so that later versions' schemas are compatible."""
    numbered: dict[int, _Field] = {}
    for field in fields:
        number = _FEATURE_NUMBERS[zlib.crc32(field.name.encode()) % len(_FEATURE_NUMBERS)]
        while number in numbered:
            number += 1
        numbered[number] = field
    return numbered


def _proto_message(name: str, fields: dict[int, _Field]) -> Iterator[str]:
    yield from ("", f"message {name} {{")
    for number, field in fields.items():
        # Without `optional`, a number that was not set would arrive as zero.
        label = "" if field.kind == "required" else f"{field.kind} "
        yield f"  {label}{field.type} {field.name} = {number};"
    yield "}"
