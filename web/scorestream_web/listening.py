"""Opening a port, and running an ASGI application on it. The API and the console share this."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import uvicorn
from starlette.types import ASGIApp

from scorestream.errors import ScorestreamError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")

_BACKLOG = 2048
# Longer than a load balancer's usual minute, so that it is the one to close an idle connection.
_KEEP_ALIVE_SECONDS = 75
_DRAIN_SECONDS = 20


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = str(error.strerror or error).partition(" (while")[0]
        raise ScorestreamError(
            f"cannot listen on {host}:{port} ({cause}): change --host or --port"
        ) from None


@contextmanager
def listen_for_each(processes: int, host: str, port: int) -> Iterator[list[socket.socket]]:
    """Yield a socket for each process, all on one port, among which the kernel deals connections.

    With a single shared socket, whichever process woke first would accept a whole burst.
    """
    # Taking the port alone first shows that no other server has it.
    with listen(host, port) as alone:
        if processes == 1:
            yield [alone]
            return
        address = alone.getsockname()[:2]
    with ExitStack() as stack:
        yield [
            stack.enter_context(
                socket.create_server(
                    address, family=alone.family, backlog=_BACKLOG, reuse_port=True
                )
            )
            for _ in range(processes)
        ]


def is_loopback(host: str) -> bool:
    """Return whether only this machine can reach the address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def address_of(listener: socket.socket) -> str:
    """Return the socket's address as a URL."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def host_names(allowed: str | Sequence[str]) -> frozenset[str]:
    """Return loopback's names with those of a setting: a list, or one text joined by commas."""
    listed = allowed.split(",") if isinstance(allowed, str) else allowed
    return frozenset({*LOOPBACK_NAMES, *(_host_name(name.strip()) for name in listed)} - {""})


def names_one_of(host_header: str, names: Collection[str]) -> bool:
    """Return whether a `Host` header has one of these lower-case names, at any port."""
    return _host_name(host_header) in names


def _host_name(address: str) -> str:
    """Return the name or IP address alone, in lower case, of one that may have a port."""
    if address.startswith("["):
        return address[1:].partition("]")[0].lower()
    is_ipv6 = address.count(":") > 1
    return (address if is_ipv6 else address.partition(":")[0]).lower()


def run_application(
    application: ASGIApp,
    listener: socket.socket,
    stopping: Callable[[], bool],
    protocol: type[asyncio.Protocol] | None = None,
) -> None:
    """Serve until SIGTERM, SIGINT or `stopping`, then finish the requests in hand."""
    config = uvicorn.Config(
        application,
        backlog=_BACKLOG,
        http=protocol or "auto",
        lifespan="on",
        ws="none",
        # A path can hold an applicant's id, and so is never logged.
        access_log=False,
        log_config=None,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    _Server(config, stopping).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stopping: Callable[[], bool]) -> None:
        super().__init__(config)
        self._stopping = stopping

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stopping()
