"""Setting the bins of one characteristic side by side: who has each edge, and what overlaps."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NoReturn

from scorestream.errors import ScorestreamError
from scorestream.pmml.values import fold
from scorestream.points_tables.bin_labels import Dialect, LabelParser, ParsedLabel
from scorestream.points_tables.card import BinCondition, Range, ValueKind, number_text
from scorestream.points_tables.headings import Cell
from scorestream.points_tables.layout import VariableRows
from scorestream.points_tables.ranges import UnclearNumber, WrittenRange, time_units

ClosedSide = Literal["left", "right"]

_TEXT_KINDS = re.compile("text|string|char(acter)?|object|categor(y|ical)|nominal|factor")
_EXCLUSION = re.compile(r"<>|[!^]=|≠|not in *\(", re.IGNORECASE)
_LIKE_A_RANGE = re.compile(
    r"([<>≤≥]=?|under|over|below|above|before|after|than) ?\D?\d|\d.* or (more|less|later|earlier)",
    re.IGNORECASE,
)
# Money and percentages have fractions, even where the edges of their bins have none.
_HAS_FRACTIONS = re.compile(r"[$€£¥₹%]|\b(usd|eur|gbp)\b", re.IGNORECASE)


@dataclass(frozen=True)
class ResolvedBins:
    """The condition of each of a characteristic's rows, or None for a row that is left out."""

    kind: ValueKind
    conditions: list[BinCondition | None]
    notes: list[str]


@dataclass
class _ClaimedRange:
    """A range that one row claims."""

    row: int
    label: Cell
    edges: WrittenRange


def resolve_bins(
    variable: VariableRows, dialect: Dialect, decimal_mark: str | None, closed: ClosedSide | None
) -> ResolvedBins:
    """Return what each label means. Raises ScorestreamError wherever that would be a guess."""
    labels = [row.label for row in variable.bins]
    parser = LabelParser(variable.field_name, [c.text for c in labels], dialect, decimal_mark)
    stated_kind = variable.kind.text.casefold() if variable.kind else ""
    if not _TEXT_KINDS.fullmatch(stated_kind):
        numeric = [_as_numbers(parser, label) for label in labels]
        is_stated = dialect == "scorestream" and "number" in stated_kind
        if is_stated or _are_numeric(labels, numeric):
            parsed = [
                found or _refuse_label(label) for found, label in zip(numeric, labels, strict=True)
            ]
            resolved = _resolve_numbers(labels, parsed, closed)
            if is_stated:
                return replace(
                    resolved, kind="whole number" if "whole" in stated_kind else "number"
                )
            return resolved
    parsed = [parser.as_categories(label.text) for label in labels]
    if dialect == "hand-made" and not _TEXT_KINDS.fullmatch(stated_kind):
        _check_are_categories(labels, parsed)
    return _resolve_categories(labels, parsed)


def _check_are_categories(labels: list[Cell], parsed: list[ParsedLabel]) -> None:
    """Refuse conditions that no value would match as text, and so would go to another bin."""
    if exclusion := next((cell for cell in labels if _EXCLUSION.match(cell.text)), None):
        raise ScorestreamError(f"{exclusion} says what is not in its bin; write: any other")
    like_ranges = [cell for cell in labels if _LIKE_A_RANGE.search(cell.text)]
    if len(like_ranges) > 1 and any(label.any_other for label in parsed):
        raise ScorestreamError(
            f"{like_ranges[0]} looks like a range, but cannot be read as one. Write plain numbers;"
            " or, if applications send these labels, put text in a column called Type"
        )


def _as_numbers(parser: LabelParser, label: Cell) -> ParsedLabel | None:
    try:
        return parser.as_numbers(label.text)
    except UnclearNumber as number:
        raise ScorestreamError(
            f"in {label}, the point in {number} may separate thousands or decimals;"
            " give --decimal point or --decimal comma"
        ) from None


def _are_numeric(labels: list[Cell], parsed: list[ParsedLabel | None]) -> bool:
    """One range makes a characteristic numeric; single numbers do only if there is nothing else."""
    found = [label for label in parsed if label]
    if any(edges.low != edges.high for label in found for edges in label.ranges):
        return True
    # With no range beside it, `36 months` is a category.
    if any(re.search(r"\d ?[^\W\d]{2}", cell.text) for cell in labels):
        return False
    has_numbers = any(label.ranges or label.special_values for label in found)
    return has_numbers and len(found) == len(parsed)


def _refuse_label(label: Cell) -> NoReturn:
    raise ScorestreamError(
        f"{label} is not a range or a number, as the bins beside it are. Write the values that it"
        " stands for, or name it with --missing if it is the bin of missing values. If they are"
        " all categories, put text in a column called Type"
    )


def _resolve_categories(labels: list[Cell], parsed: list[ParsedLabel]) -> ResolvedBins:
    notes = _check_shared_bins(labels, parsed)
    categories = [label.categories for label in parsed]
    categories = _with_parts(categories, [label.listed_parts for label in parsed])
    categories = _with_parts(categories, [label.alternatives for label in parsed])
    owners: dict[str, Cell] = {}
    conditions: list[BinCondition | None] = []
    for cell, label, names in zip(labels, parsed, categories, strict=True):
        if "..." in label.categories and cell.text.startswith(("[", "<")):
            raise ScorestreamError(f"{cell} is cut short; write all of its categories")
        for name in names:
            if (owner := owners.setdefault(name, cell)) != cell:
                raise ScorestreamError(f"bins overlap: {name} is in both {owner} and {cell}")
        if any(name.casefold() in ("other", "others") for name in names):
            notes.append(f"{cell} is a category of that name; to take any value, write: any other")
        condition = BinCondition(
            (), (), tuple(dict.fromkeys(names)), label.missing, label.any_other
        )
        conditions.append(None if condition == BinCondition() else condition)
    return ResolvedBins("text", conditions, notes)


def _with_parts(categories: list[list[str]], parts: list[list[str]]) -> list[list[str]]:
    """Add to each bin's categories the parts of its label, unless any part is in two bins.

    So `rented, private` beside `rented, council` is one name, and no list.
    """
    joined = [names + more for names, more in zip(categories, parts, strict=True)]
    uses = Counter(name for names in joined for name in set(map(fold, names)))
    are_distinct = all(uses[fold(name)] == 1 for names in parts for name in names)
    return joined if are_distinct else categories


def _resolve_numbers(
    labels: list[Cell], parsed: list[ParsedLabel], closed: ClosedSide | None
) -> ResolvedBins:
    _check_one_unit(labels)
    _check_none_is_not_zero(labels, parsed)
    notes = _check_shared_bins(labels, parsed)
    if any("%" in label.text.replace("%,%", "") for label in labels):
        notes.append("percentages are read as written, so send 25 for 25%")
    claims = [
        _ClaimedRange(row, labels[row], edges)
        for row, label in enumerate(parsed)
        for edges in label.ranges
    ]
    for claim in claims:
        if claim.edges.low > claim.edges.high:
            raise ScorestreamError(f"{claim.label} ends below where it begins")
    spans = sorted(
        (claim for claim in claims if claim.edges.low < claim.edges.high),
        key=lambda claim: claim.edges.low,
    )
    singles = [claim for claim in claims if claim.edges.low == claim.edges.high]
    _settle_edges(spans, singles, closed)
    ranges = [(claim, _to_range(claim.edges)) for claim in spans]
    numbers = _single_numbers(labels, parsed, singles, ranges)
    conditions: list[BinCondition | None] = []
    for row, label in enumerate(parsed):
        condition = BinCondition(
            ranges=tuple(span for claim, span in ranges if claim.row == row),
            numbers=tuple(number for number, owner in numbers.items() if owner == row),
            categories=tuple(label.categories),
            missing=label.missing,
            any_other=label.any_other,
        )
        conditions.append(None if condition == BinCondition() else condition)
    covered = [span for _, span in ranges]
    covered += [Range(n, n, True, True) for n in numbers if not any(n in s for s in covered)]
    gaps = _gaps(covered) if ranges and not any(label.any_other for label in parsed) else []
    has_fractions = any(_HAS_FRACTIONS.search(cell.text.replace("%,%", "")) for cell in labels)
    is_whole = not has_fractions and _count_in_whole_numbers(covered, gaps)
    notes += [
        f"{_gap_text(gap)} is in no bin, so it cannot be scored"
        for gap in gaps
        if not (is_whole and _is_between_whole_numbers(gap))
    ]
    return ResolvedBins("whole number" if is_whole else "number", conditions, notes)


def _check_one_unit(labels: list[Cell]) -> None:
    """Refuse `under 6 months` beside `2 years or more`, whose numbers cannot be compared."""
    cells: dict[str, Cell] = {}
    for cell in labels:
        for unit in time_units(cell.text):
            cells.setdefault(unit, cell)
    if len(cells) > 1:
        uses = " and ".join(f"{unit} in {cell}" for unit, cell in cells.items())
        raise ScorestreamError(
            f"the bins count {uses}; write every edge in the unit that applications use,"
            " or put text in a column called Type if they send these labels"
        )


def _check_none_is_not_zero(labels: list[Cell], parsed: list[ParsedLabel]) -> None:
    """Refuse `None` beside `1-2`, where it is as likely to be a count of 0 as a missing value."""
    none = next((cell for cell in labels if cell.text.casefold() == "none"), None)
    spans = [_to_range(edges) for label in parsed for edges in label.ranges]
    codes = [code for label in parsed for code in label.special_values]
    has_zero = 0 in codes or any(0 in span for span in spans)
    if none and not has_zero and any(0 <= span.low <= 1 for span in spans):
        raise ScorestreamError(f"{none} may mean 0 or a missing value; write 0 or Missing")


def _check_shared_bins(labels: list[Cell], parsed: list[ParsedLabel]) -> list[str]:
    """Refuse two bins for missing values or for all others. Return notes on unlisted codes."""
    pairs = list(zip(labels, parsed, strict=True))
    for what, cells in (
        ("a missing value", [cell for cell, label in pairs if label.missing]),
        ("any other value", [cell for cell, label in pairs if label.any_other]),
    ):
        if len(cells) > 1:
            raise ScorestreamError(f"bins overlap: {what} is in both {cells[0]} and {cells[1]}")
    return [
        f"{cell} lists no codes, so it is left out; if it has any, write them: Special -9, -8"
        for cell, label in pairs
        if label.unlisted_special
    ]


def _settle_edges(
    spans: list[_ClaimedRange], singles: list[_ClaimedRange], closed: ClosedSide | None
) -> None:
    """Decide the sides that the labels leave open, wherever two bins meet at one number."""
    for below, above in pairwise(spans):
        edge = above.edges.low
        claimed_below = below.edges.includes_high
        claimed_above = above.edges.includes_low
        if below.edges.high > edge:
            end = min(below.edges.high, above.edges.high)
            raise ScorestreamError(
                f"bins overlap: from {number_text(edge)} up to {number_text(end)} is in both"
                f" {below.label} and {above.label}"
            )
        if below.edges.high < edge:
            continue
        both = f"{number_text(edge)} is in both {below.label} and {above.label}"
        if claimed_below and claimed_above:
            raise ScorestreamError(f"bins overlap: {both}")
        if claimed_below is None and claimed_above is None and closed is None:
            raise ScorestreamError(
                f"the edges are ambiguous: {both}. Give --closed left if it belongs to the second,"
                " or --closed right if to the first"
            )
        if claimed_below is None:
            claimed_below = not claimed_above and closed != "left"
        if claimed_above is None:
            claimed_above = not claimed_below and closed != "right"
        below.edges = replace(below.edges, includes_high=claimed_below)
        above.edges = replace(above.edges, includes_low=claimed_above)
    # `0` beside `0-5` has the edge only if --closed says that ranges leave out that side.
    taken = {single.edges.low for single in singles}
    for span in spans:
        if closed == "right" and span.edges.includes_low is None and span.edges.low in taken:
            span.edges = replace(span.edges, includes_low=False)
        if closed == "left" and span.edges.includes_high is None and span.edges.high in taken:
            span.edges = replace(span.edges, includes_high=False)


def _to_range(edges: WrittenRange) -> Range:
    """An edge that no other bin shares is included, unless its label says that it is not."""
    return Range(
        edges.low,
        edges.high,
        includes_low=edges.includes_low is not False and math.isfinite(edges.low),
        includes_high=edges.includes_high is not False and math.isfinite(edges.high),
    )


def _single_numbers(
    labels: list[Cell],
    parsed: list[ParsedLabel],
    singles: list[_ClaimedRange],
    ranges: list[tuple[_ClaimedRange, Range]],
) -> dict[float, int]:
    """Return the row of each single number. A code such as -999 may lie in an open-ended range."""
    for single in singles:
        number = single.edges.low
        for claim, span in ranges:
            is_at_edge = number in (span.low, span.high)
            if number in span and (span.is_bounded or is_at_edge) and claim.row != single.row:
                raise ScorestreamError(
                    f"bins overlap: {number_text(number)} is in both {single.label} and"
                    f" {claim.label}; if it stands apart, write: exactly {number_text(number)}"
                )
    claimed = [(single.edges.low, single.row) for single in singles]
    claimed += [(n, row) for row, label in enumerate(parsed) for n in label.special_values]
    rows: dict[float, int] = {}
    for number, row in claimed:
        if (first := rows.setdefault(number, row)) != row:
            both = f"{labels[first]} and {labels[row]}"
            raise ScorestreamError(f"bins overlap: {number_text(number)} is in both {both}")
    return rows


def _gaps(covered: list[Range]) -> list[Range]:
    """Return what lies between the bins, leaving aside codes that stand alone beyond them."""
    ordered = sorted(covered, key=lambda span: (span.low, span.high))
    gaps = []
    for below, above in pairwise(ordered):
        is_joined = below.high == above.low and (below.includes_high or above.includes_low)
        has_code = below.low == below.high or above.low == above.high
        if not is_joined and not (has_code and above.low - below.high > 1):
            gaps.append(
                Range(below.high, above.low, not below.includes_high, not above.includes_low)
            )
    return gaps


def _count_in_whole_numbers(covered: list[Range], gaps: list[Range]) -> bool:
    """Say whether bins such as `0-2` and `3-10` show that the field has no fractions."""
    edges = [edge for span in covered for edge in (span.low, span.high) if math.isfinite(edge)]
    return all(edge.is_integer() for edge in edges) and any(map(_is_between_whole_numbers, gaps))


def _is_between_whole_numbers(gap: Range) -> bool:
    return gap.high - gap.low == 1 and not (gap.includes_low or gap.includes_high)


def _gap_text(gap: Range) -> str:
    if gap.low == gap.high:
        return number_text(gap.low)
    return f"a value between {number_text(gap.low)} and {number_text(gap.high)}"
