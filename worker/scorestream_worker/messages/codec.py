"""The lender's formats, event shape and headers, between Kafka and our own messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream_registry.audit.batch import Batch, Headers, Source
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES, decode, parse_partial
from scorestream_worker.messages.headers import PassedHeaders
from scorestream_worker.messages.mapping import EventMapping
from scorestream_worker.messages.settings import MessageSettings
from scorestream_worker.messages.strict_json import parse_object
from scorestream_worker.settings import Topics

if TYPE_CHECKING:
    from scorestream_worker.messages.schema_registry.client import SchemaRegistry

Keyed = tuple[str | None, bytes | None]

SUBMITTED = {"sender": "scorestream"}
"""How the messages of `submit` begin. They have our own shape, so no mapping applies to them."""
_SUBMITTED = b'{"sender":"scorestream",'
_SCHEMA_ID_HEADER = "__value_schema_id"
_SCHEMAS = {"decisions": "decision", "dead_letters": "dead-letter"}


class Decoder:
    def __init__(self, settings: MessageSettings, default_model: str | None) -> None:
        options, self._default_model = settings.options, default_model
        self._mapping = EventMapping(options) if EventMapping.is_set(options) else None
        self._writers = None
        if settings.registry:
            registry = _connect(settings)
            from scorestream_worker.messages.schema_registry.framing import Writers

            self._writers = Writers(registry)

    def decode(self, source: Source) -> Batch:
        """Raises Outage, and makes no dead letter, if a schema is needed and cannot be had."""
        if source.headers:
            payloads = list(map(self._framed, source.payloads, source.headers))
            source = replace(source, payloads=payloads)
        if self._writers:
            self._writers.learn(source.payloads)
        to_json = self._writers.to_json if self._writers else None
        read = self._read_mapped if self._mapping else parse_object
        return decode(source, self._default_model, to_json, read, self._read_ids)

    def _framed(self, payload: bytes | None, headers: Headers | None) -> bytes | None:
        """A schema id in a header joins the bytes, so that a dead letter can be read again."""
        for name, value in headers or ():
            if name == _SCHEMA_ID_HEADER and value and payload is not None:
                is_plain = not self._writers and payload.startswith(b"{")
                return payload if is_plain else value + payload
        return payload

    def _read_mapped(self, payload: bytes) -> dict[str, Any]:
        if self._mapping and not payload.startswith(_SUBMITTED):
            return self._mapping.apply(parse_object(payload))
        return parse_object(payload)

    def _read_ids(self, payload: bytes) -> dict[str, Any]:
        if self._writers and len(payload) <= MAX_MESSAGE_BYTES:
            with suppress(InvalidApplication):
                payload = self._writers.to_json(payload)
        event = parse_partial(payload)
        if self._mapping and not payload.startswith(_SUBMITTED):
            return self._mapping.ids(event)
        return event


class Encoder:
    def __init__(self, settings: MessageSettings, topics: Topics) -> None:
        self._passed = PassedHeaders(settings.options.headers)
        self._writers: dict[str, Callable[[bytes], bytes]] = {}
        if (output := settings.options.output) != "json":
            registry = _connect(settings)
            from scorestream_worker.messages.schema_registry.framing import writer

            for purpose, name in _SCHEMAS.items():
                self._writers[purpose] = writer(registry, output, name, topics.name(purpose))

    def encode(self, purpose: str, messages: Iterable[Keyed]) -> Iterable[Keyed]:
        """Our JSON messages for this topic, in the output format."""
        if (write := self._writers.get(purpose)) is None:
            return messages
        return ((key, value and write(value)) for key, value in messages)

    def headers(self, source: Source, places: Iterable[int]) -> Iterator[Headers] | None:
        """The headers for the answers to these messages."""
        return (self._passed.of(source.headers[p]) for p in places) if source.headers else None


def _connect(settings: MessageSettings) -> "SchemaRegistry":
    if not settings.registry.get("url"):
        raise ScorestreamError(
            "set SCORESTREAM_SCHEMA_REGISTRY_URL: [schema_registry] and [messages] output need it"
        )
    try:
        import scorestream_worker.messages.schema_registry.framing  # noqa: F401
        from scorestream_worker.messages.schema_registry.client import SchemaRegistry
    except ImportError:
        raise ScorestreamError(
            "a Schema Registry needs the extra: pip install '.[schema-registry]'"
        ) from None
    return SchemaRegistry(settings.registry)
