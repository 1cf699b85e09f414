"""Interpreter settings for processes of our own. Only entry points call this, never an import."""

import atexit
import gc
import os
import sys

# How many new objects start a collection. Python's default is 700.
_COLLECTION_THRESHOLD = 200_000

# The numbers of two settings of glibc's mallopt, and the most that it allows for the second.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_REUSED_BYTES = 32 * 2**20
_MOST_IDLE_BYTES = 128 * 2**20


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


_NO_PANDAS = _NoPandas()


def prepare_process() -> None:
    """Make a process start and end quickly. Call it before the heavy imports."""
    # Wherever pandas is installed pyarrow imports it, at a cost in start-up time and memory.
    if _NO_PANDAS not in sys.meta_path:
        sys.meta_path.insert(0, _NO_PANDAS)
    # Our matrices are small, and each idle BLAS thread spins on a core while we import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and what is left at exit need not be searched.
    gc.set_threshold(_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)


def prepare_for_files() -> None:
    """Keep freed memory for reuse, in a command that works through a large file and then ends.

    Otherwise each array of a few megabytes is taken from the kernel, which clears it page by page.
    """
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _MOST_IDLE_BYTES)


def prepare_for_batches() -> None:
    """As `prepare_process`, for one that goes on to work through batches of applications.

    The collector seldom runs, which suits batches: their many objects have no cycles. So such a
    process must call `free_failed_batches` now and then.
    """
    prepare_process()
    gc.freeze()


def free_failed_batches() -> None:
    """Call this between batches. It is quick, since it looks only at recent objects.

    An exception and its traceback form a cycle, which keeps the whole of a batch that met it.
    """
    gc.collect(1)
