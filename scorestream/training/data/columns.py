"""The columns of a table of past loans, as arrays: numbers, or categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]


def folded(text: str) -> str:
    """Return text as it is compared: apart from letter case and surrounding space."""
    return text.strip().casefold()


@dataclass(frozen=True)
class Numbers:
    """NaN is missing. `missing_words` are the words, such as NA, that stood for it."""

    values: Floats
    missing_words: tuple[str, ...] = ()

    def take(self, rows: Integers) -> "Numbers":
        return Numbers(self.values[rows], self.missing_words)


@dataclass(frozen=True)
class Categories:
    """Each code is an index into `labels`, or -1 for missing."""

    codes: Integers
    labels: list[str]

    def take(self, rows: Integers) -> "Categories":
        return Categories(self.codes[rows], self.labels)


Column = Numbers | Categories


@dataclass(frozen=True)
class Loans:
    """Past loans. With a good or bad outcome, `target` is 1 for good and 0 for bad."""

    columns: dict[str, Column]
    target: Floats
    weight: Floats
    binary: bool

    @cached_property
    def total(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def mean(self) -> float:
        return float(self.weight @ self.target) / self.total

    @cached_property
    def variance(self) -> float:
        return float(self.weight @ (self.target - self.mean) ** 2) / self.total

    def take(self, rows: Integers) -> "Loans":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Loans(columns, self.target[rows], self.weight[rows], self.binary)


@dataclass(frozen=True)
class Distribution:
    """The distinct values of a numeric column, ascending, and the weight of each."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, column: Numbers, weight: Floats) -> "Distribution":
        known = ~np.isnan(column.values)
        if weight.min() == weight.max():  # Sorting values is much faster than sorting rows.
            values, repeats = np.unique(column.values[known], return_counts=True)
            return cls(values, repeats * weight[0])
        values, index = np.unique(column.values[known], return_inverse=True)
        return cls(values, np.bincount(index, weight[known]).astype(float))

    def without(self, special: tuple[float, ...]) -> "Distribution":
        if not special:
            return self
        ordinary = ~np.isin(self.values, special)
        return Distribution(self.values[ordinary], self.counts[ordinary])
