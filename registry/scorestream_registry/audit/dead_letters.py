"""The messages that can never be scored."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import Connection, select

from scorestream.errors import InvalidApplication
from scorestream.joining import Column
from scorestream_registry.audit.batch import Batch, pick
from scorestream_registry.audit.origins import Arrivals
from scorestream_registry.audit.routing import NOT_REGISTERED
from scorestream_registry.audit.rows.writing import application_columns, arrival_columns, salts
from scorestream_registry.database.bulk import EncodedRows, has_key
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.seals.fields import sealed_format

CONFLICT = InvalidApplication(
    "conflicting_event",
    "event_id",
    "this event_id was already decided, with another application_id, applicant_id or inputs: "
    "send a correction under a new event_id",
)
ERASED = InvalidApplication("erased", None, "this message has been erased")
"""Stands for the error of a dead letter that was erased. It is never stored or published."""


def meant_model(model: str | None, code: str, field: str | None) -> str | None:
    """A dead letter's model, or None if it named no registered one and so may be meant for any."""
    return None if (code, field) == (NOT_REGISTERED.code, NOT_REGISTERED.field) else model or None


class DeadLetterCause(NamedTuple):
    error: InvalidApplication
    version: int | None = None
    """The version that refused it, if it got as far as one."""


class DeadLetter(NamedTuple):
    index: int  # type: ignore[assignment]
    """Where the message is in its batch."""
    error: InvalidApplication
    is_new: bool
    message: bytes
    """What is published, as JSON."""


def dead_letter_key(secret: bytes, batch: Batch, index: int, code: str = "") -> bytes:
    application = batch.applications[index]
    identity = batch.origin.dead_letter_identity(
        index, application.model, application.event_id, code
    )
    return sha256(secret + identity).digest()[:16]


def stored_errors(
    connection: Connection, keys: Collection[bytes]
) -> dict[bytes, InvalidApplication]:
    """The error of each of these dead letters that is on record, or else ERASED."""
    if not keys:
        return {}
    letter = dead_letter_records.c
    query = select(letter.key, letter.erased_by, letter.code, letter.field, letter.message)
    rows = connection.execute(query.where(has_key(connection, letter.key, keys)))
    return {
        key.bytes: InvalidApplication(code, field, message) if erased_by is None else ERASED
        for key, erased_by, code, field, message in rows
    }


def dead_letter_rows(
    batch: Batch,
    arrivals: Arrivals,
    indexes_by_key: Mapping[bytes, int],
    causes: Mapping[int, DeadLetterCause],
    seal: int,
    times: list[int],
) -> EncodedRows:
    """`times` are in microseconds since 2000."""
    indexes = list(indexes_by_key.values())
    origin = batch.origin
    applications = pick(batch.applications, indexes)
    errors = [causes[index].error for index in indexes]
    oversized = [origin.oversized.get(index) for index in indexes]
    columns: dict[str, Column] = {
        "key": list(indexes_by_key),
        "seal": seal,
        "recorded_at": times,
        "salt": salts(len(indexes)),
        "version": [causes[index].version for index in indexes],
        "source_topic": arrivals.topic,
        "model": [each.model or None for each in applications],
        "code": [error.code for error in errors],
        "field": [error.field or None for error in errors],
        "message": [error.message or None for error in errors],
        "payload": [origin.payload(index) for index in indexes],
        "payload_length": [whole.length if whole else None for whole in oversized],
        "payload_digest": [whole.digest if whole else None for whole in oversized],
        **application_columns(applications),
        **arrival_columns(arrivals, indexes, min(times)),
    }
    return from_columns(sealed_format(dead_letter_records), len(indexes), columns)
