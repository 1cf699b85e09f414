"""The simplest shape that the data allow for each variable's weights."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy import linalg

from scorestream.training.binning.smoothing import normal_scores
from scorestream.training.data.bins import Binned, Ranges
from scorestream.training.data.columns import Floats
from scorestream.training.regression import significance
from scorestream.training.regression.fit import Fit, Regression
from scorestream.training.regression.optimizers import solve_quadratic

# The chi-square that a shape may cost before the next, less simple one is tried.
_EVIDENCE = 6.0
# The same for giving more points where, taken alone, the variable shows more risk.
_TO_REVERSE = 10.83  # p = 0.001


def shaped_terms(
    regression: Regression, fit: Fit, variables: Mapping[str, Binned], monotone: Collection[str]
) -> Regression:
    """Return the regression with each of these variables held to its shape."""
    covariance = significance.covariance(regression, fit)
    terms = dict(regression.terms)
    for name, binned in variables.items():
        if binned.bins.ordinary < 2:
            continue
        own, basis = regression.parameters[name], terms[name].basis
        weights, spread = basis @ fit.x[own], basis @ covariance[np.ix_(own, own)] @ basis.T
        ordinary = np.eye(binned.bins.size)[: binned.bins.ordinary]
        if isinstance(binned.bins, Ranges):
            steps = np.diff(ordinary, axis=0)
            signs = _simplest(
                steps @ weights, steps @ spread @ steps.T, _trend(binned), name in monotone
            )
            rows = (-signs[:, None] * steps)[signs != 0]
        elif _weakly_reversed(binned, weights, spread, name in monotone):
            rows = -np.diff(ordinary[np.argsort(ordinary @ binned.woe)], axis=0)
        else:
            continue
        terms[name] = replace(terms[name], rows=rows, limits=np.zeros(len(rows)))
    return regression.with_terms(terms)


def _weakly_reversed(binned: Binned, weights: Floats, covariance: Floats, monotone: bool) -> bool:
    """Say whether riskier categories get more, without the evidence to justify it."""
    along = binned.shares * binned.woe
    agreement = along @ weights
    weak = agreement**2 <= _TO_REVERSE * along @ covariance @ along
    return bool(agreement < 0 and (weak or monotone))


def _trend(binned: Binned) -> float:
    """Return 1 if, taken alone, the variable's higher ranges are the better ones, else -1."""
    counts, sums = (x[: binned.bins.ordinary] for x in (binned.counts, binned.sums))
    surplus = sums - counts * sums.sum() / counts.sum()
    return 1.0 if normal_scores(counts) @ surplus >= 0 else -1.0


def _simplest(steps: Floats, covariance: Floats, trend: float, monotone: bool) -> Floats:
    """Return the sign that each step between ranges must have, or 0 where it is free.

    In order of preference: along the variable's own trend, one turn, against it, anything.
    """
    precision = linalg.inv(covariance)

    def cost(signs: Floats) -> float:
        change = solve_quadratic(precision, np.zeros(len(steps)), -np.diag(signs), signs * steps)
        return float(change @ precision @ change)

    along = np.full(len(steps), trend)
    if monotone or (cost_along := cost(along)) <= _EVIDENCE:
        return along
    choices = [(cost_along, along), (cost(-along) + _TO_REVERSE, -along)]
    choices.append((_TO_REVERSE + _EVIDENCE, np.zeros(len(steps))))
    for turn in range(1, len(steps)):
        peak = np.where(np.arange(len(steps)) < turn, 1.0, -1.0)
        for signs in (peak, -peak):
            # A turn that leaves next to nothing along the trend is a reversal by another name.
            genuine = np.mean(signs == trend) > 0.2
            choices.append((cost(signs) + (_EVIDENCE if genuine else _TO_REVERSE), signs))
    return min(choices, key=lambda choice: choice[0])[1]
