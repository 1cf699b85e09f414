"""The JSON that is published, over Kafka and HTTP alike. All of it is built here."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgspec

from scorestream.errors import InvalidApplication
from scorestream.joining import Column, Form, Piece, join_rows
from scorestream.scoring import Scores
from scorestream_registry.audit.batch import Application, Batch
from scorestream_registry.audit.rows import StoredDecision
from scorestream_registry.audit.score_columns import from_rows
from scorestream_registry.audit.underwriting import StoredOverride
from scorestream_registry.models.catalog import Version
from scorestream_registry.models.versions import VersionId

Members = dict[str, Any]

_OUTCOMES_WITH_REASONS = ("refer", "decline", "counteroffer")
_UNDERWRITERS = ("outcome", "reasons", "offer", "decided_by")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Members).decode


def decision_messages(
    version: Version,
    subjects: Sequence[Application | StoredDecision],
    scores: Scores,
    times: Column,
) -> list[bytes]:
    """What a version decided about each of these. `times` come from `time_json`."""
    model, number = version.id
    pieces: list[Piece] = [
        (Form.TEXT, b'{"event_id":'),
        (Form.TEXT, [_encode(each.event_id) for each in subjects]),
        (Form.TEXT, b',"application_id":'),
        (Form.TEXT, [_encode(each.application_id) for each in subjects]),
        (Form.TEXT, b',"model":%b,"version":%d,"decided_at":' % (_encode(model), number)),
        (Form.TEXT, times),
        (Form.TEXT, b","),
        *version.model.json_pieces(scores),
        (Form.TEXT, b',"decided_by":"model"}'),
    ]
    return join_rows(len(subjects), pieces)


def stored_messages(
    stored: Sequence[StoredDecision], version_of: Callable[[VersionId], Version]
) -> dict[UUID, bytes]:
    """By key, the very bytes that `decision_messages` gave when each was decided."""
    by_version = defaultdict(list)
    for decision in stored:
        by_version[decision.version_id].append(decision)
    messages: dict[UUID, bytes] = {}
    for id, rows in by_version.items():
        version = version_of(id)
        scores = from_rows(version.model, rows)
        scores = version.model.with_details(scores, [row.details for row in rows])
        texts = {moment: time_json(moment) for moment in {row.decided_at for row in rows}}
        own = decision_messages(version, rows, scores, [texts[row.decided_at] for row in rows])
        messages |= {row.key: message for row, message in zip(rows, own, strict=True)}
    return messages


def after_override(message: bytes, outlasting: bytes | None) -> bytes:
    """A model's decision on an application that an underwriter had already decided.

    `outlasting` is the message of their decision, if that still stands. Its reasons stay, whatever
    a newer version would give. Otherwise the application goes back to an underwriter.
    """
    members = _decode(message)
    if "offer" in members:
        members["offer"] = None
    if outlasting:
        theirs = _decode(outlasting)
        return _encode(members | {name: theirs[name] for name in _UNDERWRITERS if name in theirs})
    if members["outcome"] == "approve" and members["reasons"]:
        members["reasons"] = []
    return _encode(members | {"outcome": "refer"})


def override_message(override: StoredOverride, basis: bytes | None) -> bytes:
    """An underwriter's decision. `basis` is the model's, or None for a dead letter.

    The score stays the model's. Its reasons follow the person's, unless it approved.
    """
    unscored = ["version", "decided_at", "score", "raw_score", "bad_probability", "grade"]
    members: Members = (
        _decode(basis)
        if basis
        else {
            "event_id": None,
            "application_id": override.application_id,
            "model": override.model,
            **dict.fromkeys([*unscored, "outcome", "reasons"]),
        }
    )
    members["event_id"] = override.event_id
    members["decided_at"] = msgspec.Raw(time_json(override.recorded_at))
    reasons = []
    if override.outcome in _OUTCOMES_WITH_REASONS:
        told = msgspec.json.decode(override.notice_reasons or "[]")
        reasons = [{"code": "underwriter", "text": text, "points": None} for text in told]
        if members["outcome"] != "approve":
            reasons += members["reasons"] or []
    if override.offer or "offer" in members:
        members["offer"] = msgspec.json.decode(override.offer or "null")
    members |= {"outcome": override.outcome, "reasons": reasons, "decided_by": "underwriter"}
    return _encode(members)


def dead_letter_message(batch: Batch, index: int, error: InvalidApplication) -> bytes:
    """Names the cause, the field and the message's position, and holds no feature's value.

    `source` is null for a message that did not come from Kafka.
    """
    application = batch.applications[index]
    topic, partitions, offsets, *_ = batch.origin.arrivals()
    source = None
    if partitions and offsets:
        source = {
            "topic": topic,
            "partition": partitions[index],
            "offset": offsets[index],
        }
    return _encode(
        {
            "event_id": application.event_id or None,
            "application_id": application.application_id or None,
            "error": {"code": error.code, "field": error.field, "message": error.message},
            "source": source,
        }
    )


def time_json(moment: datetime) -> bytes:
    """Always with six decimals and in UTC, so that times also compare as text."""
    text = moment.astimezone(UTC).isoformat(timespec="microseconds")
    return b'"%bZ"' % text.removesuffix("+00:00").encode()
