"""CSV, with commas, semicolons, tabs, bars or spaces between its cells.

Arrow parses a block in which each line is one whole row. Any other block is taken row by row, so
that a ragged row or a stray quote costs only its own line.
"""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.tables.formats.text_file import UNDECODABLE, UNDECODABLE_PROBLEM, TextFile
from scorestream.tables.header import HEAD_ROWS, Header, filled_width, find_header, numbered_header
from scorestream.tables.numbers import are_plain_numbers
from scorestream.tables.prefetch import prefetched
from scorestream.tables.rows import (
    BlankFirstRows,
    Cells,
    Rows,
    Sheet,
    as_cells,
    bad_row,
    may_hold,
    text_columns,
    trimmed,
    true_rows,
)

SEPARATORS = ",;\t|"
MOST_LINES_IN_A_ROW = 200

# Arrow goes through a piece once for each column, so it should stay in the processor's cache.
_PIECE_BYTES = 2**20
_SPACE = " "
_PADDING = re.compile(r"^ +| +$| +(?= )", re.MULTILINE)


class _Block(NamedTuple):
    """Whole lines of the file."""

    text: str
    data: bytes
    """The same in UTF-8."""
    lines: int


class _Layout(NamedTuple):
    """How the first lines of a file look when they are split at one separator."""

    separator: str
    header: Header
    header_lines: int
    """The lines up to and including the header."""
    fitting_rows: int
    ragged_rows: int

    @property
    def fit(self) -> tuple[int, int, int]:
        """Greater for the likelier separator."""
        separators = self.fitting_rows * (len(self.header.names) - 1)
        return self.header.expected_found, separators, self.fitting_rows


class Delimited:
    """A text file with one row a line, except where a quoted cell holds line breaks."""

    hand_made = True

    def __init__(self, file: TextFile, expected: Collection[str], has_header: bool) -> None:
        with file.open() as (text, _):
            head = next(file.blocks(text), "").split("\n")[:HEAD_ROWS]
        layout = _best_layout(head, expected, has_header)
        if layout is None:
            raise ScorestreamError(f"{file.path} is empty")
        self._file = file
        self._separator = layout.separator
        self._header_lines = layout.header_lines
        self._names = layout.header.names
        self.columns = layout.header.columns
        self.point_is_decimal = layout.separator == ","
        self.guessed_code_page = file.guessed_code_page
        self._positions = {name: self._names.index(name) for name in self.columns}
        self._first_column = self._positions[self.columns[0]]

    def rows(
        self, columns: Mapping[str, str], floats: Callable[[], Collection[str]] = tuple
    ) -> Iterator[Rows]:
        """Stream the file's columns (the values) under the caller's names (the keys).

        Before each run, `floats` says which of those names may come as float64, which is quicker
        than text. They do if their cells in that run are all blank or finite numbers.
        """
        positions = {name: self._positions[column] for name, column in columns.items()}
        with self._file.open() as (text, progress), ExitStack() as reading:
            for _ in range(self._header_lines):
                self._file.read_line(text)
            line = self._header_lines + 1
            # The next block is read and decoded while Arrow parses this one.
            blocks = prefetched(map(self._prepared, self._file.blocks(text)), ahead=1)
            reading.callback(blocks.close)
            carried = ""
            while (fresh := next(blocks, None)) or carried:
                if fresh and not carried:
                    block, data, count = fresh
                else:
                    block, data, count = self._prepared(carried + (fresh.text if fresh else ""))
                carried = ""
                rows = None
                if self._suits_arrow(block, data):
                    rows = self._by_block(
                        data, positions, floats(), range(line, line + count), progress()
                    )
                if rows is None:
                    lines = block.split("\n")[:-1]
                    # A row that starts among the last lines may end in the next block.
                    stop = max(count - MOST_LINES_IN_A_ROW, 0) if fresh and '"' in block else count
                    rows, count = self._by_row(lines, stop, positions, line, progress())
                    carried = "".join(f"{rest}\n" for rest in lines[count:])
                line += count
                yield rows

    def sheet(self, most_cells: int) -> Sheet:
        """Return every row, the title and the header too, as a spreadsheet would number them."""
        path = self._file.path
        most_characters = 100 * most_cells
        with self._file.open() as (text, _):
            content = text.read(most_characters).removeprefix("\ufeff")
        if len(content) == most_characters or content.count("\n") > most_cells:
            raise ScorestreamError(f"{path} has over {most_cells:,} cells")
        lines = unicodedata.normalize("NFC", content).split("\n")
        rows: list[list[str]] = []
        at = 0
        while at < len(lines):
            row, span = _split_row(lines, at, self._separator)
            if row is None or UNDECODABLE in lines[at]:
                problem = UNDECODABLE_PROBLEM if row else "opens a quote that is not closed"
                raise ScorestreamError(f"{path}: line {at + 1} {problem}")
            rows.append([cell.strip() for cell in row])
            at += span
        if len(rows) * max(map(len, rows)) > most_cells:
            raise ScorestreamError(f"{path} has over {most_cells:,} cells")
        return Sheet(None, rows, decimal_mark="." if self.point_is_decimal else None)

    def _prepared(self, text: str) -> _Block:
        text = unicodedata.normalize("NFC", text)
        if self._separator == _SPACE and '"' not in text:
            text = _PADDING.sub("", text)
        data = text.encode()
        return _Block(text, data, int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))))

    def _suits_arrow(self, block: str, data: bytes) -> bool:
        """Say whether a block was decoded whole, and has no quote that Arrow would misread."""
        if UNDECODABLE in block:
            return False
        if '"' not in block:
            return True
        # Searching text for three characters takes five times as long.
        codes = np.frombuffer(data, np.uint8)
        has_spaced_quote = ((codes[:-1] == ord(" ")) & (codes[1:] == ord('"'))).any()
        is_padded = has_spaced_quote and f'{self._separator} "' in block
        return self._separator != _SPACE and not is_padded

    def _by_block(
        self,
        block: bytes,
        positions: Mapping[str, int],
        floats: Collection[str],
        lines: range,
        progress: float,
    ) -> Rows | None:
        """Return the block's rows, or None unless each line is one well-formed row."""
        texts = {at for name, at in positions.items() if name not in floats}
        parsed = {*positions.values()} - texts - {self._first_column}
        cells = self._parse(block, len(lines), parsed) if parsed else None
        if cells is None or not all(are_plain_numbers(cells[at]) for at in parsed):
            parsed = set()
            cells = self._parse(block, len(lines), parsed)
        if cells is None:
            return None
        if any(column.null_count < len(lines) for column in cells[filled_width(self._names) :]):
            return None
        cells = [
            trimmed(column) if at not in parsed and may_hold(column, b" \t") else column
            for at, column in enumerate(cells)
        ]
        numbers = np.arange(lines.start, lines.stop, dtype=np.int64)
        if all(column.null_count for column in cells):
            filled = _any_filled(cells)
            cells = [column.filter(filled) for column in cells]
            numbers = numbers[np.asarray(filled)]
        first = cells[self._first_column]
        others = cells[self._first_column + 1 :]
        lone_cells = {}
        if others and all(column.null_count for column in others):
            lone = true_rows(pc.and_not(first.is_valid(), _any_filled(others)))
            lone_cells = {row: first[row].as_py() for row in lone}
        batch = pa.RecordBatch.from_arrays([cells[at] for at in positions.values()], [*positions])
        blank_first = self._blank_first_rows(cells)
        return Rows(batch, numbers, progress, lone_cells=lone_cells, blank_first=blank_first)

    def _blank_first_rows(self, cells: list[Cells]) -> BlankFirstRows | None:
        first = cells[self._first_column]
        if not first.null_count:
            return None
        blank = pc.indices_nonzero(first.is_null())
        columns = {name: cells[at].take(blank) for name, at in self._positions.items()}
        return BlankFirstRows(blank.to_numpy().tolist(), columns)

    def _parse(self, block: bytes, line_count: int, floats: Collection[int]) -> list[Cells] | None:
        """Return the block's columns, or None unless Arrow finds one row on each line.

        The columns at the positions `floats` must hold numbers.
        """
        names = [str(position) for position in range(len(self._names))]
        types = {name: pa.float64() if int(name) in floats else pa.string() for name in names}
        # A quote left open on the last line swallows this extra row, and so is noticed.
        data = block + (self._separator * (len(names) - 1) + "\n").encode()
        # Arrow cuts its pieces at any line break, and cannot tell one that is within quotes.
        piece_bytes = len(data) + 1 if b'"' in block else _PIECE_BYTES
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(data),  # type: ignore[arg-type]
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=piece_bytes
                ),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if parsed.num_rows != line_count + 1:
            return None
        return [as_cells(column)[:-1] for column in parsed.columns]

    def _by_row(
        self,
        lines: list[str],
        stop: int,
        positions: Mapping[str, int],
        first_line: int,
        progress: float,
    ) -> tuple[Rows, int]:
        """Return the rows that start before `stop`, and the number of lines that they take."""
        width = filled_width(self._names)
        cells: list[list[str]] = []
        numbers: list[int] = []
        faults: dict[int, InvalidApplication] = {}
        lone_cells: dict[int, str] = {}
        blank_first: dict[int, list[str]] = {}
        at = 0
        while at < stop:
            row, span = _split_row(lines, at, self._separator)
            problem = _problem(row, width, positions.values())
            if problem:
                faults[len(cells)] = bad_row(first_line + at, problem)
                if problem != UNDECODABLE_PROBLEM:
                    span = 1
            filled = filled_width(row or [])
            if row and 0 < filled <= self._first_column + 1 < width:
                lone_cells[len(cells)] = row[filled - 1].strip()
            if row and filled and not problem and not row[self._first_column].strip():
                blank_first[len(cells)] = row
            if problem or filled:
                cells.append(row if row and not problem else [""] * width)
                numbers.append(first_line + at)
            at += span
        rows = Rows(
            text_columns(cells, positions),
            np.array(numbers, np.int64),
            progress,
            faults,
            lone_cells=lone_cells,
            blank_first=BlankFirstRows.of(blank_first, self._names),
        )
        return rows, at


def _any_filled(columns: list[Cells]) -> Cells:
    """Return for each row whether any of these columns has a value."""
    return reduce(pc.or_, (column.is_valid() for column in columns))


def _split_row(lines: list[str], at: int, separator: str) -> tuple[list[str] | None, int]:
    """Return the cells of the row that starts here (None for a stray quote) and its line count."""
    line = lines[at].strip() if separator == _SPACE else lines[at]
    if '"' not in line:
        return line.split(None if separator == _SPACE else separator), 1
    ahead = (f"{lines[n]}\n" for n in range(at, min(at + MOST_LINES_IN_A_ROW, len(lines))))
    try:
        alone = csv.reader([f"{line}\n"], delimiter=separator, skipinitialspace=True)
        if not (row := next(alone))[-1].endswith("\n"):
            return row, 1
        reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def _problem(row: list[str] | None, width: int, positions: Collection[int]) -> str | None:
    """Return why a row cannot be read, if it cannot. `positions` are the wanted columns."""
    if row is None:
        return "opens a quote that is not closed"
    filled = filled_width(row)
    if filled == 0:
        return None
    if filled > width or len(row) < width:
        return f"has {len(row)} cell{'s' * (len(row) > 1)} where the header has {width}"
    if UNDECODABLE in "".join(row) and any(UNDECODABLE in row[at] for at in positions):
        return UNDECODABLE_PROBLEM
    return None


def _best_layout(head: list[str], expected: Collection[str], has_header: bool) -> _Layout | None:
    """Return the layout of the likeliest separator, or None for a file with no cell filled."""
    layouts = [_layout(head, separator, expected, has_header) for separator in SEPARATORS]
    best = max(filter(None, layouts), key=lambda layout: layout.fit, default=None)
    spaced = _layout(head, _SPACE, expected, has_header)
    if best is None or spaced is None:
        return best
    # Names and categories hold spaces too, so spaces separate only where nothing else does.
    if len(best.header.names) > 1 or best.header.expected_found:
        return best
    is_regular = spaced.fitting_rows > 1 and not spaced.ragged_rows
    return spaced if is_regular or spaced.header.expected_found > 1 else best


def _layout(
    head: list[str], separator: str, expected: Collection[str], has_header: bool
) -> _Layout | None:
    rows: list[list[str]] = []
    ends = [0]
    while ends[-1] < len(head):
        row, span = _split_row(head, ends[-1], separator)
        rows.append(row or [])
        ends.append(ends[-1] + span)
    header = find_header(rows, expected) if has_header else numbered_header(rows)
    if header is None:
        return None
    body = rows[max(header.row, 0) :]
    fitting = sum(len(row) == len(header.names) for row in body)
    ragged = sum(len(row) != len(header.names) and filled_width(row) > 0 for row in body)
    return _Layout(separator, header, ends[header.row + 1], fitting, ragged)
