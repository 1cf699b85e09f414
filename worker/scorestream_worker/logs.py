"""The log: events and counts, never an applicant's value. JSON unless it goes to a terminal."""

import sys
import traceback

import structlog
from structlog.typing import FilteringBoundLogger, Processor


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
    """An unexpected error's kind and frames. Its message is left out: it may quote data."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error": type(error).__name__,
        "frames": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
    }
