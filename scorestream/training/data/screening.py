"""A first look at each column: ids, constants, copies, special codes and leaks of the target."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from scorestream.reports import ScoreCounts, auc
from scorestream.training.data.bins import Binned, number_text
from scorestream.training.data.columns import Categories, Column, Distribution

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|ssn|index|unnamed: 0)$)|[a-z]I[dD]$")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|(\d\d?[- ])?[a-z]{3}[- ]\d{4})([ T].*)?",
    re.IGNORECASE,
)
_NINES = re.compile(r"-?9{2,}[6-9]|-?99")
# With fewer rows, a column of different values is no sign of an id.
_FEWEST_ROWS = 30
_LEAK_AUC, _LEAK_SHARE_OF_BADS = 0.95, 0.25


def constant(column: Column) -> bool:
    if isinstance(column, Categories):
        return bool(column.codes.min() == column.codes.max())
    return bool(np.isnan(column.values).all() or column.values.min() == column.values.max())


def no_characteristic(name: str, column: Column, distribution: Distribution | None) -> str | None:
    """Return why a column seems to identify or date loans rather than describe them."""
    if isinstance(column, Categories):
        rows, distinct = int(np.count_nonzero(column.codes >= 0)), len(column.labels)
        if distinct > 1 and all(_DATE.fullmatch(label) for label in column.labels[:100]):
            return "it holds dates, which new applications will not share"
        is_id = rows >= _FEWEST_ROWS and distinct > rows / 2
    else:
        assert distribution is not None
        values, rows = distribution.values, len(column.values)
        serial = len(values) == rows >= _FEWEST_ROWS and (values == values.round()).all()
        is_id = bool(serial and np.ptp(values) < 2 * rows)
        distinct = len(values)
    if is_id or (_ID_NAME.search(name) and distinct > rows / 2):
        return "it looks like an id, with a different value in most rows"
    return None


def copies(columns: Mapping[str, Column]) -> dict[str, str]:
    """Return, for each column that repeats an earlier one in other units or words, that one."""
    heads = {name: _pattern(column, slice(200)).tobytes() for name, column in columns.items()}
    shared = Counter(heads.values())
    found, originals = {}, dict[bytes, str]()
    for name in (name for name in columns if shared[heads[name]] > 1):
        digest = hashlib.sha256(_pattern(columns[name], slice(None)).tobytes()).digest()
        if originals.setdefault(digest, name) != name:
            found[name] = originals[digest]
    return found


def _pattern(column: Column, rows: slice) -> np.typing.NDArray[np.float64]:
    """Return what is left of a column without its unit, origin and labels."""
    if isinstance(column, Categories):
        _, first, index = np.unique(column.codes[rows], return_index=True, return_inverse=True)
        return first[index].astype(float)
    values = column.values[rows]
    known = values[~np.isnan(values)]
    moved = values - (known[0] if len(known) else 0)
    largest = moved[np.nan_to_num(np.abs(moved)).argmax()]
    return np.nan_to_num((moved / (largest or 1)).round(7), nan=2.0) + 0.0


def special_codes(distribution: Distribution) -> tuple[float, ...]:
    """Return the values that seem to be codes rather than amounts.

    Those are a few negative whole numbers under a quantity that is otherwise never negative,
    and runs of nines far outside the other values.
    """
    values = distribution.values
    negative = values[values < 0]
    codes: list[float] = []
    if len(negative) <= min(5, (len(values) - len(negative)) / 2):
        codes = negative.tolist() if (negative == negative.round()).all() else []
    ends = {*values[:4].tolist(), *values[-4:].tolist()}
    nines = [value for value in ends if _NINES.fullmatch(number_text(value))]
    rest = distribution.without((*nines, *codes)).values
    if len(rest) > 1:
        margin = np.ptp(rest) / 4
        codes += [value for value in nines if not rest[0] - margin <= value <= rest[-1] + margin]
    return tuple(sorted(set(codes)))


def gives_away_target(binned: Binned) -> bool:
    """Say whether the bins alone part goods from bads better than anything known in advance."""
    bads = binned.bads
    if not binned.binary or min(bads.sum(), binned.sums.sum()) < 20:
        return False
    certain = bads[(bads >= 20) & (bads >= 0.99 * binned.counts)].sum()
    power = auc(ScoreCounts.from_totals(binned.woe, binned.sums, bads)) or 0.0
    return bool(power >= _LEAK_AUC or certain >= _LEAK_SHARE_OF_BADS * bads.sum())
