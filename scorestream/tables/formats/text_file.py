"""Opening a text file, compressed or not."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from scorestream.charsets import UNICODE, WINDOWS
from scorestream.errors import ScorestreamError

LARGEST_BLOCK = 6_000_000
LONGEST_LINE = 4_000_000
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
UNDECODABLE_PROBLEM = "has bytes that are not in the file's character set; see --charset"
_FIRST_BLOCK = 200_000
_BLOCK_LINES = 16_000
_SAMPLE_BYTES = 8_000_000
# Left to choose among all, chardet takes "Straße" for Mac Turkish.
_CHARSETS = ("ascii", *UNICODE, *WINDOWS)


class TextFile:
    """A file of lines. Every line end reads as a line feed, and a stray byte as UNDECODABLE."""

    def __init__(self, path: Path, charset: str | None) -> None:
        self.path = path
        self._charset = charset or self._detected_charset()

    @contextmanager
    def open(self) -> Iterator[tuple[IO[str], Callable[[], float]]]:
        """Yield the text, and a function that says what share of it has been read."""
        size = self.path.stat().st_size or 1
        with self._bytes() as (stream, file):
            try:
                text = io.TextIOWrapper(stream, self._charset, errors="replace")
            except LookupError:
                raise ScorestreamError(f"--charset {self._charset} is not known") from None
            yield text, lambda: file.tell() / size

    def read_line(self, text: IO[str]) -> str:
        """Return the rest of the current line."""
        line = text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ScorestreamError(f"{self.path} has a line of over {LONGEST_LINE:,} characters")
        return line

    def blocks(self, text: IO[str]) -> Iterator[str]:
        """Stream the rest in blocks of whole lines, sized by the lines of the block before."""
        size = _FIRST_BLOCK
        while block := text.read(min(size, LARGEST_BLOCK)) + self.read_line(text):
            block = block.removeprefix("\ufeff")
            yield block if block.endswith("\n") else block + "\n"
            size = _BLOCK_LINES * _FIRST_BLOCK // (block.count("\n", 0, _FIRST_BLOCK) + 1)

    @contextmanager
    def _bytes(self) -> Iterator[tuple[Any, IO[bytes]]]:
        with self.path.open("rb") as file:
            try:
                compressed = file.peek().startswith(b"\x1f\x8b")
                yield (gzip.GzipFile(fileobj=file) if compressed else file), file
            except (EOFError, gzip.BadGzipFile, zlib.error):
                raise ScorestreamError(f"{self.path} is a damaged or unfinished gzip") from None
            except UnicodeError:
                raise ScorestreamError(f"{self.path} is not {self._charset} text") from None

    def _detected_charset(self) -> str:
        import chardet

        with self._bytes() as (stream, _):
            head = stream.read(_SAMPLE_BYTES)
        guess = chardet.detect(head, max_bytes=_SAMPLE_BYTES, include_encodings=_CHARSETS)
        if (charset := guess["encoding"]) is None:
            raise ScorestreamError(
                f"{self.path} is not CSV, xlsx, Parquet or JSON Lines; if it is, give --charset"
            )
        return "utf-8" if charset == "ascii" else charset
