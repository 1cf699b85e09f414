"""Between the event loop and the thread that decides.

The thread takes whatever has arrived since its last transaction. So requests that come together
share one, and a lone request never waits for company.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from scorestream.errors import Outage, ScorestreamError
from scorestream_web.api.answers import UNAVAILABLE, Answer
from scorestream_web.api.deciding import HttpDecider, Posted
from scorestream_worker.logs import log, redacted_traceback

# The database's own timeouts cannot end a wait for a server that is frozen.
_STUCK_SECONDS = 6.0
_IDLE_SECONDS = 0.5
_STOP_SECONDS = 5.0

Lookup = Callable[[HttpDecider], Answer]
_Reply = asyncio.Future[Answer]


class _Job(NamedTuple):
    work: Posted | Lookup
    reply: _Reply
    received_seconds: float


class DecidingThread:
    """Owns the `HttpDecider`. Its public methods are for the event loop."""

    def __init__(self, decider: HttpDecider) -> None:
        self.failure: Exception | None = None
        """What ended the thread, if only a restart or an operator can help."""
        self._decider = decider
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._unanswered: set[_Reply] = set()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._last_turn = time.monotonic()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread.start()

    async def stop(self) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join, _STOP_SECONDS)

    async def answer(self, work: Posted | Lookup) -> Answer:
        """Return the answer, or 503 if the database cannot give one."""
        if self._is_stuck():
            return UNAVAILABLE
        reply: _Reply = self._loop.create_future()
        self._unanswered.add(reply)
        self._jobs.put(_Job(work, reply, time.time()))
        try:
            return await reply
        finally:
            self._unanswered.discard(reply)

    def give_up_if_stuck(self) -> None:
        """Answer 503 to all who wait. Their requests may yet be recorded, and can be repeated."""
        if self._is_stuck():
            replies = list(self._unanswered)
            _resolve(replies, [UNAVAILABLE] * len(replies))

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
            arrived = self._take_arrived()
            jobs = [job for job in arrived if job and not job.reply.done()]
            if posts := [job for job in jobs if isinstance(job.work, Posted)]:
                self._attempt(partial(self._decide, posts), posts)
            for job in jobs:
                if not isinstance(job.work, Posted):
                    self._attempt(partial(self._look_up, job.work, job), [job])
            if None in arrived:
                return

    def _take_arrived(self) -> list[_Job | None]:
        arrived = []
        with suppress(Empty):
            arrived.append(self._jobs.get(timeout=_IDLE_SECONDS))
            while True:
                arrived.append(self._jobs.get_nowait())
        return arrived

    def _decide(self, jobs: list[_Job]) -> None:
        requests = [job.work for job in jobs if isinstance(job.work, Posted)]
        answers, recorded = self._decider.decide(requests)
        self._reply(jobs, answers)
        self._decider.after_answering(recorded, jobs[0].received_seconds)

    def _look_up(self, lookup: Lookup, job: _Job) -> None:
        self._reply([job], [lookup(self._decider)])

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
        self._loop.call_soon_threadsafe(_resolve, [job.reply for job in jobs], answers)


def _resolve(replies: Sequence[_Reply], answers: Sequence[Answer]) -> None:
    for reply, answer in zip(replies, answers, strict=True):
        if not reply.done():
            reply.set_result(answer)
