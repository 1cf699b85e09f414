"""Having the database tend the partitions of decisions. Its SQL functions hold all the rules."""

import threading
import time
from collections.abc import Callable

from sqlalchemy import Engine, func, select

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import is_postgresql, writing

_TEND = select(func.tend_decisions())
_INDEX = select(func.index_decisions())
# Batches that are under way when a partition closes can then still go into it.
_GRACE_SECONDS = 0.3


class PartitionKeeper:
    """A failure is only reported: decisions go on into the partition that is open."""

    def __init__(self, engine: Engine, on_failure: Callable[[Exception], object]) -> None:
        self._engine = engine
        self._on_failure = on_failure
        self._indexing: threading.Thread | None = None

    def tend(self) -> None:
        """Call this every few seconds, and each second under a backlog."""
        try:
            answer = self._ask()
            while answer == "again":
                answer = self._ask()
        except ScorestreamError as error:
            self._on_failure(error)
            return
        if answer == "index" and not (self._indexing and self._indexing.is_alive()):
            # The thread only waits for the server, on a connection of its own.
            self._indexing = threading.Thread(target=self._index, name="index decisions")
            self._indexing.start()

    def close(self) -> None:
        """Wait for the indexes that are being built."""
        if self._indexing:
            self._indexing.join()

    def _ask(self) -> str | None:
        with self._engine.connect() as connection:
            if not is_postgresql(connection):
                return None
            with connection.begin():
                answer: str | None = connection.scalar(_TEND)
                return answer

    def _index(self) -> None:
        time.sleep(_GRACE_SECONDS)
        try:
            with writing(self._engine) as connection:
                connection.exec_driver_sql("SET LOCAL statement_timeout = '10min'")
                connection.execute(_INDEX)
        except ScorestreamError as error:
            self._on_failure(error)
