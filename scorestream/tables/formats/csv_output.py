"""Columns as lines of CSV, in which text cannot become a formula.

Scores and reasons repeat, so each distinct cell is written once and Arrow copies it into place.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scorestream.tables.rows import Cells, may_hold

_FORMULA = "^(\\s*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
_SIGNED_NUMBER = r"^[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"
# A spreadsheet may be set to split at semicolons or tabs, and would run what follows one.
_NEEDS_QUOTES = '",;\t\r\n'


def csv_lines(columns: Sequence[Cells]) -> memoryview:
    """Return a line for each row. Null is an empty cell."""
    order = np.empty((len(columns), len(columns[0])), np.int32)
    pieces: list[Cells] = []
    for position, column in enumerate(columns):
        codes, cells = _distinct_cells(column)
        order[position] = codes
        order[position] += sum(map(len, pieces))
        pieces.append(_joined(cells, "," if position < len(columns) - 1 else "\n"))
    return text_bytes(pa.concat_arrays(pieces).take(order.T.ravel()))


def text_bytes(cells: Cells) -> memoryview:
    """Return the bytes of a freshly computed string or binary array, end to end."""
    _, offsets, content = cells.buffers()
    end = np.frombuffer(memoryview(offsets or b""), np.int32)[len(cells)]
    return memoryview(content or b"")[:end]


def _distinct_cells(column: Cells) -> tuple[NDArray[np.integer], Cells]:
    """Return each row's code, and the cell of each code. Plain text is taken to be all distinct."""
    if pa.types.is_string(column.type) or pa.types.is_null(column.type):
        return np.arange(len(column)), _as_csv(column)
    coded = column if isinstance(column, pa.DictionaryArray) else column.dictionary_encode()
    cells = _as_csv(coded.dictionary)
    codes: Cells = coded.indices
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(cells))
        cells = pa.concat_arrays([cells, pa.array([""])])
    return codes.to_numpy(), cells


def _as_csv(values: Cells) -> Cells:
    """Return each value as a cell: quoted if need be, and behind an apostrophe if it would run."""
    cells: Cells = values.cast(pa.string())
    if cells.null_count:
        cells = cells.fill_null("")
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


def _joined(*parts: "Cells | str") -> Cells:
    """Return the parts end to end, row by row."""
    joined: Cells = pc.call_function("binary_join_element_wise", [*parts, ""])
    return joined
