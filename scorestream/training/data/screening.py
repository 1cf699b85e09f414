"""A first look at each column: ids, dates, constants, copies and leaks of the target."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from scorestream.reports import ScoreCounts, auc
from scorestream.scoring.protected import is_birth_date, protected_hint
from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import CategoryColumn, Column, Distribution, Floats

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|ssn|index|unnamed: 0)$)|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|dt|year|yr|vintage|timestamp)($|[\W_])|_at$)|Date")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}[- ]?q[1-4]"
    rf"|(\d\d?[- ]?)?{_MONTH}[- ]?\d\d(\d\d)?)([ T].*)?",
    re.IGNORECASE,
)
# From 1980 to about 2060: as years, as a spreadsheet's days, and as Unix seconds and milliseconds.
_DATE_RANGES = ((1980, 2060), (29_000, 59_000), (3e8, 3e9), (3e11, 3e12))
# With fewer rows, a column of different values is no sign of an id.
_FEWEST_ROWS_FOR_ID = 30
_LEAK_AUC = 0.95
_LEAK_SHARE_OF_BADS = 0.25
_FEWEST_LOANS_FOR_LEAK = 20


def is_constant(column: Column) -> bool:
    if isinstance(column, CategoryColumn):
        return bool(column.codes.min() == column.codes.max())
    return bool(np.isnan(column.values).all() or column.values.min() == column.values.max())


def id_or_date(name: str, column: Column, distribution: Distribution | None) -> str | None:
    """Return why a column seems to identify or date loans rather than describe them."""
    if isinstance(column, CategoryColumn):
        rows = int(np.count_nonzero(column.codes >= 0))
        distinct = len(column.labels)
        is_date = distinct > 1 and all(map(_DATE.fullmatch, column.labels[:100]))
        is_id = rows >= _FEWEST_ROWS_FOR_ID and distinct > rows / 2
    else:
        assert distribution is not None
        values = distribution.values
        rows = len(column.values)
        distinct = len(values)
        is_date = distinct > 1 and _are_dates(name, distribution)
        is_unique = distinct == rows >= _FEWEST_ROWS_FOR_ID
        is_id = bool(is_unique and distribution.is_whole and np.ptp(values) < 2 * rows)
    if is_date:
        return "it holds dates, which new applications will not share"
    if is_id or (_ID_NAME.search(name) and distinct > rows / 2):
        return "it looks like an id, with a different value in most rows"
    return None


def _are_dates(name: str, distribution: Distribution) -> bool:
    """Say whether all the numbers read as 202403 or 20240331, or as dates under a date's name."""
    values = distribution.values
    if _DATE_NAME.search(name) and any(a <= values[0] and values[-1] <= b for a, b in _DATE_RANGES):
        return True
    if not distribution.is_whole:
        return False
    if values[0] >= 19_000_000:
        values, days = np.divmod(values, 100)
        if days.min() < 1 or days.max() > 31:
            return False
    years, months = np.divmod(values, 100)
    return bool(years[0] >= 1900 and years[-1] <= 2100 and 1 <= months.min() <= months.max() <= 12)


def is_age(name: str) -> bool:
    """Say whether a column's name suggests the applicant's age, and not a date of birth."""
    return protected_hint(name) == "age" and not is_birth_date(name)


def protected(name: str, column: Column) -> str | None:
    """Return why fair-lending law seems to keep a column out. An age in years may be scored."""
    ground = protected_hint(name)
    if ground is None:
        return None
    if ground != "age":
        return f"it looks like {ground}, which is protected under fair-lending law"
    if is_birth_date(name) or isinstance(column, CategoryColumn):
        return "it looks like age, which is protected, and is scored only as a number of years"
    return None


def copies(columns: Mapping[str, Column]) -> dict[str, str]:
    """Return, for each column that repeats an earlier one in other units or words, that one."""
    heads = {name: _pattern(column, slice(200)).tobytes() for name, column in columns.items()}
    sharing = Counter(heads.values())
    originals: dict[bytes, str] = {}
    found = {}
    for name in (name for name in columns if sharing[heads[name]] > 1):
        digest = hashlib.sha256(_pattern(columns[name], slice(None)).tobytes()).digest()
        if originals.setdefault(digest, name) != name:
            found[name] = originals[digest]
    return found


def _pattern(column: Column, rows: slice) -> Floats:
    """Return what is left of a column without its unit, origin and labels."""
    if isinstance(column, CategoryColumn):
        _, first, index = np.unique(column.codes[rows], return_index=True, return_inverse=True)
        return first[index].astype(float)
    values = column.values[rows]
    known = values[~np.isnan(values)]
    moved = values - (known[0] if len(known) else 0)
    largest = moved[np.nan_to_num(np.abs(moved)).argmax()]
    return np.nan_to_num((moved / (largest or 1)).round(7), nan=2.0) + 0.0


def gives_away_target(binned: Binned) -> bool:
    """Say whether the bins alone part goods from bads better than anything known in advance."""
    bads = binned.bads
    if not binned.binary or min(bads.sum(), binned.sums.sum()) < _FEWEST_LOANS_FOR_LEAK:
        return False
    is_certain = (bads >= _FEWEST_LOANS_FOR_LEAK) & (bads >= 0.99 * binned.counts)
    power = auc(ScoreCounts.from_totals(binned.woe, binned.sums, bads)) or 0.0
    return bool(power >= _LEAK_AUC or bads[is_certain].sum() >= _LEAK_SHARE_OF_BADS * bads.sum())
