"""Telling a report's totals, headings and footnotes from the applicants among them."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scorestream.tables.labels import is_missing_marker
from scorestream.tables.numbers import without_markers
from scorestream.tables.rows import Cells, Rows, may_hold, true_rows

TOTALS = "is a row of totals"

_TOTAL_WORD = "((grand|sub)[ -]?)?totals?|sum|(zwischen|gesamt)?summe|gesamt|合计|总计|小计"
_STATISTIC_WORD = "average|avg|mean|median|count|min(imum)?|max(imum)?"
_STARTS_WITH_TOTAL = f"(?i)^(({_TOTAL_WORD})($|[ :])|({_STATISTIC_WORD}):?$)"
_ONLY_LABEL = f"(?i)^({_TOTAL_WORD}|{_STATISTIC_WORD}):?$"
_LETTERS_OF_TOTALS = b"TtUuVvMm"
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
    captions = dict.fromkeys(_rows_of_dashes(rows), "holds nothing but dashes")
    labels = _labels_further_right(rows)
    totals = list(labels)
    if may_hold(first_column, _LETTERS_OF_TOTALS):
        totals += true_rows(pc.match_substring_regex(first_column, _STARTS_WITH_TOTAL))
    if not totals and not rows.lone_cells:
        return captions
    cells = [labels.get(row, cell) for row, cell in enumerate(first_column.to_pylist())]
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
        has_only_a_figure = row in rows.lone_cells and _DIGIT.search(text)
        if are_ids or _is_subtotal(text) or has_only_a_figure or row in closing:
            captions[row] = TOTALS
    return captions


def _is_subtotal(text: str) -> bool:
    """Say whether a word for a total is one that no category would be called."""
    return text.casefold().startswith(("sub", "grand", "zwischen", "小计"))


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


def closing_figures(rows: Rows, captions: Collection[int]) -> tuple[int, dict[str, str]] | None:
    """Return the last row before any captions, and its cells, if it could be a row of sums.

    Such a row has a blank first cell, and no word.
    """
    last = next((row for row in reversed(range(len(rows))) if row not in captions), None)
    if rows.blank_first is None or last is None or last not in rows.blank_first.positions:
        return None
    cells = rows.blank_first.filled_cells(last)
    has_words = _are_words(pa.array(list(cells.values()), pa.string())).any()
    return (last, cells) if cells and not has_words else None


def _are_words(cells: Cells) -> NDArray[np.bool_]:
    """Say of each cell whether it has a letter, and is no marker such as `NA`."""
    return np.asarray(pc.match_substring_regex(without_markers(cells), r"\pL").fill_null(False))


def _labels_further_right(rows: Rows) -> dict[int, str]:
    """Return by row the `Total` or `Average` that is the only word after a blank first cell.

    Where applicants leave the first cell blank too, `Total` may be a category, and so only the
    last rows count.
    """
    if rows.blank_first is None:
        return {}
    positions = rows.blank_first.positions
    cells = rows.blank_first.texts()
    if not may_hold(cells, _LETTERS_OF_TOTALS):
        return {}
    found = true_rows(pc.match_substring_regex(cells, _ONLY_LABEL))
    labels = {}
    word_counts = _are_words(cells).reshape(-1, len(positions)).sum(axis=0) if found else []
    for cell in found:
        at = cell % len(positions)
        if word_counts[at] == 1:
            labels[positions[at]] = cells[cell].as_py()
    if len(labels) < len(positions):
        captions = {*labels, *rows.lone_cells}
        last_applicant = max((row for row in range(len(rows)) if row not in captions), default=-1)
        elsewhere = {text for row, text in labels.items() if row < last_applicant}
        categories = {text for text in elsewhere if not _is_subtotal(text)}
        labels = {row: text for row, text in labels.items() if text not in categories}
    return labels if any(map(_ONLY_TOTAL.fullmatch, labels.values())) else {}


def _rows_of_dashes(rows: Rows) -> list[int]:
    """Return the rows with no first cell and only dashes, as a row of units may be."""
    if rows.blank_first is None:
        return []
    positions, columns = rows.blank_first
    is_dash = np.asarray(pc.is_in(rows.blank_first.texts(), pa.array(["-"])))
    dashes = is_dash.reshape(-1, len(positions)).sum(axis=0)
    if not dashes.any():
        return []
    filled = sum(np.asarray(cells.is_valid(), int) for cells in columns.values())
    return [positions[at] for at in np.flatnonzero((dashes > 0) & (dashes == filled)).tolist()]
