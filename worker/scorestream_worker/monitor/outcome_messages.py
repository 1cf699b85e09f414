"""The messages of the `outcomes` topic."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

from scorestream.errors import ScorestreamError
from scorestream.tables.labels import GOOD_OR_BAD
from scorestream_registry.monitoring.loan_outcomes import LoanOutcome, observation_time


class _Message(msgspec.Struct):
    application_id: Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]{1,1000}\Z")] | int
    outcome: str
    observed_at: str | None = None


def sending_time(seconds: float | None, now: datetime) -> datetime:
    """A producer sets the timestamp, so it may be absent, or in the wrong unit."""
    if seconds is None or not 0 < seconds < now.timestamp():
        return now
    return datetime.fromtimestamp(seconds, UTC)


def decode_outcome(payload: bytes | None, sent_at: datetime) -> LoanOutcome:
    """Read a message. Without `observed_at` it counts as observed when it was sent."""
    try:
        message = msgspec.json.decode(payload or b"", type=_Message)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ScorestreamError("not a JSON object with application_id and outcome") from None
    bad = GOOD_OR_BAD.is_bad(message.outcome)
    if bad is None:
        raise ScorestreamError("outcome must be good or bad")
    observed_at = observation_time(message.observed_at, sent_at)
    return LoanOutcome(str(message.application_id), bad, observed_at)
