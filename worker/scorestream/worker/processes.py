"""Running workers as processes: signals, restarts and a clean stop."""

import gc
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from scorestream.database.connection import connect
from scorestream.errors import Outage, ScorestreamError
from scorestream.worker.logs import log, where
from scorestream.worker.loop import Worker
from scorestream.worker.settings import WorkerSettings
from scorestream.worker.topics import require_topics

REFUSED = 2
_RESTART_SECONDS = 1.0
_STOP_SECONDS = 25.0


def run_workers(settings: WorkerSettings) -> int:
    """Check the database and Kafka, run until stopped or drained, and return the exit status."""
    stopping = _stop_on_signals()
    connect(settings.database_url).dispose()
    require_topics(settings.cluster, "applications", "decisions", "dead_letters")
    log.info("started", group=settings.cluster.group, processes=settings.options.processes)
    if settings.options.processes == 1:
        return min(_work(settings, stopping), REFUSED)
    return _supervise(settings, stopping)


def _stop_on_signals() -> Callable[[], bool]:
    """A handler only sets a flag, so that the batch in hand is finished."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: received.append(number))
    return lambda: bool(received)


def _work(settings: WorkerSettings, stopping: Callable[[], bool]) -> int:
    """Returns 0, REFUSED if only an operator can help, or more if a restart may."""
    # A batch is tens of thousands of short-lived objects without cycles.
    gc.freeze()
    gc.set_threshold(200_000)
    try:
        Worker(settings, stopping).run()
    except ScorestreamError as error:
        log.error("stopped", cause=str(error))
        return REFUSED + isinstance(error, Outage)
    except Exception as error:
        log.error("crashed", **where(error))
        return REFUSED + 1
    return 0


def _child(settings: WorkerSettings) -> None:
    signalled, parent = _stop_on_signals(), multiprocessing.parent_process()
    sys.exit(_work(settings, lambda: signalled() or not (parent and parent.is_alive())))


def _start_child(settings: WorkerSettings) -> BaseProcess:
    # Kafka clients have threads, which do not survive a fork.
    child = multiprocessing.get_context("spawn").Process(target=_child, args=(settings,))
    child.start()
    return child


def _supervise(settings: WorkerSettings, stopping: Callable[[], bool]) -> int:
    children = [_start_child(settings) for _ in range(settings.options.processes)]
    try:
        while children and not stopping():
            wait([child.sentinel for child in children], timeout=0.2)
            for child in [child for child in children if child.exitcode is not None]:
                children.remove(child)
                if child.exitcode == REFUSED:
                    return REFUSED
                if not stopping() and not (settings.drain and child.exitcode == 0):
                    log.error("restarting", child=child.pid, exit_code=child.exitcode)
                    time.sleep(_RESTART_SECONDS)
                    children.append(_start_child(settings))
        return 0
    finally:
        _stop(children)


def _stop(children: list[BaseProcess]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for child in children:
        child.join(max(0, deadline - time.monotonic()))
        child.kill()
