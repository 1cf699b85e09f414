"""Telling a report's totals, headings and footnotes from the applicants among them."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from scorestream.tables.labels import is_missing_marker
from scorestream.tables.rows import Cells, Rows, may_hold, true_rows

_TOTAL_WORD = "((grand|sub)[ -]?)?totals?|sum|(zwischen|gesamt)?summe|gesamt|合计|总计|小计"
_STATISTIC_WORD = "average|avg|mean|median|count|min(imum)?|max(imum)?"
_STARTS_WITH_TOTAL = f"(?i)^(({_TOTAL_WORD})($|[ :])|({_STATISTIC_WORD}):?$)"
_ONLY_TOTAL = re.compile(f"({_TOTAL_WORD}):?", re.IGNORECASE)
_ONLY_STATISTIC = re.compile(f"({_STATISTIC_WORD}):?", re.IGNORECASE)
_DIGIT = re.compile("[0-9]")
_LETTER = re.compile(r"[^\W\d_]")
_WORDS_IN_A_SENTENCE = 4


def find_captions(
    rows: Rows, first_column: Cells, heading: str, is_last_run: bool
) -> dict[int, str]:
    """Return what is wrong with each row that is a caption and no applicant, by row.

    A caption's first cell is unlike the other values of that column. So an applicant with an id
    and nothing else is no caption, and nor is a category that happens to be called `Total`.
    `heading` is that column's, which recurs in files that were joined end to end.
    """
    captions = dict.fromkeys(_rows_of_dashes(rows, first_column), "holds nothing but dashes")
    totals = []
    if may_hold(first_column, b"TtUuVvMm"):
        totals = true_rows(pc.match_substring_regex(first_column, _STARTS_WITH_TOTAL))
    if not totals and not rows.lone_cells:
        return captions
    cells: list[str | None] = first_column.to_pylist()
    suspects = {*totals, *rows.lone_cells}
    usual = {cell for row, cell in enumerate(cells) if cell and row not in suspects} - {heading}
    are_ids = bool(usual) and all(map(_DIGIT.search, usual))
    most_words = max((len(cell.split()) for cell in usual), default=1)

    for row, text in rows.lone_cells.items():
        if text in usual or is_missing_marker(text) or not _LETTER.search(text):
            continue
        words = len(text.split())
        is_sentence = words > most_words and (are_ids or words >= _WORDS_IN_A_SENTENCE)
        if is_sentence or text.endswith(":") or (are_ids and not _DIGIT.search(text)):
            captions[row] = "is a heading or a note, not an applicant"
    closing = _closing_totals(cells, captions.keys()) if is_last_run else []
    for row in totals:
        text = cells[row] or ""
        is_subtotal = text.casefold().startswith(("sub", "grand", "zwischen", "小计"))
        has_only_a_figure = row in rows.lone_cells and _DIGIT.search(text)
        if are_ids or is_subtotal or has_only_a_figure or row in closing:
            captions[row] = "is a row of totals"
    return captions


def _closing_totals(cells: list[str | None], notes: Collection[int]) -> list[int]:
    """Return the rows such as `Total` and `Average` that end a table, before any of its notes.

    Without a total among them, `Average` is as likely to be a category.
    """
    closing: dict[str, int] = {}
    for row in reversed(range(len(cells))):
        text = cells[row] or ""
        if row in notes:
            continue
        if not (_ONLY_TOTAL.fullmatch(text) or _ONLY_STATISTIC.fullmatch(text)):
            break
        if cells.count(text) > 1:
            break
        closing[text] = row
    return list(closing.values()) if any(map(_ONLY_TOTAL.fullmatch, closing)) else []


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
