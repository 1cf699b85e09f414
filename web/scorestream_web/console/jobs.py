"""Reports and verifications, which run in the background while a page shows their progress."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from scorestream.errors import ScorestreamError
from scorestream.reports import Document
from scorestream_worker.logs import log, redacted_traceback

_MOST_RUNNING = 2
_MOST_KEPT = 10


@dataclass(frozen=True)
class Download:
    """A file for the browser to save."""

    name: str
    content: bytes


Progress = Callable[[int], None]
"""Is told how many more records have been read."""
Work = Callable[[Progress], Document | Download]


@dataclass
class Job:
    """`result` is None while it runs, and the error's text if it failed."""

    title: str
    records: int = 0
    result: Document | Download | str | None = None

    def run(self, work: Work) -> None:
        try:
            self.result = work(self._advance)
        except ScorestreamError as error:
            self.result = str(error)
        except Exception as error:
            log.error("job_failed", **redacted_traceback(error))
            self.result = "It failed unexpectedly. The console's log says where."

    def _advance(self, records: int) -> None:
        self.records += records


class Jobs:
    """One session's latest jobs. Their results stay in memory, and end with the session."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._numbers = count(1)
        self._lock = threading.Lock()

    def start(self, title: str, work: Work) -> str:
        """Start the work, and return the job's id."""
        with self._lock:
            finished = [id for id, job in self._jobs.items() if job.result is not None]
            if len(self._jobs) - len(finished) >= _MOST_RUNNING:
                raise ScorestreamError(
                    f"you have {_MOST_RUNNING} jobs running: wait for one to end"
                )
            for id in finished[:-_MOST_KEPT]:
                del self._jobs[id]
            id = str(next(self._numbers))
            job = self._jobs[id] = Job(title)
        threading.Thread(target=job.run, args=[work], daemon=True).start()
        return id

    def find(self, id: str) -> Job | None:
        return self._jobs.get(id)
