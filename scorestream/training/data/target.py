"""From columns to loans: which are bad, and what each weighs."""

import re
from dataclasses import dataclass

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.training.data.bins import number_text
from scorestream.training.data.columns import Categories, Column, Floats, Loans, Numbers, folded
from scorestream.training.notes import Notes
from scorestream.training.options import Options

_BAD_WORDS = re.compile(
    r"(?<![a-z])(bad|default|charged?.?off|delinq|fraud|npl|dpd)|违约|違約|坏|壞"
)
_GOOD_WORDS = re.compile(
    r"good|paid|approv|accept|creditab|worthy|(?<![a-z])(no[nt]?|ok)(?![a-z])|好"
)
_YES_AND_NO = {("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y")}
_MOST_LISTED = 6


@dataclass(frozen=True)
class Classes:
    """The target's two values, as they are compared."""

    good: str
    bad: str


def find_classes(column: Column, options: Options, notes: Notes) -> Classes | None:
    """Return the good and the bad value, or None for the numeric target of a linear loss."""
    name = options.target
    values = _distinct(column)
    if len(values) < 2:
        raise ScorestreamError(
            f"{name} has {'only one class' if values else 'no values'}; "
            "training needs both good and bad loans"
        )
    if options.loss == "linear" and options.bad is None and isinstance(column, Numbers):
        if len(values) > 2:
            return None
    elif len(values) > 2:
        listed = f" ({', '.join(values)})" if len(values) <= _MOST_LISTED else ""
        raise ScorestreamError(
            f"{name} has more than two values{listed}. Give each loan a good or a bad value, or "
            "leave its target empty; for a numeric target use --loss linear without --bad"
        )
    bad = _obvious_bad(name, values) if options.bad is None else _comparable(str(options.bad))
    if bad is None:
        raise ScorestreamError(
            f"It is unclear which value of {name} is bad; give --bad {' or --bad '.join(values)}"
        )
    if bad not in values:
        raise ScorestreamError(
            f"No loan has the bad value {options.bad} in {name}, which holds {' and '.join(values)}"
        )
    if options.bad is None:
        notes.tell(f"Taking {name} = {bad} as bad; give --bad if it is not")
    return Classes(good=values[1 - values.index(bad)], bad=bad)


def _comparable(text: str) -> str:
    try:
        return number_text(float(text))
    except ValueError:
        return folded(text)


def _distinct(column: Column) -> list[str]:
    """Return the column's values, or enough of them to tell that there are too many."""
    if isinstance(column, Categories):
        return sorted({_comparable(label) for label in column.labels[: _MOST_LISTED + 1]})
    known = np.unique(column.values[~np.isnan(column.values)])
    return [number_text(value) for value in known[: _MOST_LISTED + 1]]


def _obvious_bad(name: str, values: list[str]) -> str | None:
    if tuple(values) in _YES_AND_NO:
        says_bad = values[1] == "1" or _BAD_WORDS.search(folded(name))
        return values[1] if says_bad and not _GOOD_WORDS.search(folded(name)) else None
    named = [v for v in values if _BAD_WORDS.search(v) and not _GOOD_WORDS.search(v)]
    return named[0] if len(named) == 1 else None


def to_loans(
    columns: dict[str, Column], options: Options, classes: Classes | None, notes: Notes, role: str
) -> Loans:
    """Take the target and the weight out of the columns, and drop the rows that do not count."""
    target = _target(columns.pop(options.target), options.target, classes, role)
    weight = np.ones(len(target))
    if options.weight is not None:
        weight = _weights(columns.pop(options.weight), options.weight, role)
    loans = Loans(columns, target, weight, binary=classes is not None)
    if unknown := np.count_nonzero(np.isnan(target)):
        notes.tell(f"Left out {unknown:,} {role} rows that have no {options.target}")
    counted = ~np.isnan(target) & (weight > 0)
    if not counted.all():
        loans = loans.take(np.flatnonzero(counted))
    if not counted.any() or loans.target.min() == loans.target.max():
        raise ScorestreamError(
            f"The {role} rows that count have only one class in {options.target}; "
            "both good and bad loans are needed"
        )
    if _are_counts(loans.weight):
        return loans
    notes.tell(
        f"The {role} weights do not look like counts of loans, so they are scaled to average 1"
    )
    return Loans(loans.columns, loans.target, loans.weight / loans.weight.mean(), loans.binary)


def _are_counts(weight: Floats) -> bool:
    """Amounts of money taken for counts would make every accident of the sample significant."""
    amounts = len(weight) >= 100 and weight.min() >= 10
    return not amounts and bool((weight == weight.round()).all())


def _target(column: Column, name: str, classes: Classes | None, role: str) -> Floats:
    if classes is None:
        assert isinstance(column, Numbers)
        return column.values
    meanings = {classes.good: 1.0, classes.bad: 0.0}
    if isinstance(column, Numbers):
        values = np.unique(column.values)
        codes = np.searchsorted(values, column.values)
        labels = [number_text(value) for value in values if not np.isnan(value)]
    else:
        codes, labels = column.codes.astype(np.intp), list(map(_comparable, column.labels))
    if not meanings.keys() >= set(labels):
        raise ScorestreamError(
            f"The {role} rows' {name} has values other than {classes.good} and {classes.bad}"
        )
    return np.array([*(meanings[label] for label in labels), np.nan])[codes]


def _weights(column: Column, name: str, role: str) -> Floats:
    assert isinstance(column, Numbers)
    wrong = ~(column.values >= 0)
    if wrong.any():
        raise ScorestreamError(
            f"The weight {name} is empty or negative in {role} data row {wrong.argmax() + 1}"
        )
    return column.values
