"""How long contenders take to answer events that come on a schedule.

They all run at once, and get their events in turns of a few seconds. So they meet the same broker
and the same machine, whose speeds drift.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from math import ceil
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks import workload
from benchmarks.peers import Contender
from benchmarks.stream_measure import STALL_SECONDS, Latency, running
from benchmarks.stream_rig import Run

_TURN_SECONDS = 2


class Entrant(NamedTuple):
    """A contender on a run whose feed is empty."""

    run: Run
    contender: Contender
    warm_up: int
    """The backlog that it works off first."""


def latencies(
    entrants: Sequence[Entrant], rate: int, lead_in_seconds: float, seconds: float
) -> list[Latency]:
    """Time each event from when it was due. Each entrant's first seconds are not counted."""
    with ExitStack() as stack:
        stopwatches = [stack.enter_context(_stopwatch(entrant)) for entrant in entrants]

        def take_turns(seconds: float) -> list[list[np.ndarray]]:
            return [
                [stopwatch.delays(rate, _TURN_SECONDS) for stopwatch in stopwatches]
                for _ in range(ceil(seconds / _TURN_SECONDS))
            ]

        take_turns(lead_in_seconds)
        return [Latency.of(np.concatenate(own)) for own in zip(*take_turns(seconds), strict=True)]


class _Stopwatch:
    """A producer of applications and a consumer of their decisions."""

    def __init__(self, run: Run) -> None:
        self._topic = run.feed.topic
        self._producer = run.rig.producer({"linger.ms": 1, "sticky.partitioning.linger.ms": 0})
        self._consumer = run.rig.reader(run.topics["decisions"], from_start=False)
        self._seeds = count(2)

    def delays(self, rate: int, seconds: int) -> np.ndarray:
        """Send new events, and return the seconds from when each was due until its decision."""
        events = list(workload.events(rate * seconds, seed=next(self._seeds)))
        applications = map(msgspec.json.decode, events)
        waiting = {each["application_id"].encode(): n for n, each in enumerate(applications)}
        due = time.perf_counter() + np.arange(len(events)) / rate
        delays = np.empty(len(events))
        sent = 0
        while waiting:
            now = time.perf_counter()
            while sent < len(events) and due[sent] <= now:
                self._producer.produce(self._topic, events[sent])
                sent += 1
            if now > due[-1] + STALL_SECONDS:
                raise RuntimeError(f"{len(waiting)} events were never answered")
            if (message := self._consumer.poll(0.001)) is not None:
                index = waiting.pop(message.key())
                delays[index] = time.perf_counter() - due[index]
        return delays

    def close(self) -> None:
        self._producer.flush()
        self._consumer.close()


@contextmanager
def _stopwatch(entrant: Entrant) -> Iterator[_Stopwatch]:
    """Start the contender, and yield its stopwatch once it has worked off its backlog."""
    run, contender, warm_up = entrant
    with running(run, contender) as processes:
        processes.wait_for(run.rig.send(run.feed.topic, workload.events(warm_up, seed=1)))
        with closing(_Stopwatch(run)) as stopwatch:
            yield stopwatch
