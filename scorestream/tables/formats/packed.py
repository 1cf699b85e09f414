"""The bytes of a table, from a plain file, a gzip, or a zip of one file."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Literal, NamedTuple

from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

ALWAYS_UNPACKED_BYTES = 100_000_000
MOST_EXPANSION = 200
MOST_BYTES_IN_MEMORY = 1_000_000_000

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_PARQUET = b"PAR1"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# The part that marks a zip as xlsx or as ods.
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_BUFFER_BYTES = 2**20


def most_unpacked_bytes(packed_bytes: int) -> int:
    """Return the most that so many compressed bytes may unpack to. Real tables stay far below."""
    return max(ALWAYS_UNPACKED_BYTES, MOST_EXPANSION * packed_bytes)


class OpenFile(NamedTuple):
    """A file's unpacked bytes."""

    stream: IO[bytes]
    progress: Callable[[], float]
    """Returns the share of the file that has been read."""


class TableFile:
    """A file that holds one table. Nothing is ever unpacked to disk."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise ScorestreamError(f"{path} {problem}")
        self.path = path
        self.packed_bytes = path.stat().st_size
        with path.open("rb") as file:
            signature = file.read(4)
        self._is_gzip = signature.startswith(_GZIP)
        self._zip_member = _only_member(path) if signature == _ZIP else None
        with self.open() as (stream, _):
            signature = stream.read(4)
        self.kind: Literal["text", "workbook", "parquet"] = "text"
        if signature == _PARQUET:
            self.kind = "parquet"
        elif signature in (_ZIP, _OLD_EXCEL):
            self.kind = "workbook"

    @contextmanager
    def open(self) -> Iterator[OpenFile]:
        """Yield the bytes, to be read from start to end."""
        with ExitStack() as stack:
            file = stack.enter_context(self.path.open("rb"))
            stream: IO[bytes] = file
            try:
                if self._is_gzip:
                    stream = self._bounded(gzip.GzipFile(fileobj=file))
                elif self._zip_member:
                    archive = stack.enter_context(zipfile.ZipFile(file))
                    stream = self._bounded(stack.enter_context(archive.open(self._zip_member)))
                yield OpenFile(stream, lambda: file.tell() / (self.packed_bytes or 1))
            except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error):
                packing = "gzip" if self._is_gzip else "zip"
                raise ScorestreamError(
                    f"{self.path} is a damaged or unfinished {packing}"
                ) from None

    def open_seekable(self) -> IO[bytes]:
        """Return the bytes for a format that is read out of order. The caller closes them."""
        if not (self._is_gzip or self._zip_member):
            return self.path.open("rb")
        content = io.BytesIO()
        with self.open() as (stream, _):
            while block := stream.read(_BUFFER_BYTES):
                if content.tell() + content.write(block) > MOST_BYTES_IN_MEMORY:
                    raise ScorestreamError(f"{self.path} unpacks to over 1 GB; unpack it first")
        content.seek(0)
        return content

    def _bounded(self, unpacking: io.BufferedIOBase | IO[bytes]) -> IO[bytes]:
        limit = most_unpacked_bytes(self.packed_bytes)
        return io.BufferedReader(_BoundedStream(unpacking, limit, self.path))


class _BoundedStream(io.RawIOBase):
    """Passes bytes on until there have been too many."""

    def __init__(self, stream: io.BufferedIOBase | IO[bytes], limit: int, path: Path) -> None:
        self._stream = stream
        self._bytes_left = limit
        self._path = path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        target = memoryview(buffer)
        block = self._stream.read(len(target))
        self._bytes_left -= len(block)
        if self._bytes_left < 0:
            raise ScorestreamError(
                f"{self._path} unpacks to over {MOST_EXPANSION} times its size; unpack it first"
            )
        target[: len(block)] = block
        return len(block)


def _only_member(path: Path) -> zipfile.ZipInfo | None:
    """Return the one file in a zip, or None if the zip is itself a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError):
        raise ScorestreamError(f"{path} is a damaged or unfinished zip or workbook") from None
    if any(member.filename in _WORKBOOK_PARTS for member in members):
        return None
    # macOS adds hidden files to the archives that it makes.
    files = [m for m in members if not m.is_dir() and PurePosixPath(m.filename).name[0] != "."]
    if len(files) != 1:
        raise ScorestreamError(f"{path} holds {len(files)} files; unzip the table that you need")
    is_locked = files[0].flag_bits & 1
    # Python unpacks the other methods a whole block at a time, however large it comes out.
    if is_locked or files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ScorestreamError(f"{path} has a password or an unusual compression; unzip it first")
    return files[0]
