"""The worker's HTTP endpoints: /metrics, /live and /ready."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, MetricsHandler

from scorestream.errors import ScorestreamError
from scorestream_worker.metrics import LAST_SUCCESS, LAST_TURN

# Path: (the time that must be recent, within how many seconds). An outage leaves a worker live,
# since a restart would not help, but not ready. Every wait inside a turn is shorter than a minute.
_PROBES = {"/live": (LAST_TURN, 60), "/ready": (LAST_SUCCESS, 10)}


@contextmanager
def serving(registry: CollectorRegistry, host: str, port: int | None) -> Iterator[None]:
    if port is None:
        yield
        return
    try:
        server = ThreadingHTTPServer((host, port), _Handler.factory(registry))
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


class _Handler(MetricsHandler):
    registry: CollectorRegistry
    timeout = 10

    def do_GET(self) -> None:
        if self.path not in _PROBES:
            super().do_GET()
            return
        name, seconds = _PROBES[self.path]
        recent = time.time() - (self.registry.get_sample_value(name) or 0) < seconds
        self.send_response(200 if recent else 503)
        self.end_headers()
        self.wfile.write(b"ok\n" if recent else b"no progress in the last %d s\n" % seconds)
