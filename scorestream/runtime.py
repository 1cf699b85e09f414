"""Interpreter settings for processes of our own. Only entry points call this, never an import."""

import atexit
import gc
import os
import sys

# How many new objects start a collection. Python's default is 700.
_COMMAND_THRESHOLD = 20_000
_BATCH_THRESHOLD = 200_000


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
    gc.set_threshold(_COMMAND_THRESHOLD)
    atexit.register(gc.freeze)


def prepare_for_batches() -> None:
    """As `prepare_process`, for one that goes on to work through batches of applications.

    A batch is tens of thousands of short-lived objects without cycles, so it needs no collector.
    """
    prepare_process()
    gc.freeze()
    gc.set_threshold(_BATCH_THRESHOLD)
