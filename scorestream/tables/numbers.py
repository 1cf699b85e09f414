"""Numbers as people write them: 1,234.5 and 1.234,5 and 1 234,5."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_SPACING = "[ '\u00a0\u202f\u2019]"
# One mark before exactly three digits: the only shape that can be read in two ways.
_EITHER_WAY = r"^[+-]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$"
_OTHER_MARK = {".": ",", ",": "."}
_MISSING_MARKERS = r"(?i)^(#?n/?a|nan|null|none|[.?-])$"
_HALF_WIDTH = {0x2212: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF0B, 0xFF1A)}
_is_plain = re.compile(_PLAIN).match


def _written_with(decimal: str) -> str:
    """Return the pattern of numbers with this decimal mark, grouped by thousands or by lakhs."""
    group = f"[{_OTHER_MARK[decimal]}]"
    whole = (
        f"[0-9]+|[1-9][0-9]{{0,2}}(({group}|{_SPACING})[0-9]{{3}})+"
        f"|[1-9][0-9]?(,[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    return f"^[+-]?(({whole})([{decimal}][0-9]+)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


def decimal_mark(columns: Iterable["pa.Array[Any]"]) -> str | None:
    """Return the decimal mark that these cells show, or None if they show neither or both."""
    shown = set()
    for column in columns:
        cells = column[:2000].unique()
        fits = {mark: pc.match_substring_regex(cells, _written_with(mark)) for mark in ".,"}
        shown |= {m for m in ".," if pc.and_not(fits[m], fits[_OTHER_MARK[m]]).true_count}
    return shown.pop() if len(shown) == 1 else None


def plain_numbers(
    column: "pa.Array[Any]", decimal: str | None, point_is_decimal: bool
) -> tuple["pa.Array[Any]", list[int]]:
    """Rewrite the cells that are numbers as plain ones. Also return the ambiguous cells' rows.

    `decimal` decides only the cells that can be read in two ways.
    """
    points_are_plain = point_is_decimal or decimal == "."
    if not may_hold(column, b", '" if points_are_plain else b"., '"):
        return column, []
    encoded = column.dictionary_encode()
    cells = written = _half_width(encoded.dictionary)
    either = pc.match_substring_regex(
        cells, _EITHER_WAY.format(marks="," if points_are_plain else ".,")
    )
    untouched = f"{_PLAIN}|^[+-]?[0-9.]+([eE].*)?$" if points_are_plain else _PLAIN
    settled = pc.and_not(pc.match_substring_regex(cells, untouched), either)
    if decimal is None:
        settled = pc.or_(settled, either)
    for mark in [decimal, _OTHER_MARK[decimal]] if decimal else ".,":
        fits = pc.and_not(pc.match_substring_regex(written, _written_with(mark)), settled)
        if fits.true_count:
            bare = pc.replace_substring_regex(written, f"[{_OTHER_MARK[mark]}]|{_SPACING}", "")
            cells = pc.if_else(fits, pc.replace_substring(bare, mark, "."), cells)
            settled = pc.or_(settled, fits)
    ambiguous = pc.indices_nonzero(either.take(encoded.indices)).to_numpy()
    return cells.take(encoded.indices), [] if decimal else ambiguous.tolist()


def _half_width(cells: "pa.Array[Any]") -> "pa.Array[Any]":
    """Return the cells with full-width digits and signs, and the true minus, as ASCII."""
    if not pc.match_substring_regex(cells, "[\u2212\uff0b-\uff19]").true_count:
        return cells
    return pa.array([str(cell).translate(_HALF_WIDTH) for cell in cells.to_pylist()], pa.string())


def may_hold(column: "pa.Array[Any]", marks: bytes) -> bool:
    """Say quickly, from its bytes alone, whether text may hold these marks or any beyond ASCII."""
    buffer = column.buffers()[2]
    content = buffer.to_pybytes() if buffer else b""
    return not content.isascii() or any(mark in content for mark in marks)


def as_numbers(column: "pa.Array[Any] | pa.ChunkedArray[Any]") -> "pa.Array[Any]":
    """Return a column as float64, with null for each cell that is not a plain number."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_string(column.type):
        plain = pc.match_substring_regex(column, _PLAIN)
        column = pc.if_else(plain, column, pa.scalar(None, pa.string()))
    return column.cast(pa.float64(), safe=False)


def holds_numbers(column: "pa.Array[Any]") -> bool:
    """Say whether text is all numbers or markers of missing ones, and no codes such as 007."""
    cells = _half_width(column.unique().drop_null())
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _MISSING_MARKERS)))
    fits = pc.match_substring_regex(cells, f"{_PLAIN}|{_written_with('.')}|{_written_with(',')}")
    return len(cells) == fits.true_count > 0 and not (
        pc.match_substring_regex(cells, "^0[0-9]+$").true_count
    )


def as_json_number(cell: str | None) -> str | int | float | None:
    """Return a plain number's text as that number, and anything else as it is."""
    if cell is None or not _is_plain(cell) or not math.isfinite(number := float(cell)):
        return cell
    return int(cell) if len(cell) < 19 and cell.lstrip("+-").isdigit() else number
