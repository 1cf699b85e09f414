"""Telling a report's totals, headings and footnotes from the applicants among them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from scorestream.tables.labels import is_missing_marker
from scorestream.tables.rows import Cells, Rows, may_hold, true_rows

_TOTAL_WORD = "((grand|sub)[ -]?)?totals?|sum|(zwischen|gesamt)?summe|gesamt|合计|总计|小计"
_STARTS_WITH_TOTAL = f"(?i)^({_TOTAL_WORD})($|[ :])"
_ONLY_TOTAL = re.compile(f"({_TOTAL_WORD}):?", re.IGNORECASE)
_DIGIT = re.compile("[0-9]")
_LETTER = re.compile(r"[^\W\d_]")
_WORDS_IN_A_SENTENCE = 4


def find_captions(rows: Rows, first_column: Cells, is_last_run: bool) -> dict[int, str]:
    """Return what is wrong with each row that is a caption and no applicant, by row.

    A caption's first cell is unlike the other values of that column. So an applicant with an id
    and nothing else is no caption, and nor is a category that happens to be called `Total`.
    """
    captions = dict.fromkeys(_rows_of_dashes(rows, first_column), "holds nothing but dashes")
    totals = []
    if may_hold(first_column, b"TtUu"):
        totals = true_rows(pc.match_substring_regex(first_column, _STARTS_WITH_TOTAL))
    if not totals and not rows.lone_cells:
        return captions
    cells: list[str | None] = first_column.to_pylist()
    suspects = {*totals, *rows.lone_cells}
    usual = {cell for row, cell in enumerate(cells) if cell and row not in suspects}
    are_ids = bool(usual) and all(map(_DIGIT.search, usual))
    most_words = max((len(cell.split()) for cell in usual), default=1)

    for row, text in rows.lone_cells.items():
        if text in usual or is_missing_marker(text) or not _LETTER.search(text):
            continue
        words = len(text.split())
        is_sentence = words > most_words and (are_ids or words >= _WORDS_IN_A_SENTENCE)
        if is_sentence or text.endswith(":") or (are_ids and not _DIGIT.search(text)):
            captions[row] = "is a heading or a note, not an applicant"
    for row in totals:
        text = cells[row] or ""
        is_last = is_last_run and row == len(cells) - 1
        closes_table = is_last and _ONLY_TOTAL.fullmatch(text) and cells.count(text) == 1
        is_subtotal = text.casefold().startswith(("sub", "grand", "zwischen", "小计"))
        has_only_a_figure = row in rows.lone_cells and _DIGIT.search(text)
        if are_ids or is_subtotal or has_only_a_figure or closes_table:
            captions[row] = "is a row of totals"
    return captions


def _rows_of_dashes(rows: Rows, first_column: Cells) -> list[int]:
    """Return the rows with no first cell and only dashes, as a row of units may be."""
    if not first_column.null_count:
        return []
    is_bare = first_column.is_null()
    has_dash = pc.and_not(is_bare, is_bare)
    for column in rows.data.columns:
        is_dash = pc.is_in(column, pa.array(["-"]))
        is_bare = pc.and_(is_bare, pc.or_(is_dash, column.is_null()))
        has_dash = pc.or_(has_dash, is_dash)
    return true_rows(pc.and_(is_bare, has_dash))
