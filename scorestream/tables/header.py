"""Finding a table's header under its title, and a column by its name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

HEAD_ROWS = 60


@lru_cache(maxsize=4096)
def loose(name: str) -> str:
    """Return what `annual_inc`, `Annual Inc` and `ANNUAL-INC ` have in common."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def columns_named(name: str, columns: Sequence[str]) -> list[str]:
    """Return the columns of exactly this name or, if there is none, those loosely so named."""
    exact = [column for column in columns if column == name]
    return exact or [column for column in columns if loose(column) == loose(name)]


@dataclass(frozen=True)
class Header:
    """The row that names the columns. A column with no name has an empty one here."""

    row: int
    """Its position from 0, or -1 if the file has no such row."""
    names: list[str]
    expected_found: int
    """How many of the names that the caller expected are among them."""

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name]


def find_header(head: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """Return the row with most of the expected names, or else the first as wide as the table."""
    rows = [[cell.strip() for cell in row] for row in head]
    widths = [filled_width(row) for row in rows]
    if not any(widths):
        return None
    wanted = {loose(name) for name in expected}
    found = [len(wanted.intersection(loose(cell) for cell in row if cell)) for row in rows]
    if any(found):
        position = found.index(max(found))
    else:
        counts = Counter(widths)
        usual = max(counts, key=lambda width: width * counts[width])
        wide = [at for at, width in enumerate(widths) if width >= usual]
        # A row of group names above the header is as wide, but mostly blank.
        position = next((at for at in wide if 2 * sum(map(bool, rows[at])) > usual), wide[0])
    return Header(position, rows[position], found[position])


def numbered_header(head: Sequence[Sequence[str]]) -> Header | None:
    """Return the names 1, 2, 3 and so on, for a table whose first row is already an applicant."""
    widths = Counter(len(row) for row in head if filled_width(row))
    if not widths:
        return None
    ((width, _),) = widths.most_common(1)
    return Header(row=-1, names=[str(number + 1) for number in range(width)], expected_found=0)


def filled_width(row: Sequence[str]) -> int:
    """Return the number of cells up to the last that is not blank."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width
