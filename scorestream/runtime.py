"""Keeping a process of our own from importing what it never uses."""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def skip_pandas() -> None:
    """Wherever pandas is installed pyarrow imports it, at a cost in start-up time and memory."""
    sys.meta_path.insert(0, _NoPandas())
