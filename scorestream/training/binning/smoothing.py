"""The prior that keeps automatic bins from learning noise, and its strength from the data.

A variable's weights are the sum of independent parts, each normal with a standard deviation of
its own. Ranges have a straight trend over the normal score of their rank, and a random walk
that bends it. Categories are drawn one by one, as are special values and "missing".
"""

from collections.abc import Mapping
from typing import get_args

import numpy as np
from scipy import linalg, special

from scorestream.training.data.bins import OTHER, Binned, Groups
from scorestream.training.data.columns import Floats
from scorestream.training.options import Part
from scorestream.training.regression.fit import Fit, PenalisedRegression
from scorestream.training.regression.terms import RegressionTerm

Smoothing = dict[Part, float]
"""The standard deviation of each part of a variable's weights."""

# Standard deviations in log-odds, typical of credit data. The data soon overrule them.
TYPICAL: Smoothing = {"trend": 0.2, "bend": 0.15, "categories": 0.3, "apart": 0.7}
# How many observations' worth the other variables count for, in each variable's estimate.
_POOLING = 4.0
_ROUNDS = 8


def smoothed_term(binned: Binned, smoothing: Smoothing) -> RegressionTerm:
    """Return a variable's term. A part that `smoothing` lacks has its typical deviation."""
    parts = _parts(binned)
    basis = np.hstack([parts[part] * (TYPICAL | smoothing)[part] for part in parts])
    return RegressionTerm.of(basis, np.eye(basis.shape[1]))


def normal_scores(counts: Floats) -> Floats:
    """Return the mean of a standard normal within each range's share of the ranks."""
    shares = (counts + 1e-3) / (counts + 1e-3).sum()
    edges = special.ndtri(shares.cumsum()[:-1])
    density = np.concatenate([[0], np.exp(-(edges**2) / 2), [0]]) / np.sqrt(2 * np.pi)
    return np.asarray(-np.diff(density) / shares)


def _parts(binned: Binned) -> dict[Part, Floats]:
    """Return each part's columns, for a standard deviation of 1 and with a zero mean."""
    bins = binned.bins
    each = np.eye(bins.size)
    ordinary = each[:, : bins.ordinary]
    parts: dict[Part, Floats]
    if isinstance(bins, Groups):
        # A group's weight is the mean of its members', and so it varies less.
        members = np.array([*map(len, bins.groups), 1])
        parts = {"categories": each[:, : OTHER + 1] / np.sqrt(members), "apart": each[:, -1:]}
    else:
        counts = binned.counts[: bins.ordinary]
        scores = normal_scores(counts)
        walk = np.tri(bins.ordinary, bins.ordinary - 1, -1) * np.sqrt(np.diff(scores))
        parts = {
            "trend": ordinary @ scores[:, None],
            "bend": ordinary @ (walk - counts @ walk / max(counts.sum(), 1)),
            "apart": each[:, bins.ordinary :],
        }
    filled = binned.counts > 0
    return {part: x - np.outer(filled, binned.shares @ x) for part, x in parts.items()}


def estimate(
    regression: PenalisedRegression,
    fit: Fit,
    variables: Mapping[str, Binned],
    current: Mapping[str, Smoothing],
) -> dict[str, Smoothing]:
    """Return the standard deviations that make the data most likely, by MacKay's updates.

    `current` is what the regression's terms were built with. Around the fit the loss is taken
    as quadratic, so the loans are not read again.
    """
    hessian = regression.hessian(fit)
    likelihood = hessian - regression.penalty / regression.unit
    pull = hessian @ fit.x - regression.gradient(fit)
    places = {}
    for name in current:
        start = regression.parameters[name][0]
        for part, columns in _parts(variables[name]).items():
            places[name, part] = slice(start, start + columns.shape[1])
            start += columns.shape[1]
    built = np.array([current[name].get(part, TYPICAL[part]) ** 2 for name, part in places])
    kinds = np.array([part for _, part in places])
    variances = built
    precision = np.diag(regression.penalty) / regression.unit
    for _ in range(_ROUNDS):
        for place, ratio in zip(places.values(), built / variances, strict=True):
            precision[place] = ratio / regression.unit
        lower = linalg.cholesky(likelihood + np.diag(precision), lower=True)
        root = linalg.lapack.dtrtri(lower, lower=1)[0]
        x = root.T @ (root @ pull)
        learnt = 1 - precision * (root**2).sum(axis=0)
        squares = built * [x[place] @ x[place] / regression.unit for place in places.values()]
        degrees = np.array([learnt[place].sum() for place in places.values()]).clip(0)
        pooled = _pooled(kinds, variances, degrees)
        variances = (squares + _POOLING * pooled) / (degrees + _POOLING)
    found: dict[str, Smoothing] = {name: {} for name in current}
    for (name, part), variance in zip(places, variances, strict=True):
        found[name][part] = float(f"{np.sqrt(variance):.3g}")
    return found


def _pooled(kinds: np.typing.NDArray[np.str_], variances: Floats, degrees: Floats) -> Floats:
    """Return for each part the geometric mean of its kind, over the variables that tell of it."""
    pooled = np.empty(len(kinds))
    for kind in get_args(Part):
        same = kinds == kind
        logs = np.log([TYPICAL[kind] ** 2, *variances[same]])
        pooled[same] = np.exp(np.average(logs, weights=[1, *degrees[same].clip(max=1)]))
    return pooled
