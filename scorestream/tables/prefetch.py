"""Overlapping the stages of a stream. Arrow, NumPy and files let go of the GIL while they work."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# With one, every stage would wait whenever any other was slow.
_ITEMS_AHEAD = 3


def prefetched(items: Iterator[T], ahead: int = _ITEMS_AHEAD) -> Generator[T, None, None]:
    """Make the next few items in a thread while one is in use. No item may be None."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(ahead))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
