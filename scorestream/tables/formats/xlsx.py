"""Spreadsheets. Cells become the text that a CSV file would hold."""

import itertools
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, time

import numpy as np
from lxml import etree
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from scorestream.errors import ScorestreamError
from scorestream.tables.formats.packed import TableFile
from scorestream.tables.formats.xlsx_parts import check_size, unsaved_formulas
from scorestream.tables.header import HEAD_ROWS, Header, find_header, loose, numbered_header
from scorestream.tables.rows import (
    CELLS_PER_RUN,
    BlankFirstRows,
    Rows,
    Sheet,
    bad_row,
    text_columns,
)

_UNSAVED = "#UNSAVED!"
_UNSAVED_PROBLEM = "a formula with no saved value; open and save the workbook in a spreadsheet"
_UNREADABLE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    etree.XMLSyntaxError,
    EOFError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class _LoadedSheet:
    cells: CalamineSheet
    unsaved: dict[int, list[int]]
    """By row, the columns of the formulas that have no saved value."""

    @property
    def height(self) -> int:
        last_row, _ = self.cells.end or (-1, -1)
        return max([last_row, *self.unsaved]) + 1

    @property
    def width(self) -> int:
        _, last_column = self.cells.end or (-1, -1)
        return max([last_column, *map(max, self.unsaved.values())]) + 1

    def rows(self) -> Iterator[Sequence[object]]:
        """Stream the rows from A1, all of one width."""
        # Read as blank, #DIV/0! would be scored as a missing value.
        saved = self.cells.iter_rows(preserve_errors=True) if self.cells.height else iter(())
        _, first_column = self.cells.start or (0, 0)
        width = self.width
        for number in range(self.height):
            row: list[object] = [""] * first_column
            row += next(saved, [])
            row = row[:width] + [""] * (width - len(row))
            for column in self.unsaved.get(number, ()):
                row[column] = _UNSAVED
            yield row


class Workbook:
    """One sheet: the one named, or else the first with most of the expected columns."""

    point_is_decimal = False
    hand_made = True
    guessed_code_page: str | None = None

    def __init__(
        self, file: TableFile, expected: Collection[str], sheet: str | None, has_header: bool
    ) -> None:
        best: tuple[Header, _LoadedSheet] | None = None
        with closing(_load_sheets(file, sheet)) as sheets:
            for loaded in sheets:
                head = [[*map(_text, row)] for row in itertools.islice(loaded.rows(), HEAD_ROWS)]
                header = find_header(head, expected) if has_header else numbered_header(head)
                if header and (best is None or header.expected_found > best[0].expected_found):
                    best = header, loaded
                if best and best[0].expected_found == len(set(map(loose, expected))):
                    break
        if best is None:
            raise ScorestreamError(f"{file.path} is empty")
        self._header, self._sheet = best
        self.columns = self._header.columns

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        names = self._header.names
        positions = {name: names.index(column) for name, column in columns.items()}
        numbered = itertools.islice(enumerate(self._sheet.rows(), 1), self._header.row + 1, None)
        filled = ((line, row) for line, row in numbered if any(map(_text, row)))
        while run := list(itertools.islice(filled, CELLS_PER_RUN // max(len(names), 10) + 1)):
            yield self._run(run, positions)

    def _run(self, run: list[tuple[int, Sequence[object]]], positions: dict[str, int]) -> Rows:
        cells = [[_text(row[at]) for at in positions.values()] for _, row in run]
        first = self._header.names.index(self.columns[0])
        faults = {}
        lone_cells = {}
        blank_first = {}
        for index, (line, row) in enumerate(run):
            unsaved = set(self._sheet.unsaved.get(line - 1, ())).intersection(positions.values())
            if unsaved:
                name = self._header.names[min(unsaved)]
                faults[index] = bad_row(line, f"has in {name} {_UNSAVED_PROBLEM}")
            elif len(self.columns) > 1 and not any(map(_text, row[first + 1 :])):
                lone_cells[index] = _text(row[first])
            elif not _text(row[first]):
                blank_first[index] = [*map(_text, row)]
        return Rows(
            text_columns(cells, {name: at for at, name in enumerate(positions)}),
            lines=np.array([line for line, _ in run], np.int64),
            progress=run[-1][0] / self._sheet.height,
            faults=faults,
            number_cells={
                name: np.array([isinstance(row[at], float) for _, row in run])
                for name, at in positions.items()
            },
            lone_cells=lone_cells,
            blank_first=BlankFirstRows.of(blank_first, self._header.names),
        )


def read_workbook_sheets(file: TableFile, wanted: str | None, most_cells: int) -> list[Sheet]:
    """Return the named sheet, or else each visible sheet of at most so many cells."""
    sheets = [
        Sheet(loaded.cells.name, [[*map(_text, row)] for row in loaded.rows()], decimal_mark=".")
        for loaded in _load_sheets(file, wanted)
        if loaded.height * loaded.width <= most_cells
    ]
    if not sheets:
        raise ScorestreamError(f"{file.path} has over {most_cells:,} cells")
    return sheets


def _load_sheets(file: TableFile, wanted: str | None) -> Generator[_LoadedSheet, None, None]:
    try:
        with file.open_seekable() as stream:
            archive = zipfile.ZipFile(stream) if stream.read(2) == b"PK" else None
            if archive:
                check_size(file, archive)
            stream.seek(0)
            with CalamineWorkbook.from_filelike(stream) as book:
                for name in _sheet_names(file, book, wanted):
                    cells = book.get_sheet_by_name(name, load_merged_cells=False)
                    yield _LoadedSheet(cells, unsaved_formulas(archive, name) if archive else {})
    except _UNREADABLE:
        raise ScorestreamError(f"{file.path} is damaged, locked or not a workbook") from None


def _sheet_names(file: TableFile, book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if loose(sheet.name) == loose(wanted)]:
        return names
    raise ScorestreamError(
        f"{file.path} has no sheet {wanted}; it has {', '.join(book.sheet_names)}"
    )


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
