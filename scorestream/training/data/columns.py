"""The columns of a table of past loans, as arrays: numbers, or categories."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.tables.rows import Cells

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Each thread holds a few arrays as long as the table, and a short pass is not worth starting one.
_THREADS = 2
_FEWEST_ROWS_FOR_THREADS = 50_000


def folded(text: str) -> str:
    """Return text as it is compared: apart from letter case and surrounding space."""
    return text.strip().casefold()


@dataclass(frozen=True)
class NumberColumn:
    """NaN is missing. `missing_words` are the words, such as NA, that stood for it."""

    values: Floats
    missing_words: tuple[str, ...] = ()

    def take(self, rows: Integers) -> "NumberColumn":
        return replace(self, values=self.values[rows])

    def is_missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    def to_arrow(self) -> Cells:
        return pa.array(self.values, from_pandas=True)


@dataclass(frozen=True)
class CategoryColumn:
    """Each code is an index into `labels`, or -1 for a blank or one of the `missing_words`."""

    codes: Integers
    labels: list[str]
    missing_words: tuple[str, ...] = ()

    def take(self, rows: Integers) -> "CategoryColumn":
        return replace(self, codes=self.codes[rows])

    def is_missing(self) -> NDArray[np.bool_]:
        return self.codes < 0

    def to_arrow(self) -> Cells:
        codes: Any = pa.array(self.codes, mask=self.codes < 0)
        return pa.DictionaryArray.from_arrays(codes, pa.array(self.labels, pa.string()))


Column = NumberColumn | CategoryColumn


def stacked(upper: Column, lower: Column) -> Column:
    """Return the rows of one column and then those of another of the same kind."""
    words = tuple(sorted({*upper.missing_words, *lower.missing_words}))
    if isinstance(upper, NumberColumn):
        assert isinstance(lower, NumberColumn)
        return NumberColumn(np.concatenate([upper.values, lower.values]), words)
    assert isinstance(lower, CategoryColumn)
    known = set(map(folded, upper.labels))
    labels = [*upper.labels, *(label for label in lower.labels if folded(label) not in known)]
    positions = {folded(label): position for position, label in enumerate(labels)}
    recoded = np.array([*(positions[folded(label)] for label in lower.labels), -1])
    return CategoryColumn(np.concatenate([upper.codes, recoded[lower.codes]]), labels, words)


@dataclass(frozen=True)
class PastLoans:
    """Loans with a target. If that is `binary`, it is 1 for a good loan and 0 for a bad one.

    Weights are scaled so that a fit is as sure of itself as the rows allow.
    """

    columns: dict[str, Column]
    target: Floats
    weight: Floats
    binary: bool
    weight_unit: float = 1.0
    """What a weight of 1 is in the table's own weights."""
    bad_factor: float = 1.0
    good_factor: float = 1.0
    """These two turn the weights of each class into its `evidence`."""

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def weighted_target(self) -> Floats:
        return self.weight * self.target

    @cached_property
    def bad_weight(self) -> Floats:
        """Each bad loan's weight, and 0 for a good one."""
        return self.weight - self.weighted_target

    @cached_property
    def mean(self) -> float:
        return float(self.weight @ self.target) / self.total

    @cached_property
    def variance(self) -> float:
        return float(self.weight @ (self.target - self.mean) ** 2) / self.total

    @cached_property
    def evidence(self) -> Floats:
        """How many independent loans each row is worth: a good that stands for 20 is still one.

        A logistic fit under these weights differs from one under `weight` in its intercept.
        """
        if self.bad_factor == self.good_factor == 1:
            return self.weight
        return self.weight * np.where(self.target == 1, self.good_factor, self.bad_factor)

    def as_evidence(self) -> "PastLoans":
        """Return the targets alone, weighted by their `evidence`."""
        return PastLoans({}, self.target, self.evidence, self.binary)

    def take(self, rows: Integers) -> "PastLoans":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, target=self.target[rows], weight=self.weight[rows])

    def only(self, names: Iterable[str]) -> "PastLoans":
        """Return the same loans with just these columns."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def to_arrow(self) -> pa.Table:
        """Return the columns as a model scores them."""
        return pa.table({name: column.to_arrow() for name, column in self.columns.items()})


@dataclass(frozen=True)
class Distribution:
    """The distinct values of a numeric column, ascending, and the weight of each."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, column: NumberColumn, weight: Floats) -> "Distribution":
        if weight.min() == weight.max():  # Sorting values is much faster than sorting rows.
            values, repeats = np.unique(column.values, return_counts=True)
            known = ~np.isnan(values)
            return cls(values[known], repeats[known] * weight[0])
        known = ~np.isnan(column.values)
        values, index = np.unique(column.values[known], return_inverse=True)
        return cls(values, np.bincount(index, weight[known]).astype(float))

    def without(self, special: tuple[float, ...]) -> "Distribution":
        if not special:
            return self
        ordinary = ~np.isin(self.values, special)
        return Distribution(self.values[ordinary], self.counts[ordinary])

    @property
    def is_whole(self) -> bool:
        """Whether every value is a whole number."""
        return bool((self.values == self.values.round()).all())


def parallel_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], rows: int
) -> list[Outcome]:
    """Return the work's result for each item, in order. `rows` is how many loans one reads.

    Threads serve, because NumPy and SciPy release the interpreter while they pass over loans.
    """
    if rows < _FEWEST_ROWS_FOR_THREADS:
        return list(map(work, items))
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, items))
