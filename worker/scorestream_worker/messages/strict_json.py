"""Reading a JSON object that has one meaning, and that the audit log can hold."""

import json
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from scorestream.errors import InvalidApplication

MAX_NESTING = 32

_FRAMED = "the message is not JSON. If it has a schema id, set SCORESTREAM_SCHEMA_REGISTRY_URL"
_BRACKET, _BACKSLASH = b"[\\"
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class _Pairs(list[tuple[str, Any]]):
    """An object's members, with any repeated key still there."""


def parse_object(payload: bytes) -> dict[str, Any]:
    try:
        document = _decode(payload)
    except UnicodeDecodeError:
        raise InvalidApplication("malformed_message", None, "the message is not UTF-8") from None
    except msgspec.DecodeError as error:
        if payload.startswith(BOM_UTF8) and not payload.startswith(BOM_UTF8 * 2):
            return parse_object(payload.removeprefix(BOM_UTF8))
        if payload.startswith((b"\0", b"\1")):
            raise InvalidApplication("malformed_message", None, _FRAMED) from None
        # msgspec names a byte or a path, and quotes no value.
        raise InvalidApplication("malformed_message", None, _short(str(error))) from None
    except RecursionError:
        raise _too_deep(None) from None
    if type(document) is not dict:
        raise InvalidApplication("malformed_message", None, "the message must be a JSON object")
    if _doubtful(payload, document):
        check_value(_with_repeats(payload))
    return document


def parse_flat(payloads: Sequence[bytes]) -> list[dict[str, Any]] | None:
    """What `parse_object` gives for each, if a few counts over them all can vouch for that."""
    joined = b"".join(payloads)
    text = np.frombuffer(joined, np.uint8)
    if _BRACKET in joined or _BACKSLASH in joined:
        return None
    if np.count_nonzero(text == ord("{")) != 2 * len(payloads):
        return None
    try:
        documents = list(map(_decode, payloads))
        keys = sum(map(dict.__len__, chain(documents, map(itemgetter("features"), documents))))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError, TypeError):
        return None
    # A key's colon follows a quote or white space, unlike those in a time of day.
    colons = np.count_nonzero((text[1:] == ord(":")) & (text[:-1] <= ord('"')))
    return documents if colons == keys else None


def check_value(value: Any, name: str | None = None, depth: int = 1) -> None:
    """Refuse deep nesting, a repeated key, and NUL, which PostgreSQL cannot hold in text."""
    if isinstance(value, str) and "\0" in value:
        raise InvalidApplication("malformed_message", name, f"{name} holds a NUL character")
    if not isinstance(value, list | dict):
        return
    if depth > MAX_NESTING:
        raise _too_deep(name)
    if not isinstance(value, _Pairs | dict):
        for item in value:
            check_value(item, name, depth + 1)
        return
    seen = set()
    for key, item in value.items() if isinstance(value, dict) else value:
        # Any other key may be data.
        is_field = depth == 1 or (depth == 2 and name == "features")
        field = _short(key.replace("\0", "")) if is_field else name
        if key in seen:
            raise InvalidApplication("malformed_message", field, f"a key is repeated at {field}")
        seen.add(key)
        check_value(key, field)
        check_value(item, field, depth + 1)


def _doubtful(payload: bytes, document: dict[str, Any]) -> bool:
    """Cheap tests that clear most messages. A repeated key takes its colon with it."""
    if payload.count(b"[") + payload.count(b"{") > MAX_NESTING:
        return True
    if _BACKSLASH in payload and (b"\\u0000" in payload or b"\\u003" in payload):
        return True
    return _encode(document).count(b":") != payload.count(b":")


def _with_repeats(payload: bytes) -> Any:
    try:
        return json.loads(payload, object_pairs_hook=_Pairs, parse_int=str)
    except RecursionError:
        raise _too_deep(None) from None


def _too_deep(name: str | None) -> InvalidApplication:
    message = f"{name or 'the message'} is nested more than {MAX_NESTING} levels deep"
    return InvalidApplication("too_deep", name, message)


def _short(text: str) -> str:
    return text[:200]
