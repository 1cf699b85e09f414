"""Running workers as processes: signals, restarts and a clean stop."""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, multiprocess

from scorestream.errors import Outage, ScorestreamError
from scorestream.runtime import skip_pandas
from scorestream_registry.database.connection import connect
from scorestream_worker.kafka.topics import require_group, require_topics
from scorestream_worker.library_log import relay_library_errors
from scorestream_worker.logs import log, redacted_traceback
from scorestream_worker.loop import Worker
from scorestream_worker.metrics import Metrics
from scorestream_worker.probes import serving
from scorestream_worker.settings import WorkerSettings

REFUSED = 2
_RESTART_SECONDS = 1.0
_STOP_SECONDS = 25.0


def run_workers(settings: WorkerSettings) -> int:
    """Check the database and Kafka, run until stopped or drained, and return the exit status."""
    stopping = _stop_on_signals()
    connect(settings.database_url).dispose()
    require_topics(settings.cluster, "applications", "decisions", "dead_letters")
    require_group(settings.cluster)
    log.info("started", group=settings.cluster.group, processes=settings.options.processes)
    options, registry = settings.options, CollectorRegistry()
    with serving(registry, options.metrics_host, options.metrics_port):
        if options.processes == 1:
            return min(_work(settings, registry, stopping), REFUSED)
        with TemporaryDirectory(prefix="scorestream-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
            return _supervise(settings, stopping)


def _stop_on_signals() -> Callable[[], bool]:
    """A handler only sets a flag, so that the batch in hand is finished."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: received.append(number))
    return lambda: bool(received)


def _work(
    settings: WorkerSettings, registry: CollectorRegistry, stopping: Callable[[], bool]
) -> int:
    """Returns 0, REFUSED if only an operator can help, or more if a restart may."""
    # A batch is tens of thousands of short-lived objects without cycles.
    gc.freeze()
    gc.set_threshold(200_000)
    relay_library_errors()
    try:
        Worker(settings, Metrics(registry), stopping).run()
    except ScorestreamError as error:
        log.error("stopped", cause=str(error))
        return REFUSED + isinstance(error, Outage)
    except Exception as error:
        log.error("crashed", **redacted_traceback(error))
        return REFUSED + 1
    return 0


def _child(settings: WorkerSettings) -> None:
    skip_pandas()
    signalled, parent = _stop_on_signals(), multiprocessing.parent_process()
    sys.exit(
        _work(
            settings, CollectorRegistry(), lambda: signalled() or not (parent and parent.is_alive())
        )
    )


def _start_child(settings: WorkerSettings, number: int) -> BaseProcess:
    if name := settings.options.transactional_id:
        options = replace(settings.options, transactional_id=f"{name}-{number}")
        settings = replace(settings, options=options)
    # Kafka clients have threads, which do not survive a fork.
    child = multiprocessing.get_context("spawn").Process(target=_child, args=(settings,))
    child.start()
    return child


def _supervise(settings: WorkerSettings, stopping: Callable[[], bool]) -> int:
    children = {n: _start_child(settings, n) for n in range(settings.options.processes)}
    try:
        while children and not stopping():
            wait([child.sentinel for child in children.values()], timeout=0.2)
            for number in [n for n, child in children.items() if child.exitcode is not None]:
                child = children.pop(number)
                multiprocess.mark_process_dead(child.pid)  # type: ignore[no-untyped-call]
                if child.exitcode == REFUSED:
                    return REFUSED
                if not stopping() and not (settings.drain and child.exitcode == 0):
                    log.error("restarting", child=child.pid, exit_code=child.exitcode)
                    time.sleep(_RESTART_SECONDS)
                    children[number] = _start_child(settings, number)
        return 0
    finally:
        _stop(list(children.values()))


def _stop(children: list[BaseProcess]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for child in children:
        child.join(max(0, deadline - time.monotonic()))
        child.kill()
