"""Merging narrow bins into few, so as to lose the least of the fitted weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from scorestream.training.data.columns import Floats

Parts = list[list[int]]
"""For each merged bin, the narrow bins that it is made of."""


@dataclass(frozen=True)
class Partitions:
    """The best way to make 1, 2, ... runs of some bins, and the squared error of each."""

    parts: list[Parts]
    errors: Floats

    @classmethod
    def of(
        cls, weights: Floats, masses: Floats, sizes: Floats, order: list[int], most: int
    ) -> "Partitions":
        """Find them by dynamic programming, over the bins taken in this order.

        `masses` weigh the errors. Of two runs or more, each has `sizes` that add up to at least 1.
        """
        if not order:
            return cls([[]], np.zeros(1))

        def run_totals(per_bin: Floats) -> Floats:
            """Return at [i, j] the total of the bins from i up to but not including j."""
            reached = np.append(0, per_bin[order].cumsum())
            return np.asarray(reached[None, :] - reached[:, None])

        mass = run_totals(masses)
        mean_squares = run_totals(masses * weights) ** 2 / np.where(mass > 0, mass, 1)
        run_errors = run_totals(masses * weights**2) - mean_squares
        parts = [[order]]
        errors = [run_errors[0, -1]]
        run_errors[(mass <= 0) | (run_totals(sizes) < 1 - 1e-9)] = np.inf
        # For each end: the least error of the runs up to it, and where the last of them starts.
        least = run_errors[0]
        starts = [np.zeros(len(least), np.intp)]
        for _ in range(1, min(most, len(order))):
            options = least[:, None] + run_errors
            least = options.min(axis=0)
            if np.isinf(least[-1]):
                break
            starts.append(options.argmin(axis=0))
            runs: Parts = []
            end = len(order)
            for start in reversed(starts):
                runs.insert(0, order[start[end] : end])
                end = start[end]
            parts.append(runs)
            errors.append(least[-1])
        return cls(parts, np.array(errors))

    def at_price(self, price: float, fewest: int) -> Parts:
        """Return the best partition when each bin costs this much error."""
        costs = self.errors + price * np.arange(len(self.errors))
        skipped = min(fewest, len(costs)) - 1
        return self.parts[skipped + int(costs[skipped:].argmin())]


def price_within_budget(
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
