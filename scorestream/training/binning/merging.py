"""Merging narrow bins into few, so as to lose the least of the fitted weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scorestream.training.data.columns import Floats

Parts = list[list[int]]


@dataclass(frozen=True)
class Partitions:
    """The best way to make 1, 2, ... runs of some bins, and the squared error of each."""

    parts: list[Parts]
    errors: Floats

    @classmethod
    def of(cls, weights: Floats, masses: Floats, order: list[int], most: int) -> "Partitions":
        """Find them by dynamic programming, over the bins taken in this order."""
        if not order:
            return cls([[]], np.zeros(1))
        sums = (np.append(0, (masses[order] * weights[order] ** n).cumsum()) for n in range(3))
        mass, first, second = (x[None, :] - x[:, None] for x in sums)
        within = np.where(mass > 0, second - first**2 / np.where(mass > 0, mass, 1), np.inf)
        best, starts = within[0], [np.zeros(len(within), np.intp)]
        parts, errors = [[order]], [best[-1]]
        for _ in range(1, min(most, len(order))):
            options = best[:, None] + within
            best = options.min(axis=0)
            starts.append(options.argmin(axis=0))
            end, runs = len(order), []
            for start in reversed(starts):
                runs.append(order[start[end] : end])
                end = start[end]
            parts.append(runs[::-1])
            errors.append(best[-1])
        return cls(parts, np.array(errors))

    def at_price(self, price: float, fewest: int) -> Parts:
        """Return the best partition when each bin costs this much error."""
        costs = self.errors + price * np.arange(len(self.errors))
        skipped = min(fewest, len(costs)) - 1
        return self.parts[skipped + int(costs[skipped:].argmin())]


def within_budget(
    partitions: Mapping[str, Partitions], extra: Mapping[str, int], price: float, mean: float
) -> float:
    """Return the least price, from this one up, at which variables have `mean` bins on average.

    `extra` is how many bins each has besides. One that ends with a single run is not counted.
    """
    while True:
        runs = {name: len(options.at_price(price, 1)) for name, options in partitions.items()}
        sizes = [count + extra[name] for name, count in runs.items() if count > 1]
        if sum(sizes) <= mean * len(sizes) or max(runs.values(), default=0) <= 3:
            return price
        price *= 1.05
