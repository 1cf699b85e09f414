"""From columns to loans: which are bad, and what each weighs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.tables.labels import TargetLabels, is_missing_marker, target_labels
from scorestream.training.data.bins import number_text
from scorestream.training.data.columns import (
    CategoryColumn,
    Column,
    Floats,
    Integers,
    NumberColumn,
    PastLoans,
)
from scorestream.training.notes import Notes
from scorestream.training.options import Label, Options


def find_labels(column: Column, options: Options, notes: Notes) -> TargetLabels | None:
    """Return the good and the bad values, or None for the numeric target of a linear loss."""
    name = options.target
    bad = _listed(options.bad)
    good = _listed(options.good)
    values, _ = _coded(column)
    if len(values) < 2:
        raise ScorestreamError(
            f"{name} has {'only one class' if values else 'no values'}; "
            "training needs both good and bad loans"
        )
    is_quantity = isinstance(column, NumberColumn) and len(values) > 2
    if options.loss == "linear" and is_quantity and not (bad or good):
        return None
    labels = target_labels(values, name, bad, good)
    if not bad:
        notes.tell(f"Taking {name} = {' or '.join(labels.bad)} as bad; give --bad if it is not")
    return labels


def to_loans(
    columns: dict[str, Column],
    options: Options,
    labels: TargetLabels | None,
    notes: Notes,
    role: str,
) -> PastLoans:
    """Take the target and the weight out of the columns, and drop the rows that do not count.

    `role` is "training" or "test", for messages.
    """
    target = _target(columns.pop(options.target), options, labels, role)
    weight = np.ones(len(target))
    if options.weight is not None:
        weight = checked_weights(columns.pop(options.weight), options.weight, role)
    loans = PastLoans(columns, target, weight, binary=labels is not None)
    if unknown := np.count_nonzero(np.isnan(target)):
        lack = "is neither good nor bad" if labels else "is empty"
        notes.tell(f"Left out {unknown:,} {role} rows whose {options.target} {lack}")
    counted = ~np.isnan(target) & (weight > 0)
    if not counted.all():
        loans = loans.take(np.flatnonzero(counted))
    if not counted.any() or loans.target.min() == loans.target.max():
        raise ScorestreamError(
            f"The {role} rows that count have only one class in {options.target}; "
            "both good and bad loans are needed"
        )
    if options.weight is None or options.weight_kind == "count":
        return loans
    return _as_sample(loans, balance_classes=options.loss == "logistic")


def checked_weights(column: Column, name: str, role: str) -> Floats:
    """Return a column of weights, none of which may be empty or negative."""
    assert isinstance(column, NumberColumn)
    wrong = ~(column.values >= 0)
    if wrong.any():
        raise ScorestreamError(
            f"The weight {name} is empty or negative in {role} data row {wrong.argmax() + 1}"
        )
    return column.values


def _as_sample(loans: PastLoans, balance_classes: bool) -> PastLoans:
    """Scale sampling weights to the evidence that the rows hold, whatever their unit."""
    if not balance_classes:
        unit = loans.total / _effective_size(loans.weight)
        return replace(loans, weight=loans.weight / unit, weight_unit=unit)
    goods = loans.weight[loans.target == 1]
    bads = loans.weight[loans.target == 0]
    good_size = _effective_size(goods)
    bad_size = _effective_size(bads)
    # The variance of a log odds ratio goes with 1 / goods + 1 / bads.
    unit = float((1 / good_size + 1 / bad_size) / (1 / goods.sum() + 1 / bads.sum()))
    return replace(
        loans,
        weight=loans.weight / unit,
        weight_unit=unit,
        good_factor=good_size * unit / float(goods.sum()),
        bad_factor=bad_size * unit / float(bads.sum()),
    )


def _effective_size(weight: Floats) -> float:
    """Return Kish's number of equally weighted rows that would tell as much."""
    relative = weight / weight.max()
    return float(relative.sum() ** 2 / (relative @ relative))


def _listed(labels: Label | Sequence[Label] | None) -> list[Label]:
    if labels is None:
        return []
    return [labels] if isinstance(labels, str) or not isinstance(labels, Sequence) else [*labels]


def _coded(column: Column) -> tuple[list[str], Integers]:
    """Return the distinct values, and for each row an index that is past them if it is empty."""
    if isinstance(column, CategoryColumn):
        return column.labels, column.codes
    values = np.unique(column.values)
    texts = [number_text(value) for value in values[~np.isnan(values)].tolist()]
    return texts, np.searchsorted(values, column.values)


def _target(column: Column, options: Options, labels: TargetLabels | None, role: str) -> Floats:
    if labels is None:
        assert isinstance(column, NumberColumn)
        return column.values
    values, codes = _coded(column)
    meanings = list(map(labels.is_bad, values))
    strange = (v for v, is_bad in zip(values, meanings, strict=True) if is_bad is None)
    both_given = _listed(options.good) and _listed(options.bad)
    if not both_given and not all(map(is_missing_marker, strange)):
        raise ScorestreamError(
            f"The {role} rows' {options.target} has values other than "
            f"{' and '.join([*labels.good, *labels.bad])}; give --good and --bad to leave them out"
        )
    is_good = [np.nan if is_bad is None else float(not is_bad) for is_bad in meanings]
    return np.array([*is_good, np.nan])[codes]
