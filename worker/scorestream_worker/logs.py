"""The log: events and counts, never an applicant's value. JSON unless it goes to a terminal."""

import logging
import math
import sys
import traceback

import structlog
from structlog.typing import FilteringBoundLogger, Processor

# In an outage a Kafka client may repeat itself ten times a second.
_QUIET_SECONDS = 30


class _StandardError:
    """Looks the stream up at each line, and writes the line whole, since processes share it."""

    def msg(self, line: str) -> None:
        sys.stderr.write(line + "\n")

    info = warning = error = msg


def _processors() -> list[Processor]:
    renderer: Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer()
    return [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.CallsiteParameterAdder(
            [structlog.processors.CallsiteParameter.PROCESS]
        ),
        renderer,
    ]


log: FilteringBoundLogger = structlog.wrap_logger(
    _StandardError(), _processors(), structlog.make_filtering_bound_logger("info")
)


def redacted_traceback(error: BaseException) -> dict[str, object]:
    """Return an unexpected error's kind and frames. Its message is left out: it may quote data."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error": type(error).__name__,
        "frames": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
    }


def relay_library_errors() -> None:
    """Pass libraries' errors on to our log. Left alone, Python prints them with their data."""
    logging.getLogger().addHandler(_LibraryErrorRelay())


class _LibraryErrorRelay(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._last_logged: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        source_line = (record.pathname, record.lineno)
        if record.created - self._last_logged.get(source_line, -math.inf) < _QUIET_SECONDS:
            return
        self._last_logged[source_line] = record.created
        # A Kafka client's arguments are brokers and error codes. Others' may quote a message.
        is_kafka_client = "kafka" in record.name.partition(".")[0]
        detail = record.getMessage() if is_kafka_client else str(record.msg)
        error = record.exc_info and record.exc_info[0]
        kind = error.__name__ if error else None
        log.warning("library_error", library=record.name, detail=detail, error=kind)
