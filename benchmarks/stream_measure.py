"""Measures a contender from outside, by what reaches its output topics, the same way for all."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from benchmarks.peers import Contender
from benchmarks.peers_own_table import tended
from benchmarks.stream_rig import Run, Table

_LOOK_SECONDS = 0.04
STALL_SECONDS = 120


@dataclass(frozen=True)
class Throughput:
    """`cpu_microseconds` is per event, by part. `memory_mb` follows the largest process."""

    rate: float
    cpu_microseconds: dict[str, float]
    memory_mb: list[float]
    progress: list[tuple[int, float]]
    """The number of answers so far, and the time, at each look."""

    @property
    def last_tenth_share(self) -> float:
        """The rate over the last tenth of the events, as a share of that over the first."""
        answers, times = zip(*self.progress, strict=True)
        seconds = np.diff(np.interp(np.linspace(answers[0], answers[-1], 11), answers, times))
        return seconds[0] / seconds[-1]

    @property
    def memory_growth_mb(self) -> float:
        """How much the peak of the last third of the time exceeds that of the first third."""
        third = max(len(self.memory_mb) // 3, 1)
        return max(self.memory_mb[-third:]) - max(self.memory_mb[:third])


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: np.ndarray) -> "Latency":
        return cls(*(1000 * np.percentile(seconds, [50, 99])))


@contextmanager
def started(command: list[str], settings: Mapping[str, str], log: Path) -> Iterator[psutil.Popen]:
    """Yield a process that has none of the caller's settings, and kill it and its children."""
    others = {k: v for k, v in os.environ.items() if not k.startswith("SCORESTREAM_")}
    with log.open("w") as file:
        process = psutil.Popen(
            command, env=others | dict(settings), cwd=log.parent, stdout=file, stderr=file
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


class Running:
    """A contender's processes."""

    def __init__(self, run: Run, name: str, process: psutil.Popen, log: Path) -> None:
        self._run = run
        self._name = name
        self._log = log
        self.process = process

    def watch(self, total: int) -> Iterator[int]:
        """Yield the number of answers so far, many times a second, until it reaches the total."""
        answered, changed_at = -1, time.monotonic()
        while answered < total:
            time.sleep(_LOOK_SECONDS)
            if (now := self._run.answered()) != answered:
                answered, changed_at = now, time.monotonic()
            if self.process.poll() is not None or time.monotonic() > changed_at + STALL_SECONDS:
                log = self._log.read_text()[-4000:]
                raise RuntimeError(f"{self._name} stopped after {answered} answers:\n{log}")
            yield answered

    def wait_for(self, total: int) -> int:
        return max(self.watch(total))


@contextmanager
def running(run: Run, contender: Contender) -> Iterator[Running]:
    log = run.rig.home / f"{run.group}.log"
    settings = run.settings | dict(contender.settings)
    with ExitStack() as stack:
        if contender.is_peer and contender.table is Table.OWN:
            stack.enter_context(tended(run.database))
        process = stack.enter_context(started(contender.command(run), settings, log))
        yield Running(run, contender.name, process, log)


def throughput(run: Run, contender: Contender, warm_up: int) -> Throughput:
    """Let a contender work through the feed, and time it once it has answered `warm_up` events."""
    with running(run, contender) as processes:
        first = processes.wait_for(warm_up)
        progress = [(first, time.perf_counter())]
        parts = {
            "worker": processes.process,
            "database": psutil.Process(run.rig.postgres.process.pids()[0]),
            "broker": psutil.Process(run.rig.kafka.brokers[0].process.pids()[0]),
        }
        before = {name: cpu_seconds(process) for name, process in parts.items()}
        family = [processes.process, *processes.process.children(recursive=True)]
        memory_mb = []
        for answered in processes.watch(run.feed.count):
            progress.append((answered, time.perf_counter()))
            memory_mb.append(max(process.memory_info().rss for process in family) / 1e6)
        cpu = {name: cpu_seconds(process) - before[name] for name, process in parts.items()}
    events = run.feed.count - first
    if events <= 0:
        raise RuntimeError(f"{contender.name} finished as it warmed up; give it more events")
    rate = events / (progress[-1][1] - progress[0][1])
    return Throughput(rate, {k: 1e6 * v / events for k, v in cpu.items()}, memory_mb, progress)


def cpu_seconds(parent: psutil.Process) -> float:
    """Return the CPU time of a process and its descendants, those that have ended included."""
    total = 0.0
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
