"""Columns as lines of CSV, in which text cannot become a formula.

Scores and reasons repeat, so each distinct cell is written once and Arrow copies it into place.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scorestream.tables.rows import may_hold

_FORMULA = "^(\\s*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
_SIGNED_NUMBER = r"^[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"
# A spreadsheet may be set to split at semicolons or tabs, and would run what follows one.
_NEEDS_QUOTES = '",;\t\r\n'
_NOTHING, _COMMA, _LINE_FEED = map(pa.scalar, ("", ",", "\n"))


def csv_lines(columns: "Sequence[pa.Array[Any]]") -> memoryview:
    """Return a line for each row. Null is an empty cell."""
    order = np.empty((len(columns), len(columns[0])), np.int32)
    pieces: list[Any] = []
    for position, (codes, cells) in enumerate(map(_coded, columns)):
        order[position] = codes
        order[position] += sum(map(len, pieces))
        pieces.append(_joined(cells, _COMMA if position < len(columns) - 1 else _LINE_FEED))
    return text_bytes(pa.concat_arrays(pieces).take(pa.array(order.T.ravel())))


def _coded(column: Any) -> tuple[NDArray[np.integer[Any]], Any]:
    """Return each row's code, and the cell of each code."""
    if pa.types.is_string(column.type) or pa.types.is_null(column.type):
        return np.arange(len(column)), _cells(column)
    coded = column if isinstance(column, pa.DictionaryArray) else column.dictionary_encode()
    cells, codes = _cells(coded.dictionary), coded.indices
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(cells))
        cells = pa.concat_arrays([cells, pa.array([""])])
    return codes.to_numpy(), cells


def text_bytes(cells: Any) -> memoryview:
    """Return the bytes of a freshly computed string or binary array, end to end."""
    _, offsets, content = cells.buffers()
    return memoryview(content or b"")[: np.frombuffer(offsets, np.int32)[len(cells)]]


def _cells(values: Any) -> Any:
    cells = values.cast(pa.string())
    cells = cells.fill_null(_NOTHING) if cells.null_count else cells
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return cells
    if may_hold(cells, b"-=+@\t\r"):
        signed = pc.match_substring_regex(cells, _SIGNED_NUMBER)
        risky = pc.and_not(pc.match_substring_regex(cells, _FORMULA), signed)
        cells = pc.if_else(risky, _joined("'", cells), cells)
    if may_hold(cells, _NEEDS_QUOTES.encode()):
        quoted = _joined('"', pc.replace_substring(cells, '"', '""'), '"')
        cells = pc.if_else(pc.match_substring_regex(cells, f"[{_NEEDS_QUOTES}]"), quoted, cells)
    return cells


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, _NOTHING)
