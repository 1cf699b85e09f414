"""Confluent's wire format: a byte, a schema's id or GUID, and then the message."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from uuid import UUID

import grpc_tools  # type: ignore[import-untyped]
from confluent_kafka.schema_registry import Schema

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream_worker.messages.decoding import Converted
from scorestream_worker.messages.schema_registry import avro, avro_output, protobuf
from scorestream_worker.messages.schema_registry.client import (
    NotFound,
    RegistryRefusal,
    SchemaRegistry,
)
from scorestream_worker.messages.schema_registry.values import Transcode, UnsupportedSchema

MAX_MISSES_PER_BATCH = 10
_PAUSE_AFTER_MISS_SECONDS = 0.05
_REMEMBER_MISSES_SECONDS = 5
_MAX_SCHEMAS = 200
# By a message's first byte: 0 is followed by an id, and 1 by a GUID.
_FRAME_BYTES = (5, 17)
_READERS: dict[str, Callable[[str, Mapping[str, str]], Transcode]] = {
    "AVRO": avro.AvroReader,
    "PROTOBUF": protobuf.reader,
}
_TIMESTAMP_FILE = "google/protobuf/timestamp.proto"


class WriterSchemas:
    """The schemas that messages were written with. Each is fetched once."""

    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._readers: dict[bytes, Transcode] = {}
        self._refusals: dict[bytes, tuple[str, str]] = {}
        self._forget_at = 0.0

    def learn(self, payloads: Iterable[bytes | None], topic: str) -> None:
        """Fetch the schemas that a batch needs, or raise Outage.

        Garbage names ids at random. So that a flood of it is no flood of requests, only so many
        misses are made for a batch, and the likeliest ids go first: the most used, then the lowest.
        """
        if time.monotonic() > self._forget_at:
            self._refusals.clear()
            self._forget_at = time.monotonic() + _REMEMBER_MISSES_SECONDS
        if len(self._readers) > _MAX_SCHEMAS:
            self._readers.clear()
        uses = Counter(each[: _FRAME_BYTES[each[0]]] for each in payloads if each and each[0] < 2)
        new = uses.keys() - self._readers.keys() - self._refusals.keys()
        misses = 0
        for frame in sorted(new, key=lambda frame: (-uses[frame], frame)):
            if misses < MAX_MISSES_PER_BATCH and _is_whole(frame) and not self._fetch(frame, topic):
                misses += 1
                time.sleep(_PAUSE_AFTER_MISS_SECONDS)

    def to_json(self, payloads: Sequence[bytes]) -> Sequence[Converted]:
        """Return messages of the batch just learnt as JSON. One without a frame is JSON already."""
        return list(map(self._one_to_json, payloads))

    def _one_to_json(self, payload: bytes) -> Converted:
        if not (frame := _frame(payload)):
            return payload
        if (transcode := self._readers.get(frame)) is None:
            return self._refusal(frame)
        # Bad bytes make the libraries raise errors of every kind, and some quote the bytes.
        with suppress(Exception):
            if text := transcode(payload[len(frame) :]):
                return text
        message = f"the message does not fit its schema, {_id(frame)}"
        return InvalidApplication("malformed_message", None, message)

    def _fetch(self, frame: bytes, topic: str) -> bool:
        """Return whether the registry has the schema."""
        try:
            schema, references = self._registry.schema(_id(frame), f"{topic}-value")
        except NotFound:
            message = "the Schema Registry lacks the message's schema, or one that it refers to"
            self._refusals[frame] = "unknown_schema", message
            return False
        try:
            self._readers[frame] = _reader(schema, references)
        except ScorestreamError:
            raise
        except Exception as error:
            cause = error if isinstance(error, UnsupportedSchema) else "it cannot be parsed"
            self._refusals[frame] = "unsupported_schema", f"schema {_id(frame)}: {cause}"[:300]
        return True

    def _refusal(self, frame: bytes) -> InvalidApplication:
        if not _is_whole(frame):
            return InvalidApplication("malformed_message", None, "the message has no schema id")
        # The id is not named: in a message that is not framed after all, it is a piece of data.
        unasked = "the message's schema was not looked up, amid a flood of unknown ids: redrive it"
        code, message = self._refusals.get(frame, ("unknown_schema", unasked))
        return InvalidApplication(code, None, message)


def writer(registry: SchemaRegistry, output: str, name: str, topic: str) -> Transcode:
    """Return a function from our JSON message of this name to the output format.

    The schema is found or registered under the topic's subject.
    """
    ours = files("scorestream.worker") / "schemas"
    subject = f"{topic}-value"
    transcode: Transcode
    if output == "json-schema":
        id = registry.id_of(subject, (ours / f"{name}.schema.json").read_text("utf-8"), "JSON")
        transcode = bytes
    elif output == "avro":
        text = (ours / f"{name}.avsc").read_text("utf-8")
        id = registry.id_of(subject, text, "AVRO")
        transcode = avro_output.writer(text)
    else:
        text = (ours / f"{name}.proto").read_text("utf-8")
        id = _protobuf_id(registry, subject, text)
        transcode = protobuf.writer(text)
    frame = b"\0" + id.to_bytes(4)
    return lambda message: frame + transcode(message)


def _protobuf_id(registry: SchemaRegistry, subject: str, text: str) -> int:
    """Node's client knows no file by itself, so an import is listed as a reference if it may be."""
    if _TIMESTAMP_FILE in text:
        timestamp = (files(grpc_tools) / "_proto" / _TIMESTAMP_FILE).read_text("utf-8")
        with suppress(RegistryRefusal):
            reference = registry.reference_to(_TIMESTAMP_FILE, timestamp)
            return registry.id_of(subject, text, "PROTOBUF", [reference])
    return registry.id_of(subject, text, "PROTOBUF")


def _reader(schema: Schema, references: dict[str, str]) -> Transcode:
    rules = schema.rule_set
    applied = [*(rules.domain_rules or ()), *(rules.encoding_rules or ())] if rules else []
    if any("ENCRYPT" in (rule.type or "") for rule in applied):
        raise UnsupportedSchema("its rules encrypt the data, and ciphertext cannot be scored")
    if schema.schema_type == "JSON":
        return bytes
    return _READERS[schema.schema_type or "AVRO"](schema.schema_str or "", references)


def _frame(payload: bytes) -> bytes:
    """Return the bytes that name a message's schema. JSON has none."""
    return payload[: _FRAME_BYTES[payload[0]]] if payload[0] < len(_FRAME_BYTES) else b""


def _is_whole(frame: bytes) -> bool:
    """Ids are positive 32-bit integers."""
    return len(frame) == _FRAME_BYTES[frame[0]] and (frame[0] == 1 or frame[1] < 0x80)


def _id(frame: bytes) -> int | UUID:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:])
