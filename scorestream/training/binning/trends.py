"""A variable's own trend: which way risk runs over its ranges, with no other variable in view."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Floats
from scorestream.training.regression.terms import RegressionTerm

# A turn must gain this chi-square over the best straight trend, and this share of all that the
# variable explains. With enough loans, a wrinkle that no one could defend is significant too.
_TURN_CHI_SQUARE = 10.83  # p = 0.001
_TURN_SHARE = 0.05


def own_trend(counts: Floats, sums: Floats, variance: float, may_turn: bool) -> Floats:
    """Return 1 for each step to a better range, and -1 for each step to a worse one.

    `counts` and `sums` are the ranges' loans and targets, and `variance` is that of one target.
    The steps all run one way unless the loans clearly show one peak or one trough.
    """
    masses = counts + 1e-9
    means = sums / masses
    steps = np.arange(len(counts) - 1)

    def misfit(ranges: slice, rises: bool) -> float:
        fitted = optimize.isotonic_regression(
            means[ranges], weights=masses[ranges], increasing=rises
        )
        return float(masses[ranges] @ (means[ranges] - fitted.x) ** 2) / variance

    straight, rises = min((misfit(slice(None), rises), rises) for rises in (True, False))
    trend = np.full(len(steps), 1.0 if rises else -1.0)
    if not may_turn or len(counts) < 3:
        return trend
    turned, turn, rises_first = min(
        (misfit(slice(turn), rises) + misfit(slice(turn, None), not rises), turn, rises)
        for turn in range(1, len(counts))
        for rises in (True, False)
    )
    explained = masses @ (means - sums.sum() / masses.sum()) ** 2 / variance
    if straight - turned < max(_TURN_CHI_SQUARE, _TURN_SHARE * explained):
        return trend
    first = 1.0 if rises_first else -1.0
    signs = np.where(steps < turn - 1, first, -first)
    signs[turn - 1] = np.sign(means[turn] - means[turn - 1]) or first
    return signs


def along_trend(term: RegressionTerm, signs: Floats) -> RegressionTerm:
    """Return the term of some ranges, with its weights held to these directions."""
    steps = np.diff(np.eye(len(term.basis))[: len(signs) + 1], axis=0)
    return replace(term, rows=-signs[:, None] * steps, limits=np.zeros(len(signs)))


def along_risk(term: RegressionTerm, binned: Binned, weights: Floats) -> RegressionTerm:
    """Return the term of some categories, held to their order of risk if `weights` reverse it."""
    if (binned.shares * binned.woe) @ weights >= 0:
        return term
    ordinary = np.eye(binned.bins.size)[: binned.bins.ordinary]
    rows = -np.diff(ordinary[np.argsort(ordinary @ binned.woe)], axis=0)
    return replace(term, rows=rows, limits=np.zeros(len(rows)))
