"""Cutting the log into slices of time, and working through them on every core."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from datetime import datetime
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, and_, func, select, true

from scorestream.runtime import prepare_for_batches
from scorestream_registry.database.connection import is_postgresql, open_database, reading
from scorestream_registry.database.schema.audit import seals
from scorestream_registry.seals.summaries import read_summary
from scorestream_registry.verification.findings import SealPlace
from scorestream_registry.verification.malformed import is_well_formed

ROWS_PER_SLICE = 25_000
# Up to this many slices are done sooner than other processes would start.
_FEW = 12
_MOST_PROCESSES = 8
_ROWS_A_SEAL_COSTS = 5

T = TypeVar("T")
R = TypeVar("R")


class SealRoot(NamedTuple):
    """What it takes to check a seal's rows."""

    place: SealPlace
    format: int
    root: bytes
    spread: int
    """By how many microseconds the earliest of its rows comes before its own time."""


class TimeSlice(NamedTuple):
    """The first has no start and the last no end, so every row lies in one, sealed or not."""

    start: datetime | None
    end: datetime | None
    seals: list[SealRoot]

    def holds(self, time: ColumnElement[Any]) -> ColumnElement[bool]:
        if self.start is None:
            return (time < self.end) | time.is_(None) if self.end else true()
        return and_(time >= self.start, time < self.end if self.end else true())


def time_slices(connection: Connection) -> Iterator[TimeSlice]:
    """Slices of about the same amount of work, oldest first."""
    query = select(*seals.c[(*SealPlace._fields, "format", "root", "summary")])
    query = query.where(is_well_formed(connection, seals)).order_by(seals.c.sealed_at)
    start = None
    own: list[SealRoot] = []
    weight = 0
    for *columns, seal_format, root, text in connection.execute(
        query.execution_options(yield_per=5_000)
    ):
        place = SealPlace(*columns)
        summary = read_summary(text)
        if weight >= ROWS_PER_SLICE and place.sealed_at > own[-1].place.sealed_at:
            yield TimeSlice(start, place.sealed_at, own)
            start = place.sealed_at
            own = []
            weight = 0
        own.append(SealRoot(place, seal_format, root, summary.spread))
        weight += _ROWS_A_SEAL_COSTS + sum(summary.rows.values())
    yield TimeSlice(start, None, own)


def map_in_snapshot(
    connection: Connection, work: Callable[[Connection, T], R], tasks: Iterable[T]
) -> Iterator[R]:
    """Do each task in this connection's snapshot, and yield the results in order."""
    tasks = iter(tasks)
    first = list(islice(tasks, _FEW + 1))
    if len(first) <= _FEW or not is_postgresql(connection):
        yield from (work(connection, task) for task in chain(first, tasks))
        return
    url = connection.engine.url.render_as_string(hide_password=False)
    snapshot = connection.execute(select(func.pg_export_snapshot())).scalar_one()
    processes = min(os.cpu_count() or 1, _MOST_PROCESSES)
    with ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), _start_process
    ) as pool:
        waiting: deque[Future[R]] = deque()
        for task in chain(first, tasks):
            waiting.append(pool.submit(_in_snapshot, url, snapshot, work, task))
            if len(waiting) > 2 * processes:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _in_snapshot(url: str, snapshot: str, work: Callable[[Connection, T], R], task: T) -> R:
    with reading(_engine(url)) as connection:
        connection.exec_driver_sql(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        return work(connection, task)


@cache
def _engine(url: str) -> Engine:
    return open_database(url)


def _start_process() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""
    prepare_for_batches()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_it, daemon=True).start()
