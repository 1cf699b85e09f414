"""The character sets in which lenders' files come."""

from contextlib import suppress
from itertools import permutations

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WINDOWS = (*(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)), "gb18030", "big5")


def garblings(text: str) -> set[str]:
    """Return what the text turns into when saved in one character set and read in another."""
    found = set()
    for saved, read in permutations(("utf-8", "latin-1", *WINDOWS), 2):
        with suppress(UnicodeError):
            found.add(text.encode(saved).decode(read))
    return found - {text}
