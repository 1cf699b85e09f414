"""The one reader of tables."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, TypedDict

import pyarrow as pa

from scorestream.errors import ScorestreamError
from scorestream.tables.captions import TOTALS, closing_figures, find_captions
from scorestream.tables.cells import CellReader, ModelInput, missing_labels
from scorestream.tables.formats.csv import Delimited
from scorestream.tables.formats.json_lines import JsonLines
from scorestream.tables.formats.packed import TableFile
from scorestream.tables.formats.text_file import TextFile, garbling
from scorestream.tables.header import columns_named, loose
from scorestream.tables.prefetch import prefetched
from scorestream.tables.rows import Rows, Sheet, Source, bad_row
from scorestream.tables.sums import holds_sums

_COLUMNS_LISTED = 30
_CAPTIONS_NOTED = 10
# The first column, under a name that no caller's column has.
_FIRST_COLUMN = " first column "
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}


class _CaptionedRun(NamedTuple):
    rows: Rows
    captions: dict[int, str]
    """By row, what is wrong with each total or heading."""
    is_last: bool


class InputTable:
    """A table in a file, which can be streamed any number of times.

    Cells are text without surrounding space, or null if blank; only Parquet has types of its own.
    Empty rows are left out. Columns are asked for loosely and come back as the caller spelt them.
    Numbers in `numeric` columns are rewritten as plain ones, and stay text.
    """

    def __init__(
        self,
        path: Path,
        source: Source,
        decimal: str | None,
        missing: Collection[str],
        on_note: Callable[[str], object] | None,
    ) -> None:
        self.path = path
        self.is_json = isinstance(source, JsonLines)
        self._source = source
        self._decimal = decimal
        self._missing = missing
        self._on_note = on_note
        self._notes: set[str] = set()

    @property
    def columns(self) -> list[str]:
        return self._source.columns

    def garbling(self, texts: Iterable[str]) -> str | None:
        """Return why these texts from the file may have the wrong letters, if they may."""
        return garbling(self._source.guessed_code_page, texts)

    def find(self, name: str) -> str | None:
        """Return the file's name for a column, whatever its letter case and spacing, or None."""
        if isinstance(self._source, JsonLines) and name in self._source.first_keys:
            return name
        matches = columns_named(name, self.columns)
        if len(matches) > 1 and not self.is_json:
            raise ScorestreamError(f"{self.path} has {len(matches)} columns named {name}")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """Return the file's name for a column that it must have."""
        if (column := self.find(name)) is None:
            raise ScorestreamError(f"{self.path} has no column {name}; {self._column_hint()}")
        return column

    def rows(
        self,
        columns: Sequence[str] | None = None,
        numeric: Collection[str] = (),
        *,
        inputs: Collection[ModelInput] = (),
        skip_captions: bool = False,
        typed: Collection[str] = (),
    ) -> Iterator[Rows]:
        """Stream the rows. A bad one keeps its place. JSON Lines may lack any key.

        Give a model's `inputs` wherever the rows are to be scored: their columns are then read as
        that model expects. Totals and headings are bad rows, unless `skip_captions` drops them.
        In any run, a `typed` column may come as float64 or as a dictionary, which is quicker.
        """
        return self._read(columns, numeric, inputs, typed, skip_captions, read_markers=True)

    def objects(self, names: Collection[str]) -> Iterator[Rows]:
        """Stream JSON Lines as `Rows.objects` alone, which is quicker than as columns too."""
        assert isinstance(self._source, JsonLines)
        return filter(len, self._source.objects(names))

    def batches(
        self,
        columns: Sequence[str] | None = None,
        numeric: Collection[str] = (),
        *,
        typed: Collection[str] = (),
    ) -> Iterator[pa.RecordBatch]:
        """Stream the rows but for totals and headings, and stop with an error at a bad one.

        Markers such as `NA` stay as they are written, so that a trained card can declare them.
        """
        for name in columns or ():
            self.require(name)
        for rows in self._read(columns, numeric, (), typed, skip_captions=True, read_markers=False):
            if rows.faults:
                raise ScorestreamError(f"{self.path}: {rows.faults[min(rows.faults)]}")
            yield rows.data

    def read(self, columns: Sequence[str] | None = None, numeric: Collection[str] = ()) -> pa.Table:
        """Return all the `batches` as one table."""
        if batches := list(self.batches(columns, numeric)):
            return pa.Table.from_batches(batches)
        return pa.table({name: pa.array([], pa.string()) for name in columns or self.columns})

    def _read(
        self,
        columns: Sequence[str] | None,
        numeric: Collection[str],
        inputs: Collection[ModelInput],
        typed: Collection[str],
        skip_captions: bool,
        read_markers: bool,
    ) -> Iterator[Rows]:
        names = self.columns if columns is None else columns
        found = {name: name if self.is_json else self.require(name) for name in names}
        for name, column in found.items():
            # A model may have both `age` and `Age`; one column must not stand in for the other.
            if name != column and column in found:
                raise ScorestreamError(f"{self.path} has a column {column}, but none for {name}")
        numeric = {*numeric, *(field.name for field in inputs if field.numeric)}
        respelt = {loose(name) for name in numeric if name not in found}
        is_csv = isinstance(self._source, Delimited)
        reader = CellReader(
            self._source,
            numeric=frozenset(name for name in found if name in numeric or loose(name) in respelt),
            typed=typed if is_csv else (),
            # JSON Lines are read as messages are, which have a null of their own.
            inputs={} if self.is_json else {field.name: field for field in inputs},
            decimal=self._decimal,
            missing=self._missing,
            read_markers=read_markers and not self.is_json and "" not in self._missing,
            note=self._note,
        )
        if self._source.hand_made:
            captioned = self._runs_and_captions(found, lambda: reader.plain_columns)
            runs = self._with_captions_marked(captioned, list(found), skip_captions)
        else:
            runs = self._source.rows(found)
        return map(reader.read, prefetched(filter(len, runs)) if is_csv else filter(len, runs))

    def _runs_and_captions(
        self, columns: dict[str, str], floats: Callable[[], Collection[str]] = tuple
    ) -> Iterator[_CaptionedRun]:
        source = self._source
        wanted = columns | {_FIRST_COLUMN: self.columns[0]}
        runs = source.rows(wanted, floats) if isinstance(source, Delimited) else source.rows(wanted)
        runs = filter(len, runs)
        for rows, following in pairwise(chain(runs, [None])):
            assert rows is not None
            first_column = rows.data.column(_FIRST_COLUMN)
            is_last = following is None
            captions = find_captions(rows, first_column, self.columns[0], is_last)
            yield _CaptionedRun(rows, captions, is_last)

    def _are_sums(self, figures: dict[str, str]) -> bool:
        """Read the table again, to say whether these cells of its last row add up the others."""
        runs = self._runs_and_captions({name: name for name in figures})
        return holds_sums(figures, (run.rows.without(list(run.captions)).data for run in runs))

    def _with_captions_marked(
        self, runs: Iterator[_CaptionedRun], columns: list[str], skip: bool
    ) -> Iterator[Rows]:
        skipped: list[int] = []
        for rows, captions, is_last in runs:
            if is_last and (closing := closing_figures(rows, captions)):
                row, figures = closing
                if self._are_sums(figures):
                    captions[row] = TOTALS
            if skip and captions:
                skipped += rows.lines[sorted(captions)].tolist()
                rows = rows.without(list(captions))
            else:
                for row, problem in captions.items():
                    rows.faults[row] = bad_row(rows.lines[row], problem)
            yield replace(rows, data=rows.data.select(columns))
        if skipped:
            lines = ", ".join(map(str, skipped[:_CAPTIONS_NOTED]))
            more = ", ..." if len(skipped) > _CAPTIONS_NOTED else ""
            self._note(f"left out the totals or headings on these lines: {lines}{more}")

    def _note(self, note: str) -> None:
        """Tell the user, once, of something that was read other than as it is written."""
        if self._on_note and note not in self._notes:
            self._notes.add(note)
            self._on_note(f"{self.path}: {note}")

    def _column_hint(self) -> str:
        if self.columns == [str(number + 1) for number in range(len(self.columns))]:
            return f"its columns are named by number, from 1 to {len(self.columns)}"
        # Without a header, the "names" are an applicant's values.
        if any(not any(map(str.isalpha, column)) for column in self.columns):
            return "check that its first row names the columns, or give --no-header"
        more = ", ..." if len(self.columns) > _COLUMNS_LISTED else ""
        return f"it has {', '.join(self.columns[:_COLUMNS_LISTED])}{more}"


class TableOptions(TypedDict, total=False):
    """Keyword arguments for `read_table`, which say how a file is written."""

    charset: str | None
    decimal: str | None
    sheet: str | None
    missing: Sequence[str]
    header: bool
    on_note: Callable[[str], object] | None


def read_table(
    path: str | os.PathLike[str],
    *,
    expected: Collection[str] = (),
    charset: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    missing: Collection[str] = (),
    header: bool = True,
    on_note: Callable[[str], object] | None = None,
) -> InputTable:
    """Open CSV, xlsx, Parquet or JSON Lines, plain or in a gzip or zip, by what the file holds.

    `expected` names help to find the header and the sheet. `decimal` is "." or ",". Cells equal
    to one of `missing` are null. Without a `header`, the columns are named 1, 2, 3 and so on.
    `on_note` is told of rows that were left out, and of text that was read as missing.
    """
    file = TableFile(Path(path))
    source: Source
    if file.kind == "parquet":
        from scorestream.tables.formats.parquet import Parquet

        source = Parquet(file)
    elif file.kind == "workbook":
        from scorestream.tables.formats.xlsx import Workbook

        source = Workbook(file, expected, sheet, header)
    elif _is_json_lines(text_file := TextFile(file, charset)):
        source = JsonLines(text_file, missing_labels(missing))
    else:
        source = Delimited(text_file, expected, header)
    return InputTable(file.path, source, decimal, missing, on_note)


def read_sheets(
    path: str | os.PathLike[str],
    *,
    most_cells: int,
    expected: Collection[str] = (),
    charset: str | None = None,
    sheet: str | None = None,
) -> list[Sheet]:
    """Return every cell of a small file whose layout is not that of a plain table."""
    file = TableFile(Path(path))
    if file.kind == "workbook":
        from scorestream.tables.formats.xlsx import read_workbook_sheets

        return read_workbook_sheets(file, sheet, most_cells)
    if file.kind == "text" and not _is_json_lines(text_file := TextFile(file, charset)):
        cells = Delimited(text_file, expected, has_header=True).sheet(most_cells)
        if problem := garbling(text_file.guessed_code_page, chain.from_iterable(cells.rows)):
            raise ScorestreamError(f"{path} {problem}")
        return [cells]
    table = read_table(path, charset=charset)
    rows = [table.columns]
    for batch in table.batches():
        columns = [column.cast(pa.string()).fill_null("").to_pylist() for column in batch.columns]
        rows += map(list, zip(*columns, strict=True))
        if len(rows) * len(columns) > most_cells:
            raise ScorestreamError(f"{path} has over {most_cells:,} cells")
    return [Sheet(None, rows, decimal_mark=".")]


def _is_json_lines(file: TextFile) -> bool:
    start = file.start()
    if re.match(r"\[\s*\{", start):
        raise ScorestreamError(
            f"{file.path} is a JSON array; write one object a line, without brackets"
        )
    suffixes = {suffix.lower() for suffix in file.path.suffixes[-2:]}
    return start.startswith("{") or bool(suffixes & _JSON_SUFFIXES)
