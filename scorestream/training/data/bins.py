"""Bins, and the loans in them. Every variable's bins end with "other" and then "missing"."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from scorestream.training.data.columns import (
    Categories,
    Column,
    Floats,
    Integers,
    Loans,
    Numbers,
    folded,
)

OTHER, MISSING = -2, -1
_BLOCK = 65_536


def number_text(value: float) -> str:
    """Return the shortest text that reads back as the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def value_text(value: str | float) -> str:
    return value if isinstance(value, str) else number_text(value)


@dataclass(frozen=True)
class Ranges:
    """The ranges (a, b] between `cuts`, then a bin for each special value. "Other" stays empty."""

    cuts: tuple[float, ...]
    special: tuple[float, ...] = ()

    @property
    def ordinary(self) -> int:
        """How many bins come before the special ones."""
        return len(self.cuts) + 1

    @property
    def size(self) -> int:
        return self.ordinary + len(self.special) + 2

    def labels(self) -> list[str]:
        cuts = [number_text(cut) for cut in self.cuts]
        between = [f"({low}, {high}]" for low, high in pairwise(cuts)]
        ranges = [f"<= {cuts[0]}", *between, f"> {cuts[-1]}"] if cuts else ["any number"]
        special = [f"special {number_text(value)}" for value in self.special]
        return [*ranges, *special, "other", "missing"]

    def assign(self, column: Column) -> Integers:
        assert isinstance(column, Numbers)
        index = np.zeros(len(column.values), np.min_scalar_type(self.size))
        # For so few cuts, comparing a cached block with each beats a binary search.
        for start in range(0, len(index), _BLOCK):
            values, found = column.values[start : start + _BLOCK], index[start : start + _BLOCK]
            for cut in self.cuts:
                found += (values > cut).view(np.uint8)
        for position, value in enumerate(self.special, self.ordinary):
            index[column.values == value] = position
        index[np.isnan(column.values)] = self.size - 1
        return index

    def merged(self, parts: list[list[int]]) -> "Ranges":
        """Return the bins in which each part, a run of neighbouring ranges, is one."""
        return Ranges(tuple(self.cuts[part[-1]] for part in parts[:-1]), self.special)


@dataclass(frozen=True)
class Groups:
    """A bin for each group of categories. A category in no group is "other"."""

    groups: tuple[tuple[str | float, ...], ...]

    @property
    def ordinary(self) -> int:
        return len(self.groups)

    @property
    def size(self) -> int:
        return self.ordinary + 2

    def labels(self) -> list[str]:
        return [*(", ".join(map(value_text, group)) for group in self.groups), "other", "missing"]

    def assign(self, column: Column) -> Integers:
        other, missing = self.size + OTHER, self.size + MISSING
        kind = np.min_scalar_type(self.size)
        if isinstance(column, Categories):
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
    def of(cls, bins: Bins, name: str, loans: Loans) -> "Binned":
        index = bins.assign(loans.columns[name])
        wide = index.astype(np.intp)
        counts = np.bincount(wide, loans.weight, bins.size).astype(float)
        sums = np.bincount(wide, loans.weight * loans.target, bins.size).astype(float)
        return cls(bins, index, counts, sums, loans.binary)

    def merged(self, parts: list[list[int]]) -> "Binned":
        """Return the same loans with each part, a list of ordinary bins, made one."""
        bins = self.bins.merged(parts)
        moved = np.arange(self.bins.size) + bins.size - self.bins.size
        for position, part in enumerate(parts):
            moved[part] = position
        counts, sums = (np.bincount(moved, x).astype(float) for x in (self.counts, self.sums))
        index = moved.astype(self.index.dtype).take(self.index)
        return Binned(bins, index, counts, sums, self.binary)

    @property
    def shares(self) -> Floats:
        return self.counts / float(self.counts.sum())

    @property
    def bads(self) -> Floats:
        return self.counts - self.sums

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
            goods, bads = (x[filled] + 0.5 * self.pure[filled] for x in (self.sums, self.bads))
            woe[filled] = np.log(goods / self.sums.sum()) - np.log(bads / self.bads.sum())
        else:
            overall = self.sums.sum() / self.counts.sum()
            woe[filled] = self.sums[filled] / self.counts[filled] - overall
        return woe

    @property
    def information_value(self) -> float | None:
        if not self.binary:
            return None
        return float((self.sums / self.sums.sum() - self.bads / self.bads.sum()) @ self.woe)
