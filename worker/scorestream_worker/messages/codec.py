"""The lender's formats, event shape and headers, between Kafka and our own messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream_registry.audit.batch import Batch, UnreadBatch
from scorestream_registry.audit.origins import Headers, KafkaOrigin, Oversized, within
from scorestream_worker.messages import headers as header_names
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES, ApplicationReader
from scorestream_worker.messages.headers import PassedHeaders
from scorestream_worker.messages.settings import MessageSettings
from scorestream_worker.settings import Topics

if TYPE_CHECKING:
    from scorestream_worker.messages.schema_registry.client import SchemaRegistry

Keyed = tuple[str | None, bytes | None]
"""A Kafka message's key and value. With no value, there is nothing to publish."""

KEPT_PREFIX_BYTES = 1024
"""How much of a message that is too large goes into its dead letter."""

_SCHEMA_NAMES = {"decisions": "decision", "dead_letters": "dead-letter"}
_UNREADABLE_BATCH = InvalidApplication(
    "unreadable_batch",
    None,
    "the Kafka record batch that holds this message could not be opened, as when it decompresses "
    "to over 100 MB: its producer must send the message again",
)


class Decoder:
    def __init__(self, settings: MessageSettings, default_model: str | None) -> None:
        self._reader = ApplicationReader(settings.options, default_model)
        self._schemas = None
        if settings.registry:
            registry = _connect(settings)
            from scorestream_worker.messages.schema_registry.framing import WriterSchemas

            self._schemas = WriterSchemas(registry)

    def decode(self, origin: KafkaOrigin, unopened: Set[int] = frozenset()) -> Batch:
        """Return the batch, read at once. It raises as `decode_later` does."""
        return self.decode_later(origin, unopened).whole()

    def decode_later(self, origin: KafkaOrigin, unopened: Set[int] = frozenset()) -> UnreadBatch:
        """Return the batch. `unopened` has the indexes of messages that Kafka could not give.

        Raises Outage, and makes no dead letter, if a schema is needed and cannot be had.
        """
        event_ids: dict[int, str] = {}
        if origin.headers:
            origin = self._with_headers_read(origin, event_ids)
        if self._schemas:
            self._schemas.learn(origin.payloads, origin.topic)
        unreadable = dict.fromkeys(unopened, _UNREADABLE_BATCH)

        def read(part: slice) -> Batch:
            return self._read(origin.part(part), within(part, event_ids), within(part, unreadable))

        return UnreadBatch(origin, len(origin.payloads), read)

    def _read(
        self,
        origin: KafkaOrigin,
        event_ids: Mapping[int, str],
        unopened: dict[int, InvalidApplication],
    ) -> Batch:
        to_json = self._schemas.to_json if self._schemas else None
        decoded = self._reader.read(origin.payloads, event_ids=event_ids, to_json=to_json)
        unreadable = decoded.unreadable | unopened
        origin = _with_oversized_cut(origin, unreadable)
        return Batch(origin, decoded.applications, unreadable, decoded.skipped - unopened.keys())

    def _with_headers_read(self, origin: KafkaOrigin, event_ids: dict[int, str]) -> KafkaOrigin:
        """Return the origin with what its headers say, and add CloudEvents' ids to `event_ids`."""
        payloads = list(origin.payloads)
        redriven = {}
        for index, headers in enumerate(origin.headers):
            for name, value in headers or ():
                if not value:
                    continue
                if name == header_names.SCHEMA_ID:
                    payloads[index] = self._framed(origin.payloads[index], value)
                elif name == header_names.CLOUD_EVENT_ID:
                    with suppress(UnicodeDecodeError):
                        event_ids[index] = value.decode().replace("\0", "")
                elif name == header_names.REDRIVEN:
                    with suppress(ValueError):
                        redriven[index] = bytes.fromhex(value.decode())
        return replace(origin, payloads=payloads, redriven=redriven)

    def _framed(self, payload: bytes | None, schema_id: bytes) -> bytes | None:
        """A schema id in a header joins the bytes, so that a dead letter can be read again."""
        if payload is None or len(payload) > MAX_MESSAGE_BYTES:
            return payload
        is_plain_json = not self._schemas and payload.startswith(b"{")
        return payload if is_plain_json else schema_id + payload


class Encoder:
    def __init__(self, settings: MessageSettings, topics: Topics) -> None:
        self._passed = PassedHeaders(settings.options.headers)
        self._writers: dict[str, Callable[[bytes], bytes]] = {}
        if (output := settings.options.output) != "json":
            registry = _connect(settings)
            from scorestream_worker.messages.schema_registry.framing import writer

            for purpose, name in _SCHEMA_NAMES.items():
                self._writers[purpose] = writer(registry, output, name, topics.name(purpose))

    def encode(self, purpose: str, messages: Iterable[Keyed]) -> Iterable[Keyed]:
        """Return our JSON messages for this topic, in the output format."""
        if (write := self._writers.get(purpose)) is None:
            return messages
        return ((key, value and write(value)) for key, value in messages)

    def headers(self, origin: KafkaOrigin, indexes: Iterable[int]) -> Iterator[Headers] | None:
        """Return the headers for the answers to these messages."""
        if not origin.headers:
            return None
        return (self._passed.of(origin.headers[index]) for index in indexes)


def _with_oversized_cut(origin: KafkaOrigin, refused: Iterable[int]) -> KafkaOrigin:
    """Stored whole, a huge message would break every tool that reads its row."""
    whole = {
        index: payload
        for index in refused
        if (payload := origin.payloads[index]) and len(payload) > MAX_MESSAGE_BYTES
    }
    if not whole:
        return origin
    payloads = list(origin.payloads)
    oversized = {}
    for index, payload in whole.items():
        payloads[index] = payload[:KEPT_PREFIX_BYTES]
        oversized[index] = Oversized(len(payload), sha256(payload).digest())
    return replace(origin, payloads=payloads, oversized=oversized)


def _connect(settings: MessageSettings) -> "SchemaRegistry":
    """Its libraries are an extra, so nothing imports them before this has found them."""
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
