"""From a message's bytes to an application, or to the reason why it is none."""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.batch import (
    MAX_ID_CHARACTERS,
    YEARS,
    Application,
    Batch,
    Source,
    submission_time,
)
from scorestream_worker.messages.strict_json import check_value, parse_flat, parse_object

MAX_MESSAGE_BYTES = 256 * 1024

# Few enough to stay in the processor's cache, and for one odd message to slow few others.
_BLOCK = 100
_REQUIRED = ("event_id", "application_id", "model")
_IDS = (*_REQUIRED, "applicant_id")

Read = Callable[[bytes], dict[str, Any]]


def parse_partial(payload: bytes) -> dict[str, Any]:
    """A refused message may still say whose it is, which its sender and an erasure both need."""
    try:
        members = msgspec.json.decode(payload, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}
    document = {}
    for name, raw in members.items():
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            document[name] = msgspec.json.decode(raw) if len(raw) <= MAX_MESSAGE_BYTES else None
    return document


def decode(
    source: Source,
    default_model: str | None,
    to_json: Callable[[bytes], bytes] | None = None,
    read: Read = parse_object,
    read_ids: Read = parse_partial,
) -> Batch:
    """`read` gives JSON in our own shape. `read_ids` does what it can for a refused message."""
    applications: list[Application] = []
    unreadable = {}
    for start in range(0, len(source.payloads), _BLOCK):
        block: list[Any] = source.payloads[start : start + _BLOCK]
        if to_json:
            block = [_converted(payload, to_json) for payload in block]
        if read is parse_object and (ordinary := _all_ordinary(block, default_model)):
            applications += ordinary
            continue
        for place, text in enumerate(block, start):
            payload = source.payloads[place]
            document: dict[str, Any] = {}
            try:
                _sized(payload)
                if isinstance(text, InvalidApplication):
                    raise InvalidApplication(*text.args)
                document = read(text)
                applications.append(_application(_with_model(document, default_model)))
            except InvalidApplication as error:
                unreadable[place] = InvalidApplication(*error.args)
                ids = document or (read_ids(payload) if payload else {})
                applications.append(_readable_parts(ids))
    return Batch(source, applications, unreadable)


def _sized(payload: bytes | None) -> bytes:
    if not payload:
        raise InvalidApplication("empty_message", None, "the message has no value")
    if len(payload) > MAX_MESSAGE_BYTES:
        message = f"the message has {len(payload)} bytes; the limit is {MAX_MESSAGE_BYTES}"
        raise InvalidApplication("too_large", None, message)
    return payload


def _converted(
    payload: bytes | None, to_json: Callable[[bytes], bytes]
) -> bytes | InvalidApplication:
    try:
        text = to_json(_sized(payload))
        return text and _sized(text)
    except InvalidApplication as error:
        return InvalidApplication(*error.args)


def _all_ordinary(payloads: list[Any], default_model: str | None) -> list[Application] | None:
    """The usual case, in a few calls for the whole block. None if any needs a closer look."""
    if set(map(type, payloads)) != {bytes} or max(map(len, payloads)) > MAX_MESSAGE_BYTES:
        return None
    if (documents := parse_flat(payloads)) is None:
        return None
    if default_model:
        documents = [_with_model(document, default_model) for document in documents]
    try:
        applications = msgspec.convert(documents, list[Application])
    except msgspec.ValidationError:
        return None
    times = filter(None, map(attrgetter("submitted_at"), applications))
    return applications if all(moment.year in YEARS for moment in times) else None


def _with_model(document: dict[str, Any], default_model: str | None) -> dict[str, Any]:
    if default_model and document.get("model") is None:
        document["model"] = default_model
    return document


def _application(document: dict[str, Any]) -> Application:
    try:
        application = msgspec.convert(document, Application)
    except msgspec.ValidationError:
        return _field_by_field(document)
    submitted = application.submitted_at
    if type(application.features) is not dict or (submitted and submitted.year not in YEARS):
        return _field_by_field(document)
    return application


def _field_by_field(document: dict[str, Any]) -> Application:
    """Accepts an integer id, a blank optional field and a plain date, and names any fault."""
    ids: dict[str, Any] = {n: _id(document, n) for n in (*_IDS, "language")}
    for name in _REQUIRED:
        if ids[name] is None:
            raise InvalidApplication("missing_field", name, f"the message has no {name}")
    features, report = document.get("features"), document.get("credit_report")
    if features is None:
        raise InvalidApplication("missing_field", "features", "the message has no features")
    for name, value in (("features", features), ("credit_report", report)):
        if not isinstance(value, dict | None):
            raise InvalidApplication("invalid_field", name, f"{name} must be an object")
    submitted_at = submission_time(document.get("submitted_at"))
    return Application(**ids, features=features, submitted_at=submitted_at, credit_report=report)


def _id(document: dict[str, Any], name: str) -> str | None:
    value = document.get(name)
    if value is None or value == "":
        return None
    text = str(value) if type(value) is int and abs(value) < 10**MAX_ID_CHARACTERS else value
    if not isinstance(text, str) or len(text) > MAX_ID_CHARACTERS or "\0" in text:
        message = f"{name} must be text of at most {MAX_ID_CHARACTERS} characters"
        raise InvalidApplication("invalid_field", name, message)
    return text


def _readable_parts(document: dict[str, Any]) -> Application:
    """All that a notice would need, should an underwriter decline this application by hand."""
    application = Application("", "", "", {})
    for name in (*_IDS, "language"):
        with suppress(InvalidApplication):
            setattr(application, name, _id(document, name) or "")
    with suppress(InvalidApplication):
        application.submitted_at = submission_time(document.get("submitted_at"))
    if isinstance(report := document.get("credit_report"), dict):
        with suppress(InvalidApplication):
            check_value(report)
            application.credit_report = report
    return application
