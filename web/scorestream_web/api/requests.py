"""Checking a request and reading its body, before anything is decided or recorded."""

import asyncio
import hmac
from http import HTTPStatus

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from scorestream_web.api.answers import Answer, refusal
from scorestream_web.api.settings import ServeSettings
from scorestream_web.listening import names_one_of
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES

Headers = dict[bytes, bytes]

_BODY_SECONDS = 10

_WRONG_HOST = refusal(
    HTTPStatus.BAD_REQUEST, "wrong_host", "the Host header is not in [serve] allowed_hosts"
)
_UNAUTHORIZED = refusal(HTTPStatus.UNAUTHORIZED, "unauthorized", "send Authorization: Bearer TOKEN")
_NOT_JSON = refusal(
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    "not_json",
    "send Content-Type: application/json, without a Content-Encoding",
)
_NO_UPGRADE = refusal(
    HTTPStatus.BAD_REQUEST, "no_upgrade", "send the request as HTTP/1.1, with no Upgrade header"
)
_TOO_LARGE = refusal(
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "too_large",
    f"an application may have at most {MAX_MESSAGE_BYTES} bytes",
)
_TOO_SLOW = refusal(
    HTTPStatus.REQUEST_TIMEOUT, "too_slow", f"the body must arrive within {_BODY_SECONDS} s"
)


class Gate:
    """Who may ask. Each check returns the refusal, or None."""

    def __init__(self, settings: ServeSettings) -> None:
        self._host_names = settings.host_names()
        self._token = settings.bearer_token().encode()

    def check_host(self, headers: Headers) -> Answer | None:
        """A web page can point a name of its own at 127.0.0.1, but cannot change `Host`."""
        names = self._host_names
        if names is None or names_one_of(headers.get(b"host", b"").decode("latin-1"), names):
            return None
        return _WRONG_HOST

    def check_caller(self, headers: Headers) -> Answer | None:
        """Check the host, and the token if there is one."""
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
                return _UNAUTHORIZED
        return self.check_host(headers)


def check_content(headers: Headers) -> Answer | None:
    """A browser sends JSON to another site only with that site's leave, which we never give."""
    if b"upgrade" in headers:
        return _NO_UPGRADE
    media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    encoded = headers.get(b"content-encoding", b"identity") != b"identity"
    if media_type != b"application/json" or encoded:
        return _NOT_JSON
    return _TOO_LARGE if int(headers.get(b"content-length", 0)) > MAX_MESSAGE_BYTES else None


class BodyReader:
    """Reads bodies within the limits of size and time.

    Nearly every body is there at once, so one sweep a second stands in for a timer on each.
    """

    def __init__(self) -> None:
        self._reading: dict[asyncio.Task[object], int] = {}
        self._seconds = 0

    async def read(self, receive: Receive) -> bytes | Answer:
        """Return the body, or the refusal. Raises ClientDisconnect."""
        task = asyncio.current_task()
        assert task is not None
        self._reading[task] = self._seconds
        try:
            return await _read_body(receive)
        except asyncio.CancelledError:
            if task in self._reading:
                raise
            task.uncancel()
            return _TOO_SLOW
        finally:
            self._reading.pop(task, None)

    def a_second_passed(self) -> None:
        """Give up on the bodies that are overdue."""
        self._seconds += 1
        for task, began in list(self._reading.items()):
            if self._seconds - began > _BODY_SECONDS:
                del self._reading[task]
                task.cancel()


async def _read_body(receive: Receive) -> bytes | Answer:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > MAX_MESSAGE_BYTES:
            return _TOO_LARGE
        if not message.get("more_body"):
            return bytes(body)
