"""Measures a contender from outside, by what reaches its output topics, the same way for all."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec
import numpy as np
import psutil

from benchmarks import workload
from benchmarks.peers import Contender
from benchmarks.stream_rig import Run

_LOOK_SECONDS = 0.04
_STALL_SECONDS = 120
# For the stopwatch's own clients to connect, and the broker to compile its code for small requests.
_LEAD_IN_SECONDS = 10


@dataclass(frozen=True)
class Throughput:
    """`cpu_microseconds` is per event, by part. `memory_mb` follows the largest process."""

    rate: float
    cpu_microseconds: dict[str, float]
    memory_mb: list[float]

    @property
    def memory_growth_mb(self) -> float:
        """How much the peak of the last third of the time exceeds that of the first third."""
        third = max(len(self.memory_mb) // 3, 1)
        return max(self.memory_mb[-third:]) - max(self.memory_mb[:third])


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float


class Running:
    """A contender's processes."""

    def __init__(self, run: Run, contender: Contender) -> None:
        self._run, self._name = run, contender.name
        self._log = run.rig.home / f"{run.group}.log"
        others = {k: v for k, v in os.environ.items() if not k.startswith("SCORESTREAM_")}
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                contender.command(run),
                env=others | run.settings | dict(contender.settings),
                cwd=run.rig.home,
                stdout=log,
                stderr=log,
            )

    def watch(self, total: int) -> Iterator[int]:
        """Yield the number of answers so far, many times a second, until it reaches the total."""
        answered, changed_at = -1, time.monotonic()
        while answered < total:
            time.sleep(_LOOK_SECONDS)
            if (now := self._run.answered()) != answered:
                answered, changed_at = now, time.monotonic()
            if self.process.poll() is not None or time.monotonic() > changed_at + _STALL_SECONDS:
                log = self._log.read_text()[-4000:]
                raise RuntimeError(f"{self._name} stopped after {answered} answers:\n{log}")
            yield answered

    def wait_for(self, total: int) -> int:
        return max(self.watch(total))

    def end(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


@contextmanager
def running(run: Run, contender: Contender) -> Iterator[Running]:
    processes = Running(run, contender)
    try:
        yield processes
    finally:
        processes.end()


def throughput(run: Run, contender: Contender, warm_up: int) -> Throughput:
    """Let a contender work through the feed, and time it once it has answered `warm_up` events."""
    with running(run, contender) as processes:
        first = processes.wait_for(warm_up)
        started = time.perf_counter()
        parts = {
            "worker": processes.process,
            "database": psutil.Process(run.rig.postgres.process.pids()[0]),
            "broker": psutil.Process(run.rig.kafka.brokers[0].process.pids()[0]),
        }
        before = {name: _cpu_seconds(process) for name, process in parts.items()}
        family = [processes.process, *processes.process.children(recursive=True)]
        memory_mb = [
            max(process.memory_info().rss for process in family) / 1e6
            for _ in processes.watch(run.feed.count)
        ]
        seconds = time.perf_counter() - started
        cpu = {name: _cpu_seconds(process) - before[name] for name, process in parts.items()}
    events = run.feed.count - first
    if events <= 0:
        raise RuntimeError(f"{contender.name} finished as it warmed up; give it more events")
    return Throughput(events / seconds, {k: 1e6 * v / events for k, v in cpu.items()}, memory_mb)


def latency(run: Run, contender: Contender, warm_up: int, rate: int, seconds: float) -> Latency:
    """Send events on a schedule into an empty feed, and time each from when it was due.

    The contender first works off a backlog of `warm_up` events, and the schedule begins with a
    lead-in, before `seconds`, that is not counted either.
    """
    counted = round(rate * seconds)
    applications = list(workload.applications(rate * _LEAD_IN_SECONDS + counted, seed=2))
    with running(run, contender) as processes:
        processes.wait_for(run.rig.send(run.feed.topic, workload.events(warm_up, seed=1)))
        delays = _send_on_schedule(run, applications, rate)
    return Latency(*(1000 * np.percentile(delays[-counted:], [50, 99])))


def _send_on_schedule(run: Run, applications: list[dict], rate: int) -> np.ndarray:
    events = [msgspec.json.encode(application) for application in applications]
    waiting = {each["application_id"].encode(): index for index, each in enumerate(applications)}
    producer = run.rig.producer({"linger.ms": 1, "sticky.partitioning.linger.ms": 0})
    consumer = run.rig.reader(run.topics["decisions"], from_start=False)
    due = time.perf_counter() + np.arange(len(events)) / rate
    delays, sent = np.empty(len(events)), 0
    while waiting:
        now = time.perf_counter()
        while sent < len(events) and due[sent] <= now:
            producer.produce(run.feed.topic, events[sent])
            sent += 1
        if now > due[-1] + _STALL_SECONDS:
            raise RuntimeError(f"{len(waiting)} events were never answered")
        if (message := consumer.poll(0.001)) is not None:
            index = waiting.pop(message.key())
            delays[index] = time.perf_counter() - due[index]
    producer.flush()
    consumer.close()
    return delays


def _cpu_seconds(parent: psutil.Process) -> float:
    """Return the CPU time of a process and its descendants, those that have ended included."""
    total = 0.0
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
