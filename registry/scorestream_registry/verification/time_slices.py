"""Cutting the log into stretches of time, and working through them on every core."""

import gc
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

import msgspec
from sqlalchemy import ColumnElement, Connection, Engine, and_, func, select, true

from scorestream.runtime import skip_pandas
from scorestream_registry.database.connection import is_postgresql, open_database, reading
from scorestream_registry.database.schema.audit import seals

ROWS_PER_STRETCH = 25_000
# Up to this many stretches are done sooner than other processes would start.
_FEW = 12
_MOST_PROCESSES = 8
_ROWS_A_SEAL_COSTS = 5

T = TypeVar("T")
R = TypeVar("R")


class Seal(NamedTuple):
    id: int
    chain: str
    sequence: int
    sealed_at: datetime
    root: bytes


class TimeSlice(NamedTuple):
    """The first has no start and the last no end, so every row lies in one, sealed or not."""

    start: datetime | None
    end: datetime | None
    seals: list[Seal]

    def holds(self, time: ColumnElement[Any]) -> ColumnElement[bool]:
        if self.start is None:
            return (time < self.end) | time.is_(None) if self.end else true()
        return and_(time >= self.start, time < self.end if self.end else true())


class _Summary(msgspec.Struct):
    rows: dict[str, int]


def stretches(connection: Connection) -> Iterator[TimeSlice]:
    query = select(*seals.c[Seal._fields], seals.c.summary).order_by(seals.c.sealed_at)
    start, own, weight = None, list[Seal](), 0
    for *columns, summary in connection.execute(query.execution_options(yield_per=5_000)):
        seal = Seal(*columns)
        if weight >= ROWS_PER_STRETCH and seal.sealed_at > own[-1].sealed_at:
            yield TimeSlice(start, seal.sealed_at, own)
            start, own, weight = seal.sealed_at, [], 0
        own.append(seal)
        weight += _ROWS_A_SEAL_COSTS + sum(sealed_counts(summary).values())
    yield TimeSlice(start, None, own)


def sealed_counts(summary: str) -> dict[str, int]:
    """The rows that a seal covers, by table. A garbled summary breaks its chain, and has none."""
    try:
        return msgspec.json.decode(summary, type=_Summary).rows
    except msgspec.DecodeError:
        return {}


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
    # Rows hold no cycles, and looking for some among them takes a quarter of a replay's time.
    gc.set_threshold(100_000)
    skip_pandas()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_it, daemon=True).start()
