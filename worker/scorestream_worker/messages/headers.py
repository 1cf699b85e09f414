"""Kafka headers: reading them, and choosing the ones that an answer carries on."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from confluent_kafka import Message

from scorestream_registry.audit.batch import Headers

MAX_PASSED_BYTES = 2048
_BYTES_OF_LENGTHS = 4


def read_headers(messages: list[Message]) -> Sequence[Headers | None]:
    """Each message's headers, or nothing at all if none has any."""
    found: list[Any]
    try:
        found = list(map(Message.headers, messages))
    except (UnicodeDecodeError, SystemError):
        found = list(map(_readable, messages))
    return found if any(found) else ()


def _readable(message: Message) -> Any:
    """The client cannot give the headers of a message when one's name is not UTF-8."""
    try:
        return message.headers()
    except (UnicodeDecodeError, SystemError):
        return None


class PassedHeaders:
    """Only headers that are asked for pass: any other may hold a token or an applicant's data."""

    def __init__(self, patterns: Iterable[str] | str) -> None:
        listed = patterns.split(",") if isinstance(patterns, str) else patterns
        self._patterns = [pattern.strip().lower() for pattern in listed]
        self._cost = lru_cache(maxsize=256)(self._cost_of_name)

    def of(self, headers: Headers | None) -> Headers:
        """A header that does not fit in what is left of the limit is dropped whole."""
        passed, room = [], MAX_PASSED_BYTES
        for header in headers or ():
            name, value = header
            cost = len(name) < MAX_PASSED_BYTES and self._cost(name)
            if cost and (cost := cost + len(value or b"")) <= room:
                passed.append(header)
                room -= cost
        return passed

    def _cost_of_name(self, name: str) -> int:
        """0 if it does not pass. A name that begins with `__` describes the input's own bytes."""
        asked = any(fnmatchcase(name.lower(), pattern) for pattern in self._patterns)
        return len(name.encode()) + _BYTES_OF_LENGTHS if asked and name[:2] != "__" else 0
