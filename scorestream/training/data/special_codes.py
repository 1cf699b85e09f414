"""Finding the numbers in a column that are codes, such as -9 for "no file", and not amounts."""

import re

import numpy as np

from scorestream.training.data.bins import number_text
from scorestream.training.data.columns import Distribution

_NINES = re.compile(r"-?9{2,}[6-9]|-?99")
_MOST_CODES_AT_AN_END = 5
# A code is given to many applicants, where an extreme amount belongs to one.
_FEWEST_REPEATS = 4


def special_codes(distribution: Distribution) -> tuple[float, ...]:
    """Return the values that seem to be codes, going by the shape of the distribution alone."""
    codes: tuple[float, ...] = ()
    for find in (_negative_codes, _outlying_nines, _far_above, _far_below):
        codes += find(distribution.without(codes))
    return tuple(sorted(codes))


def _negative_codes(distribution: Distribution) -> tuple[float, ...]:
    """Return a few negative whole numbers under a quantity that is otherwise never negative."""
    is_negative = distribution.values < 0
    negative = distribution.values[is_negative]
    others = len(distribution.values) - len(negative)
    if len(negative) > min(_MOST_CODES_AT_AN_END, others / 2):
        return ()
    is_usual = (negative >= -9) | (distribution.counts[is_negative] >= _FEWEST_REPEATS)
    return tuple(negative.tolist()) if (is_usual & (negative == negative.round())).all() else ()


def _outlying_nines(distribution: Distribution) -> tuple[float, ...]:
    """Return values such as 999 or 9998 that lie well outside the others."""
    ends = {*distribution.values[:4].tolist(), *distribution.values[-4:].tolist()}
    nines = tuple(value for value in ends if _NINES.fullmatch(number_text(value)))
    rest = distribution.without(nines).values
    if len(rest) < 2:
        return ()
    margin = np.ptp(rest) / 4
    return tuple(value for value in nines if not rest[0] - margin <= value <= rest[-1] + margin)


def _far_above(distribution: Distribution) -> tuple[float, ...]:
    """Return the repeated whole numbers beyond a gap much wider than all the other values span.

    Zero and round numbers, such as a top credit limit, are amounts wherever they lie.
    """
    values = distribution.values
    for count in range(min(_MOST_CODES_AT_AN_END, len(values) - 3), 0, -1):
        rest = values[:-count]
        far = values[-count:]
        # A few values may well be spaced unevenly, as terms of 3, 6, 12 and 36 months are.
        widths = 2 if len(rest) >= 6 else 10
        is_apart = far[0] - rest[-1] >= widths * (rest[-1] - rest[0])
        is_repeated = distribution.counts[-count:].max() >= _FEWEST_REPEATS
        if is_apart and is_repeated and ((far == far.round()) & (far % 10 != 0)).all():
            return tuple(far.tolist())
    return ()


def _far_below(distribution: Distribution) -> tuple[float, ...]:
    mirrored = Distribution(-distribution.values[::-1], distribution.counts[::-1])
    return tuple(-value for value in _far_above(mirrored))
