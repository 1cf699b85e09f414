"""What the API answers: a status, and a body of JSON."""

from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from starlette.types import Send

from scorestream_registry.audit.recording import Recorded

Header = tuple[bytes, bytes]

_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
_HEADERS_BY_STATUS: dict[int, list[Header]] = {
    HTTPStatus.UNAUTHORIZED: [(b"www-authenticate", b"Bearer")],
    HTTPStatus.SERVICE_UNAVAILABLE: [(b"retry-after", b"1")],
    # The rest of the body is not worth reading.
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: [(b"connection", b"close")],
    HTTPStatus.REQUEST_TIMEOUT: [(b"connection", b"close")],
}
_DEAD_LETTER_STATUS = {
    "conflicting_event": HTTPStatus.CONFLICT,
    "unknown_model": HTTPStatus.NOT_FOUND,
}


class Answer(NamedTuple):
    status: int
    body: bytes

    async def send_to(self, send: Send) -> None:
        headers = [*headers_for(self.status), (b"content-length", b"%d" % len(self.body))]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


Reply = Callable[[Answer], None]


def headers_for(status: int) -> list[Header]:
    """Return the headers of every answer with this status, but for its length."""
    return _HEADERS + _HEADERS_BY_STATUS.get(status, [])


def refusal(status: int, code: str, message: str) -> Answer:
    """Return an answer with a dead letter's `error`, for a request that makes no dead letter."""
    error = {"code": code, "field": None, "message": message}
    return Answer(int(status), msgspec.json.encode({"error": error}))


UNAVAILABLE = refusal(
    HTTPStatus.SERVICE_UNAVAILABLE,
    "unavailable",
    "the server cannot decide just now: send the same request again, which is always safe",
)
NO_DECISION = refusal(
    HTTPStatus.NOT_FOUND,
    "not_found",
    "this model has no such decision. If its request got no answer, send that again",
)
UNREADABLE = refusal(
    HTTPStatus.INTERNAL_SERVER_ERROR, "unreadable", "the record cannot be read: see the log"
)
_ERASED = refusal(HTTPStatus.GONE, "erased", "this event has been erased")


def answers_to(recorded: Recorded) -> list[Answer]:
    """Return the answer to each request of a batch that has been recorded."""
    answers = [Answer(200, message) if message else _ERASED for message in recorded.messages]
    for letter in recorded.dead_letters:
        status = _DEAD_LETTER_STATUS.get(letter.error.code, HTTPStatus.UNPROCESSABLE_ENTITY)
        answers[letter.index] = Answer(int(status), letter.message)
    return answers
