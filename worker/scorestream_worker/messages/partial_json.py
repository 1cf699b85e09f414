"""Reading what can be read of a refused message, so that its dead letter says whose it is.

The sender needs the ids to find the application, and an erasure needs them to find the bytes.
"""

import json
import re
from codecs import BOM_UTF8
from contextlib import suppress

import msgspec

from scorestream_worker.messages.strict_json import JsonObject

# Parsed JSON takes up to thirty times the room of its text, so larger messages are read in part.
_WHOLE_BYTES = 1024 * 1024
_MEMBER_BYTES = 256 * 1024
_UNREADABLE = (ValueError, RecursionError)
_KEY = re.compile(r'\s*[{,]\s*"([^"\\]*)"\s*:\s*')
_END_OF_MEMBER = re.compile(r"\s*[,}]")
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_next_value = json.JSONDecoder().raw_decode


def parse_partial(payload: bytes) -> JsonObject:
    """Return the readable members of a message's outermost object. Never raises."""
    payload = payload[:_WHOLE_BYTES].removeprefix(BOM_UTF8)
    if payload.startswith(b'"'):
        with suppress(*_UNREADABLE):
            payload = msgspec.json.decode(payload, type=str).encode()
    try:
        members = _decode_members(payload)
    except _UNREADABLE:
        return _members_before_damage(payload[:_MEMBER_BYTES])
    document = {}
    for name, text in members.items():
        with suppress(*_UNREADABLE):
            document[name] = msgspec.json.decode(text) if len(text) <= _MEMBER_BYTES else None
    return document


def _members_before_damage(payload: bytes) -> JsonObject:
    text = payload.decode(errors="surrogateescape")
    document = {}
    position = 0
    while key := _KEY.match(text, position):
        try:
            value, position = _decode_next_value(text, key.end())
        except _UNREADABLE:
            break
        # A number at the very end may have lost digits.
        if _END_OF_MEMBER.match(text, position):
            with suppress(*_UNREADABLE):
                # This drops text that is not Unicode, and turns NaN into null.
                document[key[1]] = msgspec.json.decode(msgspec.json.encode(value))
    return document
