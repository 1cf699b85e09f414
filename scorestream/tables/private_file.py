"""Output files that only their owner can read, and that appear whole or not at all."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Destination = str | os.PathLike[str] | None
"""A file's path, or None for standard output."""

_BUFFER_BYTES = 2**20


@contextmanager
def private_output(path: Destination) -> Iterator[IO[bytes]]:
    """Yield a stream to a file that only its owner can read, or to standard output for None.

    Any exception, Ctrl-C included, removes what was written and leaves what was there before.
    """
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as device:
            yield device
    else:
        with _replacing(Path(path).resolve()) as file:
            yield file


class _Draft(io.FileIO):
    """A file that goes to disk as it is written, so that the last fsync has little to wait for."""

    def write(self, content: "ReadableBuffer", /) -> int:
        written = super().write(content)
        if sys.platform == "linux":
            os.posix_fadvise(self.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return written


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    except OSError as error:
        raise ScorestreamError(f"cannot write {path}: {error.strerror}") from None
    try:
        with io.BufferedWriter(_Draft(descriptor, "wb"), _BUFFER_BYTES) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
