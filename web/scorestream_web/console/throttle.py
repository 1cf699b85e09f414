"""Slowing down failed sign-ins."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

_LONGEST_WAIT_SECONDS = 60
_FORGET_SECONDS = 15 * 60
_MOST_KEYS = 10_000


class _Failures(NamedTuple):
    number: int
    last_at: float


class Throttle:
    """After `free` failures of one key, each further try must wait twice as long, up to a minute.

    A try counts as failed from its start, so that many at once gain nothing.
    """

    def __init__(self, free: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._free = free
        self._clock = clock
        self._failures: dict[str, _Failures] = {}

    def seconds_to_wait(self, key: str) -> int:
        failures = self._failures.get(key)
        if failures is None or failures.number < self._free:
            return 0
        pause = min(2 ** min(failures.number - self._free, 10), _LONGEST_WAIT_SECONDS)
        return max(math.ceil(failures.last_at + pause - self._clock()), 0)

    def begin_try(self, key: str) -> None:
        earlier = self._failures.pop(key, None)
        is_recent = earlier and self._clock() - earlier.last_at < _FORGET_SECONDS
        number = earlier.number if earlier and is_recent else 0
        self._failures[key] = _Failures(number + 1, self._clock())
        if len(self._failures) > _MOST_KEYS:
            del self._failures[next(iter(self._failures))]

    def succeeded(self, key: str) -> None:
        """Take back the try. Earlier failures stand, or a good login could hide guesses."""
        if failures := self._failures.get(key):
            self._failures[key] = failures._replace(number=failures.number - 1)
