"""Markers of missing values, and the labels of good and bad loans."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.tables.rows import Cells

NULL_MARKERS = frozenset({"NA", "NULL", "null", "\\N", "NaN", "nan", "<NA>", "#N/A", "."})
"""What R, databases, pandas, Excel and SAS write for a null, in their exact spelling."""

MISSING_MARKERS = frozenset(map(str.casefold, NULL_MARKERS)) | {"n/a", "#na", "none", "?", "-"}
"""What stands for a missing number or label, in any letter case. `none` can be a category."""

# More values than this are no labels but applicants' data, which no message may list.
_MOST_LABELS = 12
_BAD_WORDS = re.compile(
    r"(?<![a-z])(bad|default|charged?.?off|delinq|fraud|npl|dpd)|违约|違約|坏|壞"
)
_GOOD_WORDS = re.compile(
    r"good|paid|approv|accept|creditab|worthy|(?<![a-z])(no[nt]?|ok)(?![a-z])|好"
)
_NO_AND_YES = {("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y")}
_OTHER_SPELLING = {"1": "true", "0": "false", "true": "1", "false": "0"}


def is_missing_marker(value: object) -> bool:
    """Say whether a number or label is null, blank, or a marker such as `NA`."""
    label = comparable_label(value)
    return not label or label in MISSING_MARKERS


def comparable_label(value: object) -> str:
    """Return a label as it is compared, so that `Bad ` is `bad` and `1.0` is `1`."""
    text = "" if value is None else " ".join(str(value).casefold().split())
    try:
        return f"{float(text.replace(',', '.')) + 0.0:.15g}"
    except ValueError:
        return text


@dataclass(frozen=True)
class TargetLabels:
    """Which labels mean a bad loan and which a good one, as `comparable_label` spells them."""

    bad: tuple[str, ...]
    good: tuple[str, ...]

    def is_bad(self, value: object) -> bool | None:
        """Return True for a bad loan, False for a good one, and None for any other value."""
        label = comparable_label(value)
        if label in self.bad:
            return True
        return False if label in self.good else None

    def bad_flags(self, column: Cells) -> NDArray[np.float64]:
        """Return for each row 1 if it is bad, 0 if it is good, and otherwise NaN."""
        coded = column.cast(pa.string()).fill_null("").dictionary_encode()
        meanings = map(self.is_bad, coded.dictionary.to_pylist())
        flags: NDArray[np.float64] = np.array(
            [math.nan if bad is None else float(bad) for bad in meanings]
        )
        return flags.take(coded.indices.to_numpy())


GOOD_OR_BAD = TargetLabels(bad=("bad",), good=("good",))


def target_labels(
    values: Iterable[object], name: str, bad: Collection[object] = (), good: Collection[object] = ()
) -> TargetLabels:
    """Sort the distinct values of the target column `name` by the options --bad and --good.

    A side that is not given is the one value left over; where several are left, the target is
    refused. With neither side given, a plain pair such as `good` and `bad` is recognised.
    A marker of a missing value is on neither side, unless an option names it.
    """
    found = set(map(comparable_label, values))
    bads = _as_found(bad, found)
    goods = _as_found(good, found)
    present = {label for label in found if label in bads | goods or not is_missing_marker(label)}
    if len(present) > _MOST_LABELS:
        raise ScorestreamError(f"{name} has {len(present):,} different values, so it is no outcome")
    if bads & goods:
        raise ScorestreamError("a value cannot be both --bad and --good")
    if not bads and not goods:
        bads = {_obvious_bad_label(name, sorted(present))}
    if not present & (bads | goods):
        has = f"it has {', '.join(sorted(present))}" if present else "it is empty"
        raise ScorestreamError(f"{name} is never {' or '.join(map(str, [*bad, *good]))}; {has}")
    others = present - bads - goods
    if len(others) > 1 and not (bads and goods):
        side = "good" if bads else "bad"
        listed = ", ".join(sorted(others))
        raise ScorestreamError(f"say with --{side} which values of {name} are {side}: {listed}")
    return TargetLabels(
        bad=tuple(sorted(bads & present if bads else others)),
        good=tuple(sorted(goods & present if goods else others)),
    )


def _as_found(options: Collection[object], found: Collection[str]) -> set[str]:
    """Return the labels that the options mean: `--bad 1` means `true` in a column of booleans."""
    labels = set()
    for label in map(comparable_label, options):
        other = _OTHER_SPELLING.get(label, label)
        labels.add(other if label not in found and other in found else label)
    return labels


def _obvious_bad_label(name: str, labels: list[str]) -> str:
    if not labels:
        raise ScorestreamError(f"{name} has no values")
    if len(labels) > 2:
        raise ScorestreamError(
            f"{name} has more than two values ({', '.join(labels)}); "
            "give --bad and --good, and rows with any other value are left out"
        )
    if tuple(labels) in _NO_AND_YES:
        says_bad = labels[1] == "1" or _BAD_WORDS.search(name.casefold())
        candidates = labels[1:] if says_bad and not _GOOD_WORDS.search(name.casefold()) else []
    else:
        candidates = [v for v in labels if _BAD_WORDS.search(v) and not _GOOD_WORDS.search(v)]
    if len(candidates) != 1:
        raise ScorestreamError(
            f"It is unclear which value of {name} is bad; give --bad {' or --bad '.join(labels)}"
        )
    return candidates[0]
