"""Reading a JSON object that has one meaning, and that the audit log can hold.

Refused: a repeated key, deep nesting, and NUL, which PostgreSQL cannot keep in text.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import chain, compress, repeat
from operator import eq
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scorestream.errors import InvalidApplication

JsonValue = Any
JsonObject = dict[str, JsonValue]

MAX_NESTING = 32
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_MAX_NAME_CHARACTERS = 200
_FRAMED = "the message is not JSON. If it has a schema id, set SCORESTREAM_SCHEMA_REGISTRY_URL"
_ENCODED_TWICE = "the message is a JSON string, and must be an object: was it encoded twice?"
# Python's json.dumps writes these words, which JSON lacks. A model refuses infinity as text.
_CONSTANTS = {b"NaN": b"null", b"Infinity": b'"Infinity"', b"-Infinity": b'"-Infinity"'}
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity')
_BRACKET = ord("[")
_BACKSLASH = ord("\\")
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class ParsedBlock(NamedTuple):
    documents: list[JsonObject]
    lone_keys: set[str]
    """The key of each object, at any depth, that has just one member."""


class _Members(list[tuple[str, JsonValue]]):
    """An object's members, with any repeated key still there."""


def parse_object(payload: bytes) -> JsonObject:
    """Return the object in a message, or raise InvalidApplication with the cause."""
    payload = payload.removeprefix(BOM_UTF8)
    if b"NaN" in payload or b"Infinity" in payload:
        payload = _STRING_OR_CONSTANT.sub(lambda word: _CONSTANTS.get(word[0], word[0]), payload)
    try:
        document = _decode(payload)
    except UnicodeDecodeError:
        raise _malformed(None, "the message is not UTF-8") from None
    except msgspec.DecodeError as error:
        # msgspec names a byte or a path, and quotes no value.
        cause = _FRAMED if payload.startswith((b"\0", b"\1")) else str(error)
        raise _malformed(None, cause[:_MAX_NAME_CHARACTERS]) from None
    except RecursionError:
        raise _too_deep(None) from None
    if type(document) is str:
        raise _malformed(None, _ENCODED_TWICE)
    if type(document) is not dict:
        raise _malformed(None, "the message must be a JSON object")
    if _may_break_a_rule(payload, document):
        check_value(_with_repeated_keys(payload))
    return document


def parse_block(payloads: Sequence[bytes]) -> ParsedBlock | None:
    """Return what `parse_object` gives for each message, or None if any needs a closer look."""
    try:
        documents = list(map(_decode, payloads))
    except DECODE_ERRORS:
        return None
    if set(map(type, documents)) != {dict}:
        return None
    lone_keys = lone_keys_if_sound(payloads, documents)
    return None if lone_keys is None else ParsedBlock(documents, lone_keys)


def lone_keys_if_sound(
    payloads: Sequence[bytes], values: list[JsonValue], keys_outside: int = 0
) -> set[str] | None:
    """Return the key of each object with one member, or None if a message may break a rule.

    `values` are the parsed messages, or else members of them, beside which `keys_outside` keys
    were read. Every key in the text has a colon, and a parser drops a repeated key. So no key is
    repeated if as many keys were read as the text has colons that could follow one.
    """
    joined = b"".join(payloads)
    if _BACKSLASH in joined and b"\\u0000" in joined:
        return None
    text = np.frombuffer(joined, np.uint8)
    # A key's colon follows a quote or white space, unlike those in a time of day.
    colons = int(np.count_nonzero((text[1:] == ord(":")) & (text[:-1] <= ord('"'))))
    keys_unseen = colons - keys_outside
    arrays_unseen = int(np.count_nonzero(text == _BRACKET)) if _BRACKET in joined else 0
    lone_keys: set[str] = set()
    # One level is kept spare for empty objects, which have no keys, and one for the messages.
    for _ in range(MAX_NESTING - 2):
        objects = [value for value in values if type(value) is dict]
        arrays = [value for value in values if type(value) is list] if arrays_unseen else []
        sizes = list(map(len, objects))
        if 1 in sizes:
            lone_keys.update(*compress(objects, map(eq, sizes, repeat(1))))
        keys_unseen -= sum(sizes)
        arrays_unseen -= len(arrays)
        # A bracket within a string is never seen as an array.
        if keys_unseen == arrays_unseen == 0 or not (objects or arrays):
            return None if keys_unseen else lone_keys
        values = list(chain.from_iterable([*map(dict.values, objects), *arrays]))
    return None


def check_value(value: JsonValue, field: str | None = None, depth: int = 1) -> None:
    """Raise InvalidApplication if a parsed value breaks a rule. `field` is where it lies."""
    if isinstance(value, str) and "\0" in value:
        raise _malformed(field, f"{field} holds a NUL character")
    if not isinstance(value, list | dict):
        return
    if depth > MAX_NESTING:
        raise _too_deep(field)
    if not isinstance(value, _Members | dict):
        for item in value:
            check_value(item, field, depth + 1)
        return
    # Only these keys are named in an error. Any other may be an applicant's data.
    keys_are_fields = depth == 1 or (depth == 2 and field == "features")
    seen = set()
    for key, item in value.items() if isinstance(value, dict) else value:
        inner_field = key.replace("\0", "")[:_MAX_NAME_CHARACTERS] if keys_are_fields else field
        if key in seen:
            raise _malformed(inner_field, f"a key is repeated at {inner_field}")
        seen.add(key)
        check_value(key, inner_field)
        check_value(item, inner_field, depth + 1)


def _may_break_a_rule(payload: bytes, document: JsonObject) -> bool:
    """Cheap tests that clear most messages. A repeated key takes its colon with it."""
    if payload.count(b"[") + payload.count(b"{") > MAX_NESTING:
        return True
    if _BACKSLASH in payload and (b"\\u0000" in payload or b"\\u003" in payload):
        return True
    return _encode(document).count(b":") != payload.count(b":")


def _with_repeated_keys(payload: bytes) -> JsonValue:
    try:
        return json.loads(payload, object_pairs_hook=_Members, parse_int=str)
    except RecursionError:
        raise _too_deep(None) from None


def _malformed(field: str | None, message: str) -> InvalidApplication:
    return InvalidApplication("malformed_message", field, message)


def _too_deep(field: str | None) -> InvalidApplication:
    message = f"{field or 'the message'} is nested more than {MAX_NESTING} levels deep"
    return InvalidApplication("too_deep", field, message)
