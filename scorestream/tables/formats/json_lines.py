"""JSON Lines of flat objects."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.tables.formats.text_file import UNDECODABLE, UNDECODABLE_PROBLEM, TextFile
from scorestream.tables.header import loose
from scorestream.tables.labels import comparable_label
from scorestream.tables.rows import Record, Rows, bad_row

MOST_KEYS = 20_000
_decode = msgspec.json.Decoder(Record).decode


class _Block(NamedTuple):
    objects: list[Record]
    lines: list[int]
    faults: dict[int, InvalidApplication]
    progress: float


class JsonLines:
    """One object a line. The columns are the keys that any line has."""

    point_is_decimal = True
    hand_made = False
    guessed_code_page: str | None = None

    def __init__(self, file: TextFile, missing_labels: Collection[str]) -> None:
        self._file = file
        self._missing_labels = missing_labels

    @cached_property
    def columns(self) -> list[str]:
        keys: Record = {}
        for block in self._blocks():
            for row in block.objects:
                keys.update(row)
            if len(keys) > MOST_KEYS:
                raise ScorestreamError(f"{self._file.path} has over {MOST_KEYS:,} different keys")
        return list(keys)

    @cached_property
    def first_keys(self) -> set[str]:
        """The columns that the first lines have, which are known without reading the rest."""
        return {key for block in islice(self._blocks(), 1) for row in block.objects for key in row}

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        for rows in self.objects(columns):
            data = pa.RecordBatch.from_pydict({name: rows.column(name) for name in columns})
            yield replace(rows, data=data)

    def objects(self, names: Collection[str]) -> Iterator[Rows]:
        """Stream the wanted keys of each line, without the cost of making columns of them."""
        wanted = frozenset(names)
        renaming = lru_cache(maxsize=256)(partial(_renaming, wanted))
        for objects, lines, faults, progress in self._blocks():
            picked = [
                row if wanted.issuperset(row) else {n: row[key] for n, key in renaming(*row)}
                for row in objects
            ]
            if self._missing_labels:
                picked = [self._with_nulls(row) for row in picked]
            data = pa.RecordBatch.from_pydict({})
            yield Rows(data, np.array(lines, np.int64), progress, faults, objects=picked)

    def _with_nulls(self, row: Record) -> Record:
        return {
            key: None if comparable_label(value) in self._missing_labels else value
            for key, value in row.items()
        }

    def _blocks(self) -> Iterator[_Block]:
        line = 0
        with self._file.open() as (text, progress):
            for block in self._file.blocks(text):
                objects: list[Record] = []
                lines: list[int] = []
                faults: dict[int, InvalidApplication] = {}
                for content in block.split("\n")[:-1]:
                    line += 1
                    if not content or content.isspace():
                        continue
                    row, problem = _parse_line(content)
                    if problem:
                        faults[len(objects)] = bad_row(line, problem)
                    objects.append(row)
                    lines.append(line)
                yield _Block(objects, lines, faults, progress())


def _parse_line(line: str) -> tuple[Record, str | None]:
    if UNDECODABLE in line:
        return {}, UNDECODABLE_PROBLEM
    try:
        return _decode(line), None
    except (msgspec.DecodeError, RecursionError):
        hint = "; JSON has no NaN, so write null" if "NaN" in line else ""
        return {}, f"is not one JSON object{hint}"


def _renaming(wanted: frozenset[str], *keys: str) -> list[tuple[str, str]]:
    """Pair each wanted name with its key. Rival spellings stay, for the caller to refuse."""
    spellings = defaultdict(list)
    for name in wanted:
        spellings[loose(name)].append(name)
    rivals = Counter(map(loose, keys))
    pairs = []
    for key in keys:
        names = spellings[loose(key)]
        if len(names) == rivals[loose(key)] == 1:
            pairs.append((names[0], key))
        elif names:
            pairs.append((key, key))
    return pairs
