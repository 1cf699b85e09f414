"""Running a service as one process or several: signals, restarts, probes and a clean stop."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry, multiprocess

from scorestream.errors import Outage, ScorestreamError
from scorestream.runtime import prepare_for_batches
from scorestream_worker.logs import log, redacted_traceback, relay_library_errors
from scorestream_worker.probes import serving_probes

_RESTART_SECONDS = 1.0
_STOP_SECONDS = 25.0


class Exit(IntEnum):
    FINISHED = 0
    REFUSED = 2
    """Only an operator can help."""
    RETRY = 3
    """A restart may help. Only a supervisor sees this: a command exits with REFUSED."""


@dataclass(frozen=True)
class ProcessContext:
    """What the supervisor gives each process of a service."""

    number: int | None
    """From 0, and the same after a restart. None if the service has only one process."""
    registry: CollectorRegistry
    stopping: Callable[[], bool]
    """Whether to finish the work in hand and return."""


Work = Callable[[ProcessContext], None]
"""The life of one process. For several processes it must be fit to pickle."""


def run_service(
    work: Work,
    processes: int = 1,
    *,
    metrics_host: str = "127.0.0.1",
    metrics_port: int | None = None,
    runs_to_an_end: bool = False,
) -> Exit:
    """Run the work until SIGTERM or SIGINT, and return the command's exit status.

    Of several processes, one that dies is started again, and one that raises ScorestreamError
    stops them all. One that returns is started again too, unless the work `runs_to_an_end`.
    """
    stopping = stop_on_signals()
    registry = CollectorRegistry()
    with serving_probes(registry, metrics_host, metrics_port):
        if processes == 1:
            return min(_run(work, ProcessContext(None, registry, stopping)), Exit.REFUSED)
        with TemporaryDirectory(prefix="scorestream-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
            return _supervise(work, processes, stopping, runs_to_an_end)


_signals_received: list[int] = []


def stop_on_signals() -> Callable[[], bool]:
    """Make SIGTERM and SIGINT only set a flag, and return the function that reads it."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: _signals_received.append(number))
    return lambda: bool(_signals_received)


def _run(work: Work, context: ProcessContext) -> Exit:
    prepare_for_batches()
    relay_library_errors()
    try:
        work(context)
    except ScorestreamError as error:
        log.error("stopped", cause=str(error))
        return Exit.RETRY if isinstance(error, Outage) else Exit.REFUSED
    except Exception as error:
        log.error("crashed", **redacted_traceback(error))
        return Exit.RETRY
    return Exit.FINISHED


def _run_child(work: Work, number: int) -> None:
    signalled = stop_on_signals()
    parent = multiprocessing.parent_process()

    def stopping() -> bool:
        return signalled() or parent is None or not parent.is_alive()

    sys.exit(_run(work, ProcessContext(number, CollectorRegistry(), stopping)).value)


def _start_child(work: Work, number: int) -> BaseProcess:
    # Kafka clients have threads, which do not survive a fork.
    child = multiprocessing.get_context("spawn").Process(target=_run_child, args=(work, number))
    child.start()
    return child


def _supervise(
    work: Work, processes: int, stopping: Callable[[], bool], runs_to_an_end: bool
) -> Exit:
    children = {number: _start_child(work, number) for number in range(processes)}
    try:
        while children and not stopping():
            wait([child.sentinel for child in children.values()], timeout=0.2)
            ended = [number for number, child in children.items() if child.exitcode is not None]
            for number in ended:
                child = children.pop(number)
                multiprocess.mark_process_dead(child.pid)  # type: ignore[no-untyped-call]
                if child.exitcode == Exit.REFUSED:
                    return Exit.REFUSED
                is_done = runs_to_an_end and child.exitcode == Exit.FINISHED
                if not is_done and not stopping():
                    log.error("restarting", child=child.pid, exit_code=child.exitcode)
                    time.sleep(_RESTART_SECONDS)
                    children[number] = _start_child(work, number)
        return Exit.FINISHED
    finally:
        _stop(list(children.values()))


def _stop(children: list[BaseProcess]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for child in children:
        child.join(max(0, deadline - time.monotonic()))
        child.kill()
