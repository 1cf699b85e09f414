"""Passing the errors of Faust and its Kafka client on to our log."""

import logging
import math

from scorestream.worker.logs import log

# In an outage the client repeats itself ten times a second.
_QUIET_SECONDS = 30


def relay_library_errors() -> None:
    relay = _Relay()
    for library in ("faust", "mode", "aiokafka"):
        logging.getLogger(library).addHandler(relay)


class _Relay(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._last_said: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        place = (record.pathname, record.lineno)
        if record.created - self._last_said.get(place, -math.inf) < _QUIET_SECONDS:
            return
        self._last_said[place] = record.created
        # The client's arguments are brokers and error codes. Faust's may quote a message.
        detail = record.getMessage() if record.name.startswith("aiokafka") else str(record.msg)
        error = record.exc_info and record.exc_info[0]
        log.warning("kafka_error", detail=detail, error=error.__name__ if error else None)
