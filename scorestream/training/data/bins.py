"""Bins, and the loans in them. Each variable's last two are "any other" and "missing"."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np

from scorestream.training.data.columns import (
    CategoryColumn,
    Column,
    Floats,
    Integers,
    NumberColumn,
    PastLoans,
    folded,
)

OTHER = -2
MISSING = -1
_LAST_LABELS = ("any other", "missing")
_BLOCK = 65_536


def number_text(value: float) -> str:
    """Return the shortest text that reads back as the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def value_text(value: str | float) -> str:
    return value if isinstance(value, str) else number_text(value)


@dataclass(frozen=True)
class Ranges:
    """The ranges (a, b] between `cuts`, then a bin for each special value. "Any other" is empty."""

    cuts: tuple[float, ...]
    special: tuple[float, ...] = ()
    never_negative: bool = False
    """If so, a negative number that is no special value counts as missing."""
    is_count: bool = False
    """Whether the training loans had only small whole numbers, which the labels then name."""

    @property
    def ordinary(self) -> int:
        """How many bins come before the special ones."""
        return len(self.cuts) + 1

    @property
    def size(self) -> int:
        return self.ordinary + len(self.special) + 2

    def labels(self) -> list[str]:
        ranges = starmap(self._label, pairwise([-math.inf, *self.cuts, math.inf]))
        special = [f"special {number_text(value)}" for value in self.special]
        return [*ranges, *special, *_LAST_LABELS]

    def _label(self, low: float, high: float) -> str:
        if math.isinf(high):
            return "any number" if math.isinf(low) else f"> {number_text(low)}"
        if math.isinf(low):
            return "0" if self.never_negative and high == 0 else f"<= {number_text(high)}"
        if self.is_count and low % 1 == high % 1 == 0:
            first = "" if low + 1 == high else f"{number_text(low + 1)} to "
            return first + number_text(high)
        return f"> {number_text(low)} and <= {number_text(high)}"

    def assign(self, column: Column) -> Integers:
        assert isinstance(column, NumberColumn)
        index = np.zeros(len(column.values), np.min_scalar_type(self.size))
        # For so few cuts, comparing a cached block with each beats a binary search.
        for start in range(0, len(index), _BLOCK):
            values = column.values[start : start + _BLOCK]
            found = index[start : start + _BLOCK]
            for cut in self.cuts:
                found += (values > cut).view(np.uint8)
        least = 0 if self.never_negative else -math.inf
        index[~(column.values >= least)] = self.size + MISSING
        for position, value in enumerate(self.special, self.ordinary):
            index[column.values == value] = position
        return index

    def merged(self, parts: list[list[int]]) -> "Ranges":
        """Return the bins in which each part, a run of neighbouring ranges, is one."""
        return replace(self, cuts=tuple(self.cuts[part[-1]] for part in parts[:-1]))


@dataclass(frozen=True)
class Groups:
    """A bin for each group of categories. A category in no group is "any other"."""

    groups: tuple[tuple[str | float, ...], ...]

    @property
    def ordinary(self) -> int:
        return len(self.groups)

    @property
    def size(self) -> int:
        return self.ordinary + 2

    def labels(self) -> list[str]:
        return [*(", ".join(map(_category_label, group)) for group in self.groups), *_LAST_LABELS]

    def assign(self, column: Column) -> Integers:
        other = self.size + OTHER
        missing = self.size + MISSING
        kind = np.min_scalar_type(self.size)
        if isinstance(column, CategoryColumn):
            where = {folded(str(v)): i for i, group in enumerate(self.groups) for v in group}
            by_code = [*(where.get(folded(label), other) for label in column.labels), missing]
            return np.array(by_code, kind)[column.codes]
        index = np.where(np.isnan(column.values), missing, other).astype(kind)
        for position, group in enumerate(self.groups):
            index[np.isin(column.values, np.array(group))] = position
        return index

    def merged(self, parts: list[list[int]]) -> "Groups":
        joined = ((value for i in part for value in self.groups[i]) for part in parts)
        return Groups(tuple(tuple(sorted(values, key=value_text)) for values in joined))


def _category_label(value: str | float) -> str:
    """Return a category, in quotes if it could be taken for one of the last bins or for a list."""
    text = value_text(value)
    return f'"{text}"' if folded(text) in _LAST_LABELS or ", " in text else text


Bins = Ranges | Groups


@dataclass(frozen=True)
class Binned:
    """Loans in bins: each loan's bin, and per bin the weight and the weighted sum of the target."""

    bins: Bins
    index: Integers
    counts: Floats
    sums: Floats
    binary: bool

    @classmethod
    def of(cls, bins: Bins, name: str, loans: PastLoans) -> "Binned":
        index = bins.assign(loans.columns[name])
        wide = index.astype(np.intp)
        counts = np.bincount(wide, loans.weight, bins.size).astype(float)
        sums = np.bincount(wide, loans.weighted_target, bins.size).astype(float)
        return cls(bins, index, counts, sums, loans.binary)

    def merged(self, parts: list[list[int]]) -> "Binned":
        """Return the same loans with each part, a list of ordinary bins, made one."""
        bins = self.bins.merged(parts)
        moved = np.arange(self.bins.size) + bins.size - self.bins.size
        for position, part in enumerate(parts):
            moved[part] = position
        counts = np.bincount(moved, self.counts).astype(float)
        sums = np.bincount(moved, self.sums).astype(float)
        index = moved.astype(self.index.dtype).take(self.index)
        return Binned(bins, index, counts, sums, self.binary)

    @property
    def shares(self) -> Floats:
        return self.counts / float(self.counts.sum())

    @property
    def bads(self) -> Floats:
        return self.counts - self.sums

    @property
    def means(self) -> Floats:
        """Per bin, the share of goods or the mean of a numeric target, and 0 where it is empty."""
        return self.sums / np.where(self.counts > 0, self.counts, 1)

    @property
    def pure(self) -> np.typing.NDArray[np.bool_]:
        """The bins whose loans are all good or all bad."""
        one_class = (self.sums == 0) | (self.bads == 0)
        return np.asarray(one_class & (self.counts > 0) & self.binary)

    @cached_property
    def woe(self) -> Floats:
        """Per bin, ln(share of goods / share of bads), and 0 where it is empty.

        A bin of one class gets half a loan more of each. For a numeric target, this is the
        bin's mean less the overall mean.
        """
        filled = self.counts > 0
        woe = np.zeros(self.bins.size)
        if self.binary:
            goods = (self.sums + 0.5 * self.pure)[filled]
            bads = (self.bads + 0.5 * self.pure)[filled]
            woe[filled] = np.log(goods / self.sums.sum()) - np.log(bads / self.bads.sum())
        else:
            overall = self.sums.sum() / self.counts.sum()
            woe[filled] = self.means[filled] - overall
        return woe

    @property
    def information_value(self) -> float | None:
        if not self.binary:
            return None
        return float((self.sums / self.sums.sum() - self.bads / self.bads.sum()) @ self.woe)
