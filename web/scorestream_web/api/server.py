"""Starting the API, as one process or several that share a port."""

import socket
import sys
from functools import partial

from scorestream_web.api.batching import DecidingThread
from scorestream_web.api.deciding import HttpDecider
from scorestream_web.api.routes import build_application
from scorestream_web.api.settings import ServeSettings
from scorestream_web.api.shortcut import protocol_with_shortcut
from scorestream_web.listening import address_of, listen_for_each, run_application
from scorestream_worker.logs import log
from scorestream_worker.metrics import ServerMetrics
from scorestream_worker.supervisor import Exit, ProcessContext, run_service

# How long one busy thread may keep another waiting. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0005


def run_server(database_url: str, settings: ServeSettings) -> Exit:
    """Serve until SIGTERM or SIGINT, and return the command's exit status."""
    settings.require_safe()
    with listen_for_each(settings.processes, settings.host, settings.port) as listeners:
        log.info("listening", url=address_of(listeners[0]), processes=settings.processes)
        return run_service(
            partial(_serve, database_url, settings, listeners),
            settings.processes,
            metrics_host=settings.metrics_host,
            metrics_port=settings.metrics_port,
        )


def _serve(
    database_url: str,
    settings: ServeSettings,
    listeners: list[socket.socket],
    context: ProcessContext,
) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Each process seals on a chain of its own, which it finds again after a restart.
    name = f"{socket.gethostname()}:{settings.port}/{context.number or 0}"
    metrics = ServerMetrics(context.registry)
    thread = DecidingThread(HttpDecider(database_url, name, settings.publish, metrics))
    application, accept = build_application(settings, thread, metrics, context.registry)
    listener = listeners[context.number or 0]

    def is_stopping() -> bool:
        return context.stopping() or bool(thread.failure)

    run_application(application, listener, is_stopping, protocol_with_shortcut(accept))
    if thread.failure:
        raise thread.failure
