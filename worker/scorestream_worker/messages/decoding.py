"""From messages' bytes to applications, or to the reason why each is none. No Kafka is needed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import NamedTuple, Protocol

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.batch import Application
from scorestream_worker.messages import envelopes
from scorestream_worker.messages.applications import readable_parts, to_applications
from scorestream_worker.messages.envelopes import NotAnApplication
from scorestream_worker.messages.mapping import EventMapping
from scorestream_worker.messages.partial_json import parse_partial
from scorestream_worker.messages.settings import MessageOptions
from scorestream_worker.messages.shapes import ShapeLearner
from scorestream_worker.messages.strict_json import JsonObject, parse_block, parse_object
from scorestream_worker.messages.unions import UnionWrappers

MAX_MESSAGE_BYTES = 256 * 1024

SUBMITTED = {"sender": "scorestream"}
"""How the messages of `submit` begin. They have our own shape, so no mapping applies to them."""
_SUBMITTED_PREFIX = b'{"sender":"scorestream",'

# Few enough to stay in the processor's cache, and for one odd message to slow few others.
_BLOCK_SIZE = 160

Converted = bytes | InvalidApplication
"""A message as JSON, or why it has no such form."""


class Converter(Protocol):
    def __call__(self, payloads: Sequence[bytes], /) -> Sequence[Converted]:
        """Return each of these messages, which are neither empty nor too large, as JSON."""


class Decoded(NamedTuple):
    """What a `Batch` holds besides its origin, in the same order."""

    applications: list[Application]
    """One for each message. A refused message's has what could be read, and blank ids."""
    unreadable: dict[int, InvalidApplication]
    skipped: set[int]
    """The indexes of deletions and tombstones, which are not applications."""


class ApplicationReader:
    """Reads messages in blocks. A block with anything odd in it is read again, one at a time."""

    def __init__(
        self, options: MessageOptions | None = None, default_model: str | None = None
    ) -> None:
        options = options or MessageOptions()
        mapping = EventMapping(options) if EventMapping.is_set(options) else None
        self._mapping = mapping
        self._default_model = default_model
        self._decimals = options.decimals
        self._learner = None if mapping or options.decimals else ShapeLearner()
        self._wrappers = UnionWrappers(options.union_types, mapping.keys if mapping else ())
        self._skips_tombstones = options.tombstones == "skip" or (
            options.tombstones is None and mapping is not None and mapping.reads_changes
        )

    def read(
        self,
        payloads: Sequence[bytes | None],
        *,
        event_ids: Mapping[int, str] | None = None,
        to_json: Converter | None = None,
    ) -> Decoded:
        """Read any bytes at all, without raising.

        `event_ids` has, by index, the id for a message that holds none. `to_json` is for messages
        that may be in another format.
        """
        decoded = Decoded([], {}, set())
        for start in range(0, len(payloads), _BLOCK_SIZE):
            block = payloads[start : start + _BLOCK_SIZE]
            texts = _as_json(block, to_json)
            ids = [event_ids.get(start + n) for n in range(len(block))] if event_ids else None
            if applications := self._read_block(texts, ids):
                decoded.applications.extend(applications)
                continue
            for payload, text, event_id in zip(block, texts, ids or repeat(None), strict=False):
                self._read_one(payload, text, event_id, decoded)
        return decoded

    def _read_block(
        self, texts: Sequence[Converted], event_ids: Sequence[str | None] | None
    ) -> list[Application] | None:
        """Return an application for every message, or None if any needs a closer look."""
        if set(map(type, texts)) != {bytes}:
            return None
        payloads: Sequence[bytes] = texts  # type: ignore[assignment]
        if self._mapping and any(map(bytes.startswith, payloads, repeat(_SUBMITTED_PREFIX))):
            return None
        learner = None if event_ids else self._learner
        shaped = learner.shape.read(payloads) if learner and learner.shape else None
        if shaped and not self._wrappers.any_among(shaped.lone_keys):
            return shaped.applications
        if (parsed := parse_block(payloads)) is None:
            return None
        events = parsed.documents
        if self._wrappers.any_among(parsed.lone_keys):
            events = list(map(self._wrappers.remove, events))
            learner = None
        members = list(chain.from_iterable(events)) if learner else []
        try:
            applications = self._applications(events, self._mapping, event_ids)
        except (InvalidApplication, NotAnApplication):
            return None
        if learner:
            learner.observe(members, applications)
        return applications

    def _read_one(
        self, payload: bytes | None, text: Converted, event_id: str | None, decoded: Decoded
    ) -> None:
        """Add one message's application to `decoded`, with its fault if it has one."""
        index = len(decoded.applications)
        json_text = text if isinstance(text, bytes) else payload or b""
        mapping = None if json_text.startswith(_SUBMITTED_PREFIX) else self._mapping
        try:
            if payload is None and self._skips_tombstones:
                raise NotAnApplication
            if isinstance(text, InvalidApplication):
                raise InvalidApplication(*text.args)
            event = self._wrappers.remove(parse_object(text))
            decoded.applications.extend(self._applications([event], mapping, [event_id]))
        except NotAnApplication:
            decoded.skipped.add(index)
            decoded.applications.append(readable_parts({}))
        except InvalidApplication as error:
            # A copy, since the traceback would keep the parsed message alive.
            decoded.unreadable[index] = InvalidApplication(*error.args)
            decoded.applications.append(self._readable_parts(json_text, mapping, event_id))

    def _applications(
        self,
        events: list[JsonObject],
        mapping: EventMapping | None,
        event_ids: Sequence[str | None] | None,
    ) -> list[Application]:
        if not envelopes.ENVELOPE_KEYS.isdisjoint(chain.from_iterable(events)):
            for event in events:
                envelopes.refuse_deletion(event)
            events = [envelopes.open_envelope(each, is_mapped=bool(mapping)) for each in events]
        if mapping:
            mapping.apply(events)
        self._fill_defaults(events, event_ids)
        applications = to_applications(events)
        if self._decimals:
            for event, application in zip(events, applications, strict=True):
                if event.get("sender") != SUBMITTED["sender"]:
                    envelopes.read_decimals(application.features, self._decimals)
        return applications

    def _fill_defaults(
        self, events: list[JsonObject], event_ids: Sequence[str | None] | None
    ) -> None:
        if self._default_model:
            for event in events:
                if event.get("model") is None:
                    event["model"] = self._default_model
        if event_ids:
            for event, event_id in zip(events, event_ids, strict=True):
                if event.get("event_id") is None:
                    event["event_id"] = event_id

    def _readable_parts(
        self, text: bytes, mapping: EventMapping | None, event_id: str | None
    ) -> Application:
        event = parse_partial(text)
        with suppress(InvalidApplication, RecursionError):
            event = self._wrappers.remove(event)
            event = envelopes.open_envelope(event, is_mapped=bool(mapping))
        if mapping:
            event = mapping.readable_parts(event)
        if event_id or any(event.get(id) is not None for id in ("application_id", "event_id")):
            self._fill_defaults([event], [event_id])
        return readable_parts(event)


def _as_json(payloads: Sequence[bytes | None], to_json: Converter | None) -> Sequence[Converted]:
    """Return each message as JSON within the limit of size, or why it is not that."""
    checked = _within_limits(payloads)
    if to_json is None:
        return checked
    converted = iter(to_json([each for each in checked if isinstance(each, bytes)]))
    return _within_limits([next(converted) if isinstance(x, bytes) else x for x in checked])


def _within_limits(payloads: Sequence[Converted | None]) -> Sequence[Converted]:
    if set(map(type, payloads)) == {bytes}:
        texts: Sequence[bytes] = payloads  # type: ignore[assignment]
        if all(texts) and max(map(len, texts)) <= MAX_MESSAGE_BYTES:
            return texts
    return list(map(_within_limit, payloads))


def _within_limit(payload: Converted | None) -> Converted:
    if not payload:
        return InvalidApplication("empty_message", None, "the message has no value")
    if isinstance(payload, bytes) and len(payload) > MAX_MESSAGE_BYTES:
        return too_large(len(payload))
    return payload


def too_large(length: int) -> InvalidApplication:
    message = f"the message has {length} bytes; the limit is {MAX_MESSAGE_BYTES}"
    return InvalidApplication("too_large", None, message)
