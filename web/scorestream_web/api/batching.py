"""Between the event loop and the thread that decides.

Whenever the thread is free, the loop reads what its connections already hold and hands all of it
over. So requests that come together share a transaction, and a lone one never waits for company.
The two mostly take turns, which costs far less than competing for Python's lock.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit.recording import Recorded
from scorestream_web.api.answers import UNAVAILABLE, UNREADABLE, Answer, Reply
from scorestream_web.api.deciding import HttpDecider, Posted
from scorestream_worker.heartbeat import log_problem
from scorestream_worker.logs import log, redacted_traceback

# The database's own timeouts cannot end a wait for a server that is frozen.
_STUCK_SECONDS = 6.0
_IDLE_SECONDS = 0.5
_STOP_SECONDS = 5.0
# A request is read in one turn of the event loop, and reaches us in the next.
_QUIET_TURNS = 2
# A transaction costs as much as some fifty requests. So after a crowd, the next one waits a moment
# for as many again: else busy clients stay split into small groups that follow each other.
_CROWD = 8
_PAUSE_SECONDS = 0.003

Lookup = Callable[[HttpDecider], Answer]


@dataclass(slots=True)
class _Job:
    work: Posted | Lookup
    reply: Reply | None
    """None once it has been answered."""
    received_seconds: float


class DecidingThread:
    """Owns the `HttpDecider`. Its public methods are for the event loop."""

    def __init__(self, decider: HttpDecider) -> None:
        self.failure: Exception | None = None
        """What ended the thread, if only a restart or an operator can help."""
        self._decider = decider
        self._batches: SimpleQueue[list[_Job] | None] = SimpleQueue()
        self._waiting: list[_Job] = []
        self._handed_over: list[_Job] = []
        self._is_idle = True
        self._pause: asyncio.TimerHandle | None = None
        self._expected = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._last_turn = time.monotonic()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread.start()

    async def stop(self) -> None:
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join, _STOP_SECONDS)

    async def answer(self, work: Posted | Lookup) -> Answer:
        """Return the answer, or 503 if the database cannot give one."""
        answered: asyncio.Future[Answer] = self._loop.create_future()
        self.submit(work, lambda answer: None if answered.done() else answered.set_result(answer))
        return await answered

    def submit(self, work: Posted | Lookup, reply: Reply) -> None:
        """The same, but `reply` is called with the answer: once, in a later turn of the loop."""
        if self._is_stuck():
            self._loop.call_soon(reply, UNAVAILABLE)
            return
        self._waiting.append(_Job(work, reply, time.time()))
        if self._is_idle:
            self._is_idle = False
            self._start_gathering()
        elif self._pause and len(self._waiting) >= self._expected:
            self._start_gathering()

    def give_up_if_stuck(self) -> None:
        """Answer 503 to all who wait. Their requests may yet be recorded, and can be repeated."""
        if self._is_stuck():
            if self.failure is None:
                self._decider.note_stall(_STUCK_SECONDS)
            jobs = self._handed_over + self._waiting
            self._waiting = []
            _resolve(jobs, [UNAVAILABLE] * len(jobs))

    def _start_gathering(self) -> None:
        if self._pause:
            self._pause.cancel()
            self._pause = None
        self._loop.call_soon(self._gather, len(self._waiting), 0)

    def _gather(self, counted: int, quiet_turns: int) -> None:
        """Hand over once the loop finds no more to read. `max_in_flight` bounds how much it can."""
        quiet_turns = quiet_turns + 1 if len(self._waiting) == counted else 0
        if quiet_turns < _QUIET_TURNS:
            self._loop.call_soon(self._gather, len(self._waiting), quiet_turns)
        elif self._waiting:
            self._handed_over = self._waiting
            self._waiting = []
            self._batches.put(self._handed_over)
        else:
            self._is_idle = True

    def _take_back(self) -> None:
        """The thread is free again."""
        was_crowd = len(self._handed_over) >= _CROWD
        self._expected = len(self._handed_over) + len(self._waiting)
        self._handed_over = []
        if was_crowd:
            self._pause = self._loop.call_later(_PAUSE_SECONDS, self._start_gathering)
        else:
            self._start_gathering()

    def _is_stuck(self) -> bool:
        overdue = time.monotonic() - self._last_turn > _STUCK_SECONDS
        return overdue or self.failure is not None

    def _run(self) -> None:
        try:
            self._serve()
        except Exception as error:
            self.failure = error
        finally:
            self._decider.close()

    def _serve(self) -> None:
        while True:
            self._last_turn = time.monotonic()
            self._attempt(self._decider.upkeep, [])
            try:
                batch = self._batches.get(timeout=_IDLE_SECONDS)
            except Empty:
                continue
            if batch is None:
                return
            jobs = [job for job in batch if job.reply]
            if posts := [job for job in jobs if isinstance(job.work, Posted)]:
                self._attempt(partial(self._decide, posts), posts)
            for job in jobs:
                if not isinstance(job.work, Posted):
                    self._attempt(partial(self._look_up, job.work, job), [job])
            self._loop.call_soon_threadsafe(self._take_back)

    def _decide(self, jobs: list[_Job]) -> None:
        requests = [job.work for job in jobs if isinstance(job.work, Posted)]
        answers, recorded = self._decider.decide(requests)
        self._loop.call_soon_threadsafe(self._answer_and_count, jobs, answers, recorded)
        self._decider.record_shadows(recorded)

    def _answer_and_count(
        self, jobs: list[_Job], answers: list[Answer], recorded: Recorded
    ) -> None:
        """A task sends its answer in the loop's next turn. Counting comes after that."""
        _resolve(jobs, answers)
        self._loop.call_soon(self._decider.count, recorded, jobs[0].received_seconds)

    def _look_up(self, lookup: Lookup, job: _Job) -> None:
        """A record that cannot be read is no reason to stop deciding."""
        try:
            answer = lookup(self._decider)
        except Outage:
            raise
        except ScorestreamError as error:
            log_problem("lookup_failed", error, None)
            answer = UNREADABLE
        self._reply([job], [answer])

    def _attempt(self, step: Callable[[], None], jobs: list[_Job]) -> None:
        """An outage is a 503 and never a dead letter. So is a fault of ours, which is logged."""
        try:
            step()
            return
        except Outage as outage:
            self._decider.note_outage(outage)
        except ScorestreamError:
            raise
        except Exception as error:
            log.error("request_failed", **redacted_traceback(error))
        self._reply(jobs, [UNAVAILABLE] * len(jobs))

    def _reply(self, jobs: list[_Job], answers: Sequence[Answer]) -> None:
        self._loop.call_soon_threadsafe(_resolve, jobs, answers)


def _resolve(jobs: Sequence[_Job], answers: Sequence[Answer]) -> None:
    for job, answer in zip(jobs, answers, strict=True):
        if reply := job.reply:
            job.reply = None
            reply(answer)
