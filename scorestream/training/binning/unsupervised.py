"""Bins made without looking at the target."""

import math

import numpy as np

from scorestream.training.data.columns import CategoryColumn, Distribution, Floats

# A category needs this many loans to be named in a model. Rarer ones are "any other".
_FEWEST_IN_CATEGORY = 5
# No candidate range is smaller than this share of the loans, or than ten loans.
_SMALLEST_SHARE = 0.005


def roundest(low: float, high: float) -> float:
    """Return the number of fewest digits that is at least `low` and below `high`."""
    if low <= 0 < high:
        return 0.0
    first = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(first, max(first - 16, -300), -1):
        for step in (10, 5):
            units = math.ceil(low / (step * 10.0 ** (exponent - 1)) - 1e-9) * step
            candidate = float(f"{units}e{exponent - 1}")
            if low <= candidate < high:
                return candidate
    return low


def equal_frequency(distribution: Distribution, count: int) -> tuple[float, ...]:
    """Return cuts that give each range about the same weight. Ties may leave fewer ranges."""
    values = distribution.values
    reached = distribution.counts.cumsum()
    if len(values) < 2:
        return ()
    goals = reached[-1] * np.arange(1, count) / count
    ends = np.unique(np.searchsorted(reached, goals * (1 - 1e-12)).clip(max=len(values) - 2))
    return tuple(roundest(float(values[end]), float(values[end + 1])) for end in ends)


def equal_width(distribution: Distribution, count: int) -> tuple[float, ...]:
    """Return evenly spaced cuts. An empty range is merged into the next."""
    values = distribution.values
    if len(values) < 2:
        return ()
    even = np.linspace(values[0], values[-1], count + 1)[1:-1]
    # Each is rounded within a thousandth of a range, so that it can be read.
    slack = float(values[-1] - values[0]) / count / 1000
    cuts = np.array([roundest(cut - slack, cut + slack) for cut in even.tolist()])
    below, first = np.unique(np.searchsorted(values, cuts, side="right"), return_index=True)
    return tuple(cuts[first[(below > 0) & (below < len(values))]].tolist())


def candidate_cuts(distribution: Distribution, count: int) -> tuple[float, ...]:
    """Return round cuts for about `count` narrow ranges, which are narrowest in the tails."""
    values = distribution.values
    reached = distribution.counts.cumsum()
    if len(values) < 2:
        return ()
    total = float(reached[-1])
    smallest = min(max(10.0, total * _SMALLEST_SHARE), total / 10)
    even = np.arange(1, count) / count
    goals = total * (even + (1 - np.cos(np.pi * even)) / 2) / 2
    if len(values) <= count:
        goals = reached[:-1]
    slack = 0.0 if len(values) <= count else total / count / 5
    firsts = np.searchsorted(reached, goals - slack).clip(max=len(values) - 2)
    lasts = np.searchsorted(reached, goals + slack).clip(max=len(values) - 2)
    cuts = tuple(map(roundest, values[firsts].tolist(), values[lasts + 1].tolist()))
    return without_thin_ranges(distribution, cuts, smallest)


def without_thin_ranges(
    distribution: Distribution, cuts: tuple[float, ...], smallest: float
) -> tuple[float, ...]:
    """Return those of the cuts that leave every range at least this weight."""
    reached = np.append(0, distribution.counts.cumsum())
    kept = []
    done = 0.0
    for cut in cuts:
        below = float(reached[np.searchsorted(distribution.values, cut, side="right")])
        if min(below - done, reached[-1] - below) >= smallest:
            kept.append(cut)
            done = below
    return tuple(kept)


def common_categories(column: CategoryColumn, weight: Floats, most: int) -> tuple[tuple[str], ...]:
    """Return a group of one for each category that is common enough to learn from."""
    counts = np.bincount(column.codes + 1, weight, len(column.labels) + 1)[1:]
    common = [
        (-counts[code], column.labels[code])
        for code in np.flatnonzero(counts >= _FEWEST_IN_CATEGORY)
    ]
    return tuple(sorted((label,) for _, label in sorted(common)[:most]))
