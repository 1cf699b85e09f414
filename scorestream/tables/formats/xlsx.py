"""Spreadsheets. Cells become the text that a CSV file would hold."""

import itertools
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, time
from functools import reduce
from pathlib import Path

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from scorestream.errors import ScorestreamError
from scorestream.tables.header import HEAD_ROWS, Header, find_header, loose
from scorestream.tables.rows import CELLS_PER_RUN, Rows, text_columns

# A sheet is held in memory as a full rectangle, however little of it is filled.
MOST_CELLS = 30_000_000
MOST_UNPACKED_BYTES = 1_000_000_000
_WIDE_COLUMN = re.compile(rb' r="([A-Z]{2,7})[0-9]')
_ROW_NUMBER = re.compile(rb'row r="([0-9]{1,12})')


class Workbook:
    """One sheet: the one named, or else the first with most of the expected columns."""

    point_is_decimal = False
    hand_made = True

    def __init__(self, path: Path, expected: Collection[str], sheet: str | None) -> None:
        best: tuple[Header, CalamineSheet] | None = None
        try:
            _check_size(path)
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                for name in _sheet_names(path, book, sheet):
                    cells = book.get_sheet_by_name(name, load_merged_cells=False)
                    head = itertools.islice(_cells(cells), HEAD_ROWS)
                    header = find_header([[*map(_text, row)] for row in head], expected)
                    if header and (best is None or header.expected_found > best[0].expected_found):
                        best = header, cells
                    if best and best[0].expected_found == len(set(map(loose, expected))):
                        break
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise ScorestreamError(f"{path} is damaged, locked or not a workbook") from None
        if best is None:
            raise ScorestreamError(f"{path} is empty")
        self._header, self._sheet = best
        self.columns = self._header.columns

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        names = self._header.names
        positions = [names.index(column) for column in columns.values()]
        numbered = itertools.islice(enumerate(_cells(self._sheet), 1), self._header.row + 1, None)
        filled = (item for item in numbered if any(map(_text, item[1])))
        while run := list(itertools.islice(filled, CELLS_PER_RUN // max(len(names), 10) + 1)):
            cells = [[_text(row[at]) for at in positions] for _, row in run]
            lines = np.array([line for line, _ in run], np.int64)
            data = text_columns(cells, {name: at for at, name in enumerate(columns)})
            numbers = {
                name: np.array([isinstance(row[at], float) for _, row in run])
                for name, at in zip(columns, positions, strict=True)
            }
            yield Rows(data, lines, min(run[-1][0] / self._sheet.height, 1.0), number_cells=numbers)


def _check_size(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        if sum(part.file_size for part in parts) > MOST_UNPACKED_BYTES or any(
            _area(archive, part) > MOST_CELLS for part in parts if "sheet" in part.filename
        ):
            raise ScorestreamError(
                f"{path} spans over {MOST_CELLS:,} cells or unpacks to over 1 GB; save it as CSV"
            )


def _area(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> int:
    """Return the cells from A1 to a sheet's farthest row and column, counting at least A to Z."""
    height, width = 0, 26
    with archive.open(part) as xml:
        while block := xml.read(1 << 20):
            height = max([height, *map(int, _ROW_NUMBER.findall(block))])
            for letters in set(_WIDE_COLUMN.findall(block)):
                width = max(width, reduce(lambda n, letter: 26 * n + letter - 64, letters, 0))
    return height * width


def _cells(sheet: CalamineSheet) -> Iterator[Sequence[object]]:
    # Read as blank, #DIV/0! would be scored as a missing value.
    return sheet.iter_rows(preserve_errors=True) if sheet.height else iter(())


def _sheet_names(path: Path, book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if loose(sheet.name) == loose(wanted)]:
        return names
    raise ScorestreamError(f"{path} has no sheet {wanted}; it has {', '.join(book.sheet_names)}")


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, date | time):
        return cell.isoformat()
    return unicodedata.normalize("NFC", str(cell)).strip()
