"""A way past ASGI for the usual request: one whole POST, on a connection that is kept open.

A task, a scope and their messages are a large share of what a request costs. The shortcut accepts
or declines a request, and judges none. uvicorn gets whatever it declines, less any offer of an
upgrade, and so words every refusal and sees to slow, chunked and pipelined requests.
"""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from scorestream_web.api.answers import Answer, Header, Reply, headers_for
from scorestream_web.api.requests import Headers

Accept = Callable[[str, Headers, bytes, Reply], bool]
"""Is given a POST's path, headers and body. If it returns True, it will reply later."""

# Many clients send the head and the body apart.
_BODY_SECONDS = 0.02
_CLOSING = [(b"connection", b"close")]
_NOT_PLAIN = (b"expect", b"transfer-encoding")


def protocol_with_shortcut(accept: Accept) -> type[asyncio.Protocol]:
    """Return a class for uvicorn's setting `http`."""
    return type("Protocol", (_ShortcutProtocol,), {"accept": staticmethod(accept)})


def _without_upgrade(data: bytes) -> bytes:
    """Java's client and curl may offer HTTP/2, and the parser would then drop the body."""
    head, blank_line, rest = data.partition(b"\r\n\r\n")
    lines = [line for line in head.split(b"\r\n") if not line.lower().startswith(b"upgrade:")]
    return b"\r\n".join(lines) + blank_line + rest if blank_line else data


@lru_cache(maxsize=16)
def _head(status: int, *headers: Header) -> bytes:
    """Only the date changes, once a second."""
    lines = (b"%b: %b\r\n" % header for header in (*headers, *headers_for(status)))
    return STATUS_LINE[status] + b"".join(lines)


class _Request:
    """What some bytes hold, if they are the start of a request."""

    def __init__(self, data: bytes) -> None:
        self.path = ""
        self.headers: Headers = {}
        self.body = b""
        self.is_plain_post = False
        self.is_whole = False
        self._header_count = 0
        self._parser: Any = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.is_plain_post = False
        # It refers back to this object.
        self._parser = None

    def on_message_begin(self) -> None:
        self.is_plain_post = False

    def on_url(self, url: bytes) -> None:
        self.path = url.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value
        self._header_count += 1

    def on_headers_complete(self) -> None:
        parser = self._parser
        self.is_plain_post = (
            not self.is_whole
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and self.headers.keys().isdisjoint(_NOT_PLAIN)
            and b"host" in self.headers
            and len(self.headers) == self._header_count
        )

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.is_whole = True


class _ShortcutProtocol(HttpToolsProtocol):
    accept: ClassVar[Accept]

    _held = b""
    """What has been received, and given to nobody yet."""
    _awaiting_body: asyncio.TimerHandle | None = None
    _awaits_answer = False
    _is_stopping = False
    _uvicorn_is_reading = False

    def data_received(self, data: bytes | memoryview) -> None:
        self._held += data
        if self._awaits_answer:
            self.flow.pause_reading()
            return
        uvicorn_is_answering = self.cycle and not self.cycle.response_complete
        if self._uvicorn_is_reading or uvicorn_is_answering or self.flow.write_paused:
            self._decline()
            return
        self._unset_keepalive_if_required()
        request = _Request(self._held)
        if b"upgrade" in request.headers:
            self._held = _without_upgrade(self._held)
            request = _Request(self._held)
        if not request.is_plain_post:
            self._decline()
        elif not request.is_whole and not self._awaiting_body:
            self._awaiting_body = self.loop.call_later(_BODY_SECONDS, self._decline)
        elif request.is_whole and type(self).accept(
            request.path, request.headers, request.body, self._send
        ):
            self._awaits_answer = True
            self._take_held()
        else:
            self._decline()

    def on_message_begin(self) -> None:
        self._uvicorn_is_reading = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._uvicorn_is_reading = False
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._take_held()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._is_stopping = True
        if self._awaiting_body:
            self._decline()
        if not self._awaits_answer:
            super().shutdown()

    def _take_held(self) -> bytes:
        if self._awaiting_body:
            self._awaiting_body.cancel()
            self._awaiting_body = None
        held = self._held
        self._held = b""
        return held

    def _decline(self) -> None:
        super().data_received(self._take_held())

    def _send(self, answer: Answer) -> None:
        self._awaits_answer = False
        if self.transport.is_closing():
            return
        headers = self.server_state.default_headers
        head = _head(answer.status, *headers, *(_CLOSING if self._is_stopping else ()))
        body = answer.body
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        if self._is_stopping:
            self.transport.close()
            return
        self.on_response_complete()
        if self._held:
            self.data_received(b"")
