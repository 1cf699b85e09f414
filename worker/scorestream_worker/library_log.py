"""Passing libraries' errors on to our log. Left alone, Python prints them with their data."""

import logging
import math

from scorestream_worker.logs import log

# In an outage Faust's Kafka client repeats itself ten times a second.
_QUIET_SECONDS = 30


def relay_library_errors() -> None:
    logging.getLogger().addHandler(_Relay())


class _Relay(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._last_said: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        place = (record.pathname, record.lineno)
        if record.created - self._last_said.get(place, -math.inf) < _QUIET_SECONDS:
            return
        self._last_said[place] = record.created
        # A Kafka client's arguments are brokers and error codes. Others' may quote a message.
        detail = (
            record.getMessage() if "kafka" in record.name.partition(".")[0] else str(record.msg)
        )
        error = record.exc_info and record.exc_info[0]
        kind = error.__name__ if error else None
        log.warning("library_error", library=record.name, detail=detail, error=kind)
