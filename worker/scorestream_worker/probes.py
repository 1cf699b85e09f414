"""The endpoints /metrics, /live and /ready. The probes read the metrics, so they span processes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import NamedTuple

from prometheus_client import CollectorRegistry, MetricsHandler

from scorestream.errors import ScorestreamError
from scorestream_worker.metrics import LAST_SUCCESS, LAST_TURN, WAITING, WAITING_FOR

# Every wait inside a turn of the loop is shorter than this, or reports that it is alive.
_LIVE_SECONDS = 60
_READY_SECONDS = 10


class ProbeAnswer(NamedTuple):
    status: HTTPStatus
    text: str


def liveness(registry: CollectorRegistry) -> ProbeAnswer:
    """An outage leaves a process live, since a restart would not help."""
    if _is_recent(registry, LAST_TURN, _LIVE_SECONDS):
        return ProbeAnswer(HTTPStatus.OK, "ok\n")
    return _unavailable(f"no progress in the last {_LIVE_SECONDS} s")


def readiness(registry: CollectorRegistry) -> ProbeAnswer:
    """A process that is not ready says what it waits for."""
    if _is_recent(registry, LAST_SUCCESS, _READY_SECONDS):
        return ProbeAnswer(HTTPStatus.OK, "ok\n")
    awaited = [
        text
        for cause, text in WAITING_FOR.items()
        if registry.get_sample_value(WAITING, {"cause": cause})
    ]
    if awaited:
        return _unavailable(f"waiting for {' and '.join(awaited)}. The log has the details")
    return _unavailable(f"starting, or no progress in the last {_READY_SECONDS} s")


@contextmanager
def serving_probes(registry: CollectorRegistry, host: str, port: int | None) -> Iterator[None]:
    """Serve the endpoints from a thread, if there is a port."""
    if port is None:
        yield
        return
    try:
        server = ThreadingHTTPServer((host, port), _ProbeHandler.factory(registry))
    except OSError as error:
        raise ScorestreamError(
            f"cannot serve metrics on {host}:{port} ({error.strerror}): change --metrics-port"
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


def _is_recent(registry: CollectorRegistry, metric: str, seconds: float) -> bool:
    return time.time() - (registry.get_sample_value(metric) or 0) < seconds


def _unavailable(cause: str) -> ProbeAnswer:
    return ProbeAnswer(HTTPStatus.SERVICE_UNAVAILABLE, cause + "\n")


class _ProbeHandler(MetricsHandler):
    registry: CollectorRegistry
    timeout = 10

    def do_GET(self) -> None:
        probe = {"/live": liveness, "/ready": readiness}.get(self.path)
        if probe is None:
            super().do_GET()
            return
        answer = probe(self.registry)
        self.send_response(answer.status)
        self.end_headers()
        self.wfile.write(answer.text.encode())
