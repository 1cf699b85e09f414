"""Recognising the rows of a file that was submitted, and decided, under the first release.

That release derived a row's `event_id` from its inputs alone. `submit` now derives it from all that
it sends, and names the former id in a header.
"""

from datetime import UTC
from typing import Any

import msgspec
from sqlalchemy import Engine, Row, select

from scorestream_registry.audit.batch import Application, Batch
from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_registry.audit.rows import (
    decisions,
    event_key,
    key_secret,
    load_decisions,
    with_keys,
)
from scorestream_registry.database.connection import reading
from scorestream_worker.messages.headers import FORMER_EVENT_ID
from scorestream_worker.messages.strict_json import JsonObject

_COMPARED = ("key", "erased_by", "applicant_id", "language", "credit_report", "submitted_at")


def claimed_former_ids(origin: KafkaOrigin) -> list[tuple[int, str]]:
    """Return each former id that a header names, after the index of its message."""
    return [
        (index, value.decode(errors="replace"))
        for index, headers in enumerate(origin.headers)
        for name, value in headers or ()
        if name == FORMER_EVENT_ID and value
    ]


def restore_former_ids(engine: Engine, batch: Batch, claimed: list[tuple[int, str]]) -> None:
    """Give an application its former id where that makes it a repeat, or has been erased."""
    claims = [(batch.applications[at], id) for at, id in claimed if at not in batch.unreadable]
    if not claims:
        return
    with reading(engine) as connection:
        secret = key_secret(connection)
        keys = [event_key(secret, application.model, id) for application, id in claims]
        has_key = with_keys(connection, keys)
        query = select(*decisions.c[_COMPARED]).where(has_key)
        stored = {row.key.bytes: row for row in connection.execute(query)}
        inputs = {each.key.bytes: each.inputs for each in load_decisions(connection, has_key)}
    for key, (application, former_id) in zip(keys, claims, strict=True):
        row = stored.get(key)
        if row is not None and (row.erased_by or _is_same(application, row, inputs[key])):
            application.event_id = former_id


def _is_same(application: Application, stored: Row[Any], stored_inputs: JsonObject) -> bool:
    submitted_at = application.submitted_at
    if submitted_at and submitted_at.tzinfo is None:
        submitted_at = submitted_at.replace(tzinfo=UTC)
    stored_report = stored.credit_report and msgspec.json.decode(stored.credit_report)
    return (
        not application.applicants
        and application.applicant_id == stored.applicant_id
        and application.language == stored.language
        and submitted_at == stored.submitted_at
        and (application.credit_report or None) == stored_report
        and _without_nulls(application.feature_dict()) == _without_nulls(stored_inputs)
    )


def _without_nulls(features: JsonObject) -> JsonObject:
    return {name: value for name, value in features.items() if value is not None}
