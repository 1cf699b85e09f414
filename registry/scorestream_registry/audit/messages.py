"""The messages that a worker publishes."""

from collections.abc import Iterable
from datetime import UTC

import msgspec

from scorestream_registry.audit.batch import Batch, pick
from scorestream_registry.audit.dead_letters import DeadLetter
from scorestream_registry.audit.recording import StoredDecisions

_encode = msgspec.json.Encoder().encode


def decision_messages(batch: Batch, groups: Iterable[StoredDecisions]) -> list[bytes | None]:
    """The decision for each message of the batch that has one, in the batch's order."""
    messages: list[bytes | None] = [None] * len(batch.applications)
    for version, places, scores, times in groups:
        middles = {
            moment: b'"model":%b,"version":%d,"decided_at":"%b"'
            % (
                _encode(version.id.model),
                version.id.version,
                f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}".encode(),
            )
            for moment in set(times)
        }
        results = version.model.encode(scores)
        applications = pick(batch.applications, places)
        for place, each, moment, result in zip(places, applications, times, results, strict=True):
            messages[place] = b'{"event_id":%b,"application_id":%b,%b,%b}' % (
                _encode(each.event_id),
                _encode(each.application_id),
                middles[moment],
                result,
            )
    return messages


def dead_letter_message(batch: Batch, letter: DeadLetter) -> bytes:
    """Names the cause, the field and the message's position, and holds no feature's value."""
    application, source, error = batch.applications[letter.place], batch.source, letter.error
    return _encode(
        {
            "event_id": application.event_id or None,
            "application_id": application.application_id or None,
            "error": {"code": error.code, "field": error.field, "message": error.message},
            "source": {
                "topic": source.topic,
                "partition": source.partitions[letter.place],
                "offset": source.offsets[letter.place],
            },
        }
    )
