"""JSON Lines of flat objects."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.tables.header import loose
from scorestream.tables.rows import Rows, bad_row, text_columns
from scorestream.tables.text import UNDECODABLE, UNDECODABLE_PROBLEM, TextFile

MOST_KEYS = 20_000
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines:
    """One object a line. The columns are the keys that any line has."""

    point_is_decimal = True

    def __init__(self, file: TextFile) -> None:
        self._file = file

    @cached_property
    def columns(self) -> list[str]:
        keys: dict[str, Any] = {}
        for objects, *_ in self._blocks():
            for row in objects:
                keys.update(row)
            if len(keys) > MOST_KEYS:
                raise ScorestreamError(f"{self._file.path} has over {MOST_KEYS:,} different keys")
        return list(keys)

    def rows(self, columns: Mapping[str, str]) -> Iterator[Rows]:
        names = {loose(name): name for name in columns}
        positions = {name: position for position, name in enumerate(columns)}
        for objects, lines, faults, progress in self._blocks():
            picked = [_picked(row, columns, names) for row in objects]
            cells = [[_text(row.get(name)) for name in columns] for row in picked]
            data = text_columns(cells, positions)
            yield Rows(data, np.array(lines, np.int64), progress, faults, objects=picked)

    def _blocks(
        self,
    ) -> Iterator[tuple[list[dict[str, Any]], list[int], dict[int, InvalidApplication], float]]:
        line = 0
        with self._file.open() as (text, progress):
            while block := self._file.read_block(text):
                objects: list[dict[str, Any]] = []
                lines: list[int] = []
                faults: dict[int, InvalidApplication] = {}
                for content in block.split("\n")[:-1]:
                    line += 1
                    if not content or content.isspace():
                        continue
                    row, problem = _object(content)
                    if problem:
                        faults[len(objects)] = bad_row(line, problem)
                    objects.append(row)
                    lines.append(line)
                yield objects, lines, faults, progress()


def _object(line: str) -> tuple[dict[str, Any], str | None]:
    if UNDECODABLE in line:
        return {}, UNDECODABLE_PROBLEM
    try:
        return _decode(line), None
    except (msgspec.DecodeError, RecursionError):
        return {}, "is not one JSON object"


def _picked(
    row: dict[str, Any], wanted: Mapping[str, str], names: dict[str, str]
) -> dict[str, Any]:
    """Return the wanted keys of a row. An exact name beats one that is spelt loosely."""
    picked = {name: row[name] for name in wanted if name in row}
    if len(picked) < min(len(wanted), len(row)):
        for key, value in row.items():
            if key not in wanted and (name := names.get(loose(key))):
                picked.setdefault(name, value)
    return picked


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
