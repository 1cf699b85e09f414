"""Sending an answer's head and body in one packet.

uvicorn writes them apart, which costs the server a second system call and the client a second read.
"""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class JoinedWritesProtocol(HttpToolsProtocol):
    """uvicorn's own protocol, for an application whose answers are each sent at once."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", _JoinedWrites(transport, self.loop))


class _JoinedWrites:
    """A transport that sends what was written in one turn of the event loop at the next."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._unsent = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._loop.call_soon(self._send)
        self._unsent += data

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self) -> None:
        if not self.is_closing():
            self._transport.write(self._unsent)
        self._unsent = b""
