"""Overlapping passes over many loans. NumPy and SciPy release the interpreter while they run."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each thread holds a few arrays as long as the table, and a short pass is not worth starting one.
_THREADS, _FEWEST_ROWS = 2, 50_000


def each(work: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    """Return the work's result for each item, in order. `rows` is how many loans one reads."""
    if rows < _FEWEST_ROWS:
        return list(map(work, items))
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, items))
