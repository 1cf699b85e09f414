"""Reading a table's columns as numbers or categories, a batch at a time."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorestream.errors import ScorestreamError
from scorestream.tables import InputTable, as_numbers, read_table
from scorestream.tables.header import columns_named
from scorestream.tables.labels import NULL_MARKERS, is_missing_marker
from scorestream.tables.numbers import holds_numbers
from scorestream.tables.prefetch import prefetched
from scorestream.tables.rows import Cells
from scorestream.training.data.columns import (
    CategoryColumn,
    Column,
    Floats,
    NumberColumn,
    folded,
    parallel_map,
)

# Text in so few cells of a column of so many different numbers is a slip, not a category.
_STRAY_SHARE = 0.1
_MANY_NUMBERS = 20
_CELLS_SAMPLED = 2000
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_WITH_UNIT = re.compile(r"[A-Z]{3} -?[\d.,]+|-?[\d.,]+ [A-Za-z]{1,6}")
_CODE_NAME = re.compile(
    r"(?i:zip|post|code|branch|region|(^|[\W_])(id|no|cd|sic|mcc|naics|fips)($|[\W_]))|[a-z]I[dD]$"
)

Data = str | os.PathLike[str] | InputTable | object
"""A path, an open table, or a pandas, polars or Arrow frame."""


class FrameTable:
    """A pandas, polars or Arrow frame, read like a table."""

    path = "The frame"

    def __init__(self, frame: Any) -> None:
        try:
            self._table = pa.table(frame)
        except (pa.ArrowException, TypeError, ValueError):
            raise ScorestreamError(
                "Give a path, or a frame whose columns each have one name and one type"
            ) from None
        index = (self._table.schema.pandas_metadata or {}).get("index_columns", [])
        self.columns = [name for name in self._table.column_names if name not in index]

    def find(self, name: str) -> str | None:
        """Return the frame's name for a column, whatever its letter case and spacing, or None."""
        matches = columns_named(name, self.columns)
        if len(matches) > 1:
            raise ScorestreamError(f"{self.path} has {len(matches)} columns named {name}")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise ScorestreamError(f"{self.path} has no columns named {name}")
        return column

    def batches(
        self, columns: Sequence[str], numeric: Collection[str] = (), *, typed: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        chosen = pa.table({name: self._table[self.require(name)] for name in columns})
        return iter(chosen.to_batches())


Source = InputTable | FrameTable


def open_source(data: Data, expected: Collection[str]) -> Source:
    """Open a path or a frame. The `expected` names help to find a file's header."""
    if isinstance(data, str | os.PathLike):
        return read_table(data, expected=expected)
    return data if isinstance(data, InputTable) else FrameTable(data)


def read_columns(
    source: Source, names: Sequence[str], numeric: Mapping[str, bool]
) -> dict[str, Column]:
    """Read these columns. `numeric` fixes the kind of some; the cells decide for the rest."""
    head = next((batch for batch in source.batches(names) if len(batch)), None)
    if head is None:
        raise ScorestreamError(f"{source.path} has no rows")
    likely = {name for name in names if numeric.get(name, _seems_numeric(name, head[name]))}
    columns = _read(source, names, likely)
    mistaken = [name for name in names if name not in columns]
    columns |= _read(source, mistaken, ()) if mistaken else {}
    for name in names:
        column = columns[name]
        if isinstance(column, CategoryColumn) and numeric.get(name, True):
            _refuse_stray_text(source, name, column, must_be_numbers=name in numeric)
        elif isinstance(column, NumberColumn) and np.isinf(column.values).any():
            raise _not_a_number(source, name, int(np.isinf(column.values).argmax()))
    return {name: columns[name] for name in names}


def markers_as_missing(column: CategoryColumn, categories: Collection[str]) -> CategoryColumn:
    """Return the column with markers of a null, such as NA, missing unless among `categories`."""
    wanted = set(map(folded, categories))
    words = [word for word in column.labels if word in NULL_MARKERS and folded(word) not in wanted]
    if not words:
        return column
    is_kept = np.array([label not in words for label in column.labels])
    recoded = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1).astype(np.int32)
    labels = [label for label in column.labels if label not in words]
    return CategoryColumn(recoded[column.codes], labels, tuple(sorted(words)))


def _read(source: Source, names: Sequence[str], numeric: Collection[str]) -> dict[str, Column]:
    """Leaves out each `numeric` column that turns out to hold other text."""
    numbers: dict[str, list[Floats]] = {name: [] for name in numeric}
    words: dict[str, set[str]] = {name: set() for name in numeric}
    texts: dict[str, list[Cells]] = {name: [] for name in names if name not in numeric}
    rows = 0
    for batch in prefetched(source.batches(names, numeric, typed=numeric)):
        for name, chunks in texts.items():
            chunks.append(_text(batch[name], name).dictionary_encode())
        for name in list(numbers):
            values, leftover = _numbers(batch[name], name)
            numbers[name].append(values)
            words[name].update(leftover)
            if not all(map(is_missing_marker, leftover)):
                del numbers[name]
        rows += len(batch)

    def joined(name: str) -> Column:
        if name in texts:
            return _categories(texts.pop(name))
        return NumberColumn(np.concatenate(numbers.pop(name)), tuple(sorted(words[name])))

    read = [*texts, *numbers]
    columns = dict(zip(read, parallel_map(joined, read, rows), strict=True))
    pa.default_memory_pool().release_unused()
    return columns


def _is_number_type(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _seems_numeric(name: str, cells: Cells) -> bool:
    """Say whether a column starts with numbers. 00875 is one, unless it seems to be a code."""
    cells = cells[:_CELLS_SAMPLED]
    if cells.type in _TEXT_TYPES and not _CODE_NAME.search(name):
        distinct = cells.cast(pa.string()).unique()
        if len(distinct) > _MANY_NUMBERS:
            cells = pc.replace_substring_regex(distinct, r"^0+([0-9])", r"\1")
    return _may_be_numbers(cells)


def _may_be_numbers(cells: Cells) -> bool:
    if cells.type in _TEXT_TYPES:
        return holds_numbers(pa.concat_arrays([cells.cast(pa.string()), pa.array(["0"])]))
    return _is_number_type(cells.type)


def _text(cells: Cells, name: str) -> Cells:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise ScorestreamError(
            f"{name} holds neither numbers nor text; leave it out with --exclude"
        ) from None


def _numbers(cells: Cells, name: str) -> tuple[Floats, list[str]]:
    """Return the cells as numbers, and the distinct texts that are not numbers."""
    # A 32-bit float is read through its shortest decimal, as it is when it is scored.
    if _is_number_type(cells.type) and cells.type != pa.float32():
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), []
    is_text = cells.type != pa.float32()
    cells = _text(cells, name)
    try:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not is_text or np.count_nonzero(np.isnan(values)) == cells.null_count:
            return values, []
    except pa.ArrowInvalid:
        pass
    cells = pc.utf8_trim_whitespace(cells)
    read = as_numbers(cells)
    leftover = cells.filter(read.is_null()).unique().to_pylist()
    return read.to_numpy(zero_copy_only=False), [word for word in leftover if word]


def _categories(chunks: list[Cells]) -> CategoryColumn:
    """Spellings that differ in letter case or surrounding space are one: the commonest."""
    whole: Any = pa.chunked_array(chunks).unify_dictionaries().combine_chunks()
    spellings = whole.dictionary.to_pylist()
    codes = whole.indices.fill_null(len(spellings)).to_numpy()
    counts = np.bincount(codes, minlength=len(spellings) + 1)[:-1]
    positions: dict[str, int] = {"": -1}
    labels: list[str] = []
    recoded = np.full(len(spellings) + 1, -1, np.int32)
    for code in np.argsort(-counts, kind="stable").tolist():
        recoded[code] = position = positions.setdefault(folded(spellings[code]), len(labels))
        if position == len(labels):
            labels.append(spellings[code].strip())
    return CategoryColumn(recoded[codes], labels)


def _refuse_stray_text(
    source: Source, name: str, column: CategoryColumn, must_be_numbers: bool
) -> None:
    labels = pa.array(column.labels, pa.string())
    if len(labels) > _MANY_NUMBERS and all(map(_WITH_UNIT.fullmatch, column.labels[:100])):
        raise ScorestreamError(
            f"{source.path}: {name} holds numbers with a unit, such as months. Remove the unit, "
            "or leave the column out with --exclude"
        )
    # One more entry, for the code -1, makes an empty cell count as a number.
    digits = pc.match_substring_regex(labels, r"^[+-]?[0-9.,' ]*[0-9]([eE][+-]?[0-9]+)?$")
    numbers = np.append(digits.to_numpy(zero_copy_only=False), True)
    odd = ~numbers[column.codes]
    slip = numbers.sum() > _MANY_NUMBERS and odd.sum() <= _STRAY_SHARE * (column.codes >= 0).sum()
    if must_be_numbers or slip:
        for code in np.flatnonzero(~numbers):
            if not _may_be_numbers(labels[code : code + 1]):
                raise _not_a_number(source, name, int((column.codes == code).argmax()))
    are_numbers = len(labels) > _MANY_NUMBERS and holds_numbers(labels)
    if are_numbers and as_numbers(labels).null_count:
        raise ScorestreamError(
            f"{source.path}: {name} has numbers such as 1,234 that can be read in two ways; "
            "give them as plain numbers"
        )
    if must_be_numbers:
        raise ScorestreamError(f"{source.path}: {name} must hold numbers")


def _not_a_number(source: Source, name: str, row: int) -> ScorestreamError:
    return ScorestreamError(
        f"{source.path}: {name} should hold numbers, but its cell in data row {row + 1} is not a "
        "finite number. Correct or empty the cell, or leave the column out with --exclude"
    )
