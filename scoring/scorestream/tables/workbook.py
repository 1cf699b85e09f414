"""Spreadsheets. Cells become the text that a CSV file would hold."""

import itertools
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from datetime import date, time
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from scorestream.errors import ScorestreamError
from scorestream.tables.header import HEAD_ROWS, find_header, loose
from scorestream.tables.rows import CELLS_PER_RUN, Rows, text_columns


class Workbook:
    """One sheet: the one named, or else the first with most of the expected columns."""

    point_is_decimal = True

    def __init__(self, path: Path, expected: Collection[str], sheet: str | None) -> None:
        best = None
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                for name in _sheet_names(path, book, sheet):
                    cells = book.get_sheet_by_name(name)
                    head = itertools.islice(cells.iter_rows(), HEAD_ROWS) if cells.height else ()
                    header = find_header([[*map(_text, row)] for row in head], expected)
                    if header and (best is None or header.expected_found > best[0].expected_found):
                        best = header, cells
                    if best and best[0].expected_found == len(set(map(loose, expected))):
                        break
        except CalamineError:
            raise ScorestreamError(f"{path} is damaged, locked or not a workbook") from None
        if best is None:
            raise ScorestreamError(f"{path} is empty")
        self._header, self._sheet = best
        self.columns = self._header.columns

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        names = self._header.names
        positions = [names.index(column) for column in columns.values()]
        numbered = itertools.islice(
            enumerate(self._sheet.iter_rows(), 1), self._header.row + 1, None
        )
        filled = (item for item in numbered if any(map(_text, item[1])))
        while run := list(itertools.islice(filled, CELLS_PER_RUN // max(len(names), 10) + 1)):
            cells = [[_text(row[at]) for at in positions] for _, row in run]
            lines = np.array([line for line, _ in run], np.int64)
            data = text_columns(cells, {name: at for at, name in enumerate(columns)})
            yield Rows(data, lines, min(run[-1][0] / self._sheet.height, 1.0))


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
    if isinstance(cell, date | time):
        return cell.isoformat()
    return unicodedata.normalize("NFC", str(cell)).strip()
