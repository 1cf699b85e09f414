"""CSV, with commas, semicolons, tabs or bars.

Arrow parses a block in which each line is one whole row. Any other block is taken row by row, so
that a ragged row or a stray quote costs only its own line.
"""

import csv
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.tables.formats.text_file import UNDECODABLE, UNDECODABLE_PROBLEM, TextFile
from scorestream.tables.header import HEAD_ROWS, Header, filled_width, find_header
from scorestream.tables.numbers import may_hold
from scorestream.tables.rows import Rows, bad_row, text_columns, trimmed

SEPARATORS = ",;\t|"
MOST_LINES_IN_A_ROW = 200


class Delimited:
    """A text file with one row a line, except where a quoted cell holds line breaks."""

    hand_made = True

    def __init__(self, file: TextFile, expected: Collection[str]) -> None:
        self._file = file
        with file.open() as (text, _):
            head = next(file.blocks(text), "").split("\n")[:HEAD_ROWS]
        layouts = {mark: _layout(head, mark, expected) for mark in SEPARATORS}
        self._separator = max(layouts, key=lambda mark: layouts[mark][0])
        _, header, self._header_lines = layouts[self._separator]
        if header is None:
            raise ScorestreamError(f"{file.path} is empty")
        self._names = header.names
        self.columns = header.columns
        self.point_is_decimal = self._separator == ","

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        positions = {name: self._names.index(column) for name, column in columns.items()}
        with self._file.open() as (text, progress):
            for _ in range(self._header_lines):
                self._file.read_line(text)
            line = self._header_lines + 1
            blocks, carried = self._file.blocks(text), ""
            while block := carried + (fresh := next(blocks, "")):
                block = unicodedata.normalize("NFC", block)
                count, carried = block.count("\n"), ""
                rows = self._by_block(block, positions, range(line, line + count), progress)
                if rows is None:
                    lines = block.split("\n")[:-1]
                    # A row that starts among the last lines may end in the next block.
                    stop = max(count - MOST_LINES_IN_A_ROW, 0) if fresh and '"' in block else count
                    rows, count = self._by_row(lines, stop, positions, line, progress)
                    carried = "".join(f"{rest}\n" for rest in lines[count:])
                line += count
                yield rows

    def _by_block(
        self, block: str, positions: Mapping[str, int], lines: range, progress: Callable[[], float]
    ) -> Rows | None:
        """Return the block's rows, or None unless each line is one well-formed row."""
        if UNDECODABLE in block or ('"' in block and f'{self._separator} "' in block):
            return None
        names = [str(position) for position in range(len(self._names))]
        # A quote left open on the last line swallows this extra row, and so is noticed.
        data = (block + self._separator * (len(names) - 1) + "\n").encode()
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(data),  # type: ignore[arg-type]
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if parsed.num_rows != len(lines) + 1:
            return None
        cells = [column.combine_chunks()[:-1] for column in parsed.columns]
        if any(column.null_count < len(lines) for column in cells[filled_width(self._names) :]):
            return None
        cells = [trimmed(column) if may_hold(column, b" \t") else column for column in cells]
        batch = pa.RecordBatch.from_arrays([cells[at] for at in positions.values()], [*positions])
        numbers = np.arange(lines.start, lines.stop, dtype=np.int64)
        if all(column.null_count for column in cells):
            filled = reduce(pc.or_, (column.is_valid() for column in cells))
            batch, numbers = batch.filter(filled), numbers[np.asarray(filled)]
        return Rows(batch, numbers, progress())

    def _by_row(
        self,
        lines: list[str],
        stop: int,
        positions: Mapping[str, int],
        first_line: int,
        progress: Callable[[], float],
    ) -> tuple[Rows, int]:
        """Return the rows that start before `stop`, and the number of lines that they take."""
        width = filled_width(self._names)
        cells: list[list[str]] = []
        numbers: list[int] = []
        faults: dict[int, InvalidApplication] = {}
        at = 0
        while at < stop:
            row, span = _split_row(lines, at, self._separator)
            problem = _problem(row, width, positions.values())
            if problem:
                faults[len(cells)] = bad_row(first_line + at, problem)
                if span > 1 and problem != UNDECODABLE_PROBLEM:
                    span = 1
            if problem or filled_width(row or []):
                cells.append(row if row and not problem else [""] * width)
                numbers.append(first_line + at)
            at += span
        data = text_columns(cells, positions)
        return Rows(data, np.array(numbers, np.int64), progress(), faults), at


def _split_row(lines: list[str], at: int, separator: str) -> tuple[list[str] | None, int]:
    """Return the cells of the row that starts here (None for a stray quote) and its line count."""
    if '"' not in lines[at]:
        return lines[at].split(separator), 1
    ahead = (f"{lines[n]}\n" for n in range(at, min(at + MOST_LINES_IN_A_ROW, len(lines))))
    try:
        alone = csv.reader([f"{lines[at]}\n"], delimiter=separator, skipinitialspace=True)
        if not (row := next(alone))[-1].endswith("\n"):
            return row, 1
        reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def _problem(row: list[str] | None, width: int, positions: Collection[int]) -> str | None:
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


def _layout(
    head: list[str], separator: str, expected: Collection[str]
) -> tuple[tuple[int, ...], Header | None, int]:
    """Return how well a separator fits, the header that it gives, and that header's last line."""
    rows: list[list[str]] = []
    ends = [0]
    while ends[-1] < len(head):
        row, span = _split_row(head, ends[-1], separator)
        rows.append(row or [])
        ends.append(ends[-1] + span)
    header = find_header(rows, expected)
    if header is None:
        return (), None, 0
    width = len(header.names)
    fitting = sum(len(row) == width for row in rows[header.row :])
    return (header.expected_found, fitting * (width - 1), fitting), header, ends[header.row + 1]
