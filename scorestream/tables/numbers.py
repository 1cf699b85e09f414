"""Numbers as people write them: 1,234.5 and 1.234,5 and $1 234 and 83.7%."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scorestream.tables.labels import MISSING_MARKERS
from scorestream.tables.rows import NO_TEXT, PLAIN_NUMBER, Cells, as_cells, may_hold, true_rows

PERCENT = "%"

_SPACING = "[ '\u00a0\u202f\u2019]"
# One mark before exactly three digits: the only shape that can be read in two ways.
_EITHER_WAY = r"^[+-]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$"
_OTHER_MARK = {".": ",", ",": "."}
_HALF_WIDTH = {0x2212: "-"} | {
    code: chr(code - 0xFEE0) for code in [0xFF05, *range(0xFF0B, 0xFF1A)]
}
_CURRENCY = r"(?:US|CA|AU|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₩₽₺₦₱₪元円]"
_GAP = "[ \u00a0\u202f]?"
_DIGITS = f"(?:[0-9.,]|{_SPACING})*[0-9]"
_UNIT = f"{_CURRENCY}|%"
# Each way to write a number with a unit, and the same number without it.
_WITH_UNIT = {
    f"^([+-]?)(?:{_CURRENCY}){_GAP}({_DIGITS})$": r"\1\2",
    f"^(?:{_CURRENCY}){_GAP}([+-]{_DIGITS})$": r"\1",
    f"^([+-]?{_DIGITS}){_GAP}(?:{_UNIT})$": r"\1",
    # Accountants put a negative amount in brackets.
    f"^\\((?:{_CURRENCY}){_GAP}({_DIGITS})\\)$": r"-\1",
    f"^(?:{_CURRENCY}){_GAP}\\(({_DIGITS})\\)$": r"-\1",
}
# Dollars and pounds have no thousandths, so this comma separates thousands.
_GROUPED_AMOUNT = r"^-?[$£][1-9][0-9]{0,2},[0-9]{3}$"
_CELLS_SAMPLED = 2000


class NumberStyle(NamedTuple):
    """How a file writes the numbers that could be read in two ways."""

    decimal_mark: str | None
    point_is_decimal: bool
    """Whether 1.234 is a little over one even without a known mark."""


def _written_with(decimal: str) -> str:
    """Return the pattern of numbers with this decimal mark, grouped by thousands or by lakhs."""
    group = f"[{_OTHER_MARK[decimal]}]"
    whole = (
        f"[0-9]+|[1-9][0-9]{{0,2}}(({group}|{_SPACING})[0-9]{{3}})+"
        f"|[1-9][0-9]?(,[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    return f"^[+-]?(({whole})([{decimal}][0-9]+)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


def decimal_mark(columns: Iterable[Cells]) -> str | None:
    """Return the decimal mark that these cells show, or None if they show neither or both."""
    shown = set()
    for column in columns:
        if not may_hold(column, b".,"):
            continue
        cells = column[:_CELLS_SAMPLED].unique()
        if may_hold(cells, b"$") and pc.match_substring_regex(cells, _GROUPED_AMOUNT).true_count:
            shown.add(".")
        cells, _ = split_units(cells)
        fits = {mark: pc.match_substring_regex(cells, _written_with(mark)) for mark in ".,"}
        shown |= {m for m in ".," if pc.and_not(fits[m], fits[_OTHER_MARK[m]]).true_count}
    return shown.pop() if len(shown) == 1 else None


def split_units(column: Cells) -> tuple[Cells, "Cells | None"]:
    """Take the percent or currency sign off each number. Also return the signs, if any has one."""
    if not may_hold(column, b"%$"):
        return column, None
    encoded = column.dictionary_encode()
    written = _half_width(encoded.dictionary)
    bare = written
    for pattern, number in _WITH_UNIT.items():
        bare = pc.replace_substring_regex(bare, pattern, number)
    unit = pc.struct_field(pc.extract_regex(written, f"(?P<unit>{_UNIT})"), "unit")
    units = pc.if_else(pc.not_equal(bare, written), unit, NO_TEXT)
    if units.null_count == len(units):
        return column, None
    return bare.take(encoded.indices), units.take(encoded.indices)


def plain_numbers(column: Cells, style: NumberStyle) -> tuple[Cells, list[int]]:
    """Rewrite the cells that are numbers as plain ones. Also return the ambiguous cells' rows."""
    decimal = style.decimal_mark
    points_are_plain = style.point_is_decimal or decimal == "."
    if not may_hold(column, b", '" if points_are_plain else b"., '"):
        return column, []
    encoded = column.dictionary_encode()
    written = _half_width(encoded.dictionary)
    either_way = pc.match_substring_regex(
        written, _EITHER_WAY.format(marks="," if points_are_plain else ".,")
    )
    untouched = f"{PLAIN_NUMBER}|^[+-]?[0-9.]+([eE].*)?$" if points_are_plain else PLAIN_NUMBER
    settled = pc.and_not(pc.match_substring_regex(written, untouched), either_way)
    if decimal is None:
        settled = pc.or_(settled, either_way)
    cells = written
    for mark in [decimal, _OTHER_MARK[decimal]] if decimal else ".,":
        fits = pc.and_not(pc.match_substring_regex(written, _written_with(mark)), settled)
        if fits.true_count:
            bare = pc.replace_substring_regex(written, f"[{_OTHER_MARK[mark]}]|{_SPACING}", "")
            cells = pc.if_else(fits, pc.replace_substring(bare, mark, "."), cells)
            settled = pc.or_(settled, fits)
    ambiguous = [] if decimal else true_rows(either_way.take(encoded.indices))
    return cells.take(encoded.indices), ambiguous


def are_plain_numbers(column: Cells) -> bool:
    """Say whether every cell is blank or a finite number: as text, with no mark but a point."""
    try:
        return not pc.is_finite(column.cast(pa.float64())).false_count
    except pa.ArrowInvalid:
        return False


def without_markers(column: Cells) -> Cells:
    """Return a column of numbers with null in place of each marker such as `NA`."""
    if not (may_hold(column, b"nN?") or _has_lone_sign(column)):
        return column
    marked = pc.is_in(pc.ascii_lower(column), pa.array(sorted(MISSING_MARKERS)))
    return pc.if_else(marked, NO_TEXT, column) if marked.true_count else column


def _has_lone_sign(column: Cells) -> bool:
    """Say whether any cell is `.` or `-`, which cannot be told from the column's bytes."""
    signs = [sign for sign in ".-" if may_hold(column, sign.encode())]
    return any(pc.equal(column, pa.scalar(sign)).true_count for sign in signs)


def _half_width(cells: Cells) -> Cells:
    """Return the cells with full-width digits and signs, and the true minus, as ASCII."""
    if not pc.match_substring_regex(cells, "[\u2212\uff05-\uff19]").true_count:
        return cells
    texts = [cell and cell.translate(_HALF_WIDTH) for cell in cells.to_pylist()]
    return pa.array(texts, pa.string())


def as_numbers(column: "Cells | pa.ChunkedArray[pa.Scalar[pa.DataType]]") -> Cells:
    """Return a column as float64, with null for each cell that is not a number."""
    cells = as_cells(column)
    if pa.types.is_string(cells.type):
        style = NumberStyle(decimal_mark([cells]), point_is_decimal=True)
        cells, _ = plain_numbers(split_units(cells)[0], style)
        cells = pc.if_else(pc.match_substring_regex(cells, PLAIN_NUMBER), cells, NO_TEXT)
    return cells.cast(pa.float64(), safe=False)


def holds_numbers(column: Cells) -> bool:
    """Say whether text is all numbers or markers of missing ones, and no codes such as 007."""
    cells, _ = split_units(without_markers(column.unique()).drop_null())
    cells = _half_width(cells)
    any_number = f"{PLAIN_NUMBER}|{_written_with('.')}|{_written_with(',')}"
    all_fit = len(cells) == pc.match_substring_regex(cells, any_number).true_count > 0
    return all_fit and not pc.match_substring_regex(cells, "^0[0-9]+$").true_count
