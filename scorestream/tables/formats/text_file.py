"""A file of lines, read in blocks."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.tables.formats.packed import TableFile

LARGEST_BLOCK = 6_000_000
LONGEST_LINE = 4_000_000
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
UNDECODABLE_PROBLEM = "has bytes that are not in the file's character set; see --charset"

_FIRST_BLOCK = 200_000
_BLOCK_LINES = 40_000
_SAMPLE_BYTES = 8_000_000
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_USUAL_CODE_PAGE = "cp1252"
_CODE_PAGES = (*(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)), "gb18030", "big5")


class OpenText(NamedTuple):
    """A file's text."""

    text: IO[str]
    progress: Callable[[], float]
    """Returns the share of the file that has been read."""


class TextFile:
    """A file of lines. Every line end reads as a line feed, and a stray byte as UNDECODABLE."""

    def __init__(self, file: TableFile, charset: str | None) -> None:
        self.path = file.path
        self._file = file
        self._charset = charset or _detect_charset(file)
        is_certain = charset or self._charset.lower() in _UNICODE
        self.guessed_code_page = None if is_certain else self._charset

    @contextmanager
    def open(self) -> Iterator[OpenText]:
        """Yield the text from its start."""
        with self._file.open() as (stream, progress):
            try:
                text = io.TextIOWrapper(stream, self._charset, errors="replace")
            except LookupError:
                raise ScorestreamError(f"--charset {self._charset} is not known") from None
            try:
                yield OpenText(text, progress)
            except UnicodeError:
                raise ScorestreamError(f"{self.path} is not {self._charset} text") from None

    def start(self) -> str:
        """Return the first few lines, without the space before them."""
        with self.open() as (text, _):
            return text.read(4096).lstrip("\ufeff \t\n")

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


def garbling(guessed_code_page: str | None, texts: Iterable[str]) -> str | None:
    """Return why a file's texts are not fit to go into a model or onto a letter, if they are not.

    chardet takes "Peña" for Polish among rows in English. So a guess is trusted only where the
    usual code page gives the same letters.
    """
    if guessed_code_page is None:
        return None
    text = "".join(texts)
    if text.encode(guessed_code_page, "replace") == text.encode(_USUAL_CODE_PAGE, "replace"):
        return None
    return (
        f"may be garbled, since {guessed_code_page} is only a guess at the file's character set: "
        f"give --charset, which for a Western file from Excel is {_USUAL_CODE_PAGE}"
    )


def _detect_charset(file: TableFile) -> str:
    import chardet

    with file.open() as (stream, _):
        head = stream.read(_SAMPLE_BYTES)
    # Left to choose among all, chardet takes "Straße" for Mac Turkish.
    candidates = _UNICODE + _CODE_PAGES
    charset = chardet.detect(head, max_bytes=_SAMPLE_BYTES, include_encodings=candidates)[
        "encoding"
    ]
    if charset is None:
        raise ScorestreamError(
            f"{file.path} is not CSV, xlsx, Parquet or JSON Lines; if it is, give --charset"
        )
    return "utf-8" if charset == "ascii" else charset
