"""Choosing the Kafka headers that an answer carries on."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from scorestream_registry.audit.origins import Headers

MAX_PASSED_BYTES = 2048
SCHEMA_ID = "__value_schema_id"
CLOUD_EVENT_ID = "ce_id"
REDRIVEN = "__scorestream_redriven"
"""On a message that `redrive` sent: the key of its dead letter, in hexadecimal."""
FORMER_EVENT_ID = "__scorestream_former_event_id"
"""On a message that `submit` sent: the id that the first release derived for the same row."""

# Kafka writes the lengths of a header's name and value before them.
_LENGTH_BYTES = 4


class PassedHeaders:
    """Only headers that are asked for pass: any other may hold a token or an applicant's data."""

    def __init__(self, patterns: Iterable[str] | str) -> None:
        listed = patterns.split(",") if isinstance(patterns, str) else patterns
        self._patterns = [pattern.strip().lower() for pattern in listed]
        self._passes = lru_cache(maxsize=256)(self._matches_a_pattern)

    def of(self, headers: Headers | None) -> Headers:
        """Return those that pass. One that does not fit in what is left of the limit is dropped."""
        passed = []
        room = MAX_PASSED_BYTES
        for name, value in headers or ():
            if len(name) < MAX_PASSED_BYTES and self._passes(name):
                size = len(name.encode()) + len(value or b"") + _LENGTH_BYTES
                if size <= room:
                    passed.append((name, value))
                    room -= size
        return passed

    def _matches_a_pattern(self, name: str) -> bool:
        """A name that begins with `__` describes the input's own bytes, so it never passes."""
        if name.startswith("__"):
            return False
        return any(fnmatchcase(name.lower(), pattern) for pattern in self._patterns)
