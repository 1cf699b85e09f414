"""Tests of a variable in a regression, and checks that its estimates exist."""

from collections.abc import Sequence

import msgspec
import numpy as np
from scipy import linalg, special

from scorestream.errors import ScorestreamError
from scorestream.training.data.columns import Floats, parallel_map
from scorestream.training.regression.fit import Fit, PenalisedRegression


class Significance(msgspec.Struct, frozen=True):
    """A chi-square or F with its p-value, or a marginal contribution, which has none."""

    statistic: float
    p: float | None = None


def ranks(regression: PenalisedRegression, fit: Fit, names: Sequence[str]) -> dict[str, int]:
    """Return how many dimensions each variable adds to the intercept and those before it."""
    own = regression.indexes(names)
    information = (regression.hessian(fit) - regression.penalty / regression.unit)[np.ix_(own, own)]
    sizes = information.diagonal().copy()
    added = []
    start = 0
    for count in [1, *(len(regression.parameters[name]) for name in names)]:
        values, vectors = np.linalg.eigh(information[:count, :count])
        real = values > 1e-10 * sizes[start : start + count].max(initial=0) + 1e-12
        explained = information[count:, :count] @ vectors[:, real] / np.sqrt(values[real])
        information = information[count:, count:] - explained @ explained.T
        added.append(int(real.sum()))
        start += count
    return dict(zip(names, added[1:], strict=True))


def adds_something(regression: PenalisedRegression, fit: Fit, name: str) -> bool:
    """Say whether a variable outside a fit is more than a combination of those inside."""
    term = regression.terms[name]
    return bool(term.penalty.any() or not term.basis.size) or bool(
        ranks(regression, fit, [*fit.names, name])[name]
    )


def covariance(regression: PenalisedRegression, fit: Fit) -> Floats:
    """Return the covariance of the fit's parameters, in their places among all parameters."""
    own = np.ix_(*[regression.indexes(fit.names)] * 2)
    whole = np.zeros_like(regression.penalty)
    whole[own] = np.linalg.inv(regression.hessian(fit)[own])
    return whole


def entry_test(
    regression: PenalisedRegression, fit: Fit, name: str, gradient: Floats
) -> Significance | None:
    """Return the score test, or the partial F test, of adding a variable of one parameter."""
    own = regression.indexes([*fit.names, name])
    step = np.linalg.solve(regression.hessian(fit)[np.ix_(own, own)], gradient[own])
    gain = float(gradient[own] @ step)
    return _test(regression, gain, 1, _error(regression, fit) - gain, len(own))


def stay_tests(regression: PenalisedRegression, fit: Fit) -> dict[str, Significance]:
    """Return the Wald test, or the partial F test, of each variable in a fit."""
    spread = covariance(regression, fit)
    degrees = ranks(regression, fit, fit.names)
    tests = {}
    for name in fit.names:
        own = regression.parameters[name]
        gain = float(fit.x[own] @ np.linalg.solve(spread[np.ix_(own, own)], fit.x[own]))
        used = 1 + sum(degrees.values())
        if test := _test(regression, gain, degrees[name], _error(regression, fit), used):
            tests[name] = test
    return tests


def _error(regression: PenalisedRegression, fit: Fit) -> float:
    """Return a linear fit's sum of squared errors, in the units of the objective."""
    return fit.mean_loss * regression.loans.total / regression.unit


def _test(
    regression: PenalisedRegression, gain: float, df: int, error: float, used: int
) -> Significance | None:
    """Returns None when no degree of freedom is left to test with."""
    spare = regression.loans.total - used
    if df == 0 or spare < 1:
        return None
    if regression.loss == "logistic":
        return Significance(gain, float(special.chdtrc(df, max(gain, 0))))
    statistic = gain / df / (max(error, 1e-12) / spare)
    return Significance(statistic, float(special.fdtrc(df, spare, max(statistic, 0))))


def neighbours(regression: PenalisedRegression, fit: Fit, names: Sequence[str]) -> dict[str, Fit]:
    """Refit for each of these variables: without it if it is in the fit, and else with it."""

    def toggled(name: str) -> Fit:
        others = [other for other in fit.names if other != name]
        return regression.fit(others if name in fit.names else [*others, name], fit, rough=True)

    regression.hessian(fit)  # Computed once here, and then only read by the threads.
    return dict(zip(names, parallel_map(toggled, names, len(regression.loans.target)), strict=True))


def refuse_separation(regression: PenalisedRegression, fit: Fit) -> None:
    """Raise if some loans are predicted with certainty, so that no finite weights are best."""
    if regression.loss == "linear" or np.abs(regression.design.predict(fit.weights)).max() < 12:
        return
    own = regression.indexes(fit.names)
    now = regression.hessian(fit)[np.ix_(own, own)]
    at_first = regression.hessian(regression.null_fit())[np.ix_(own, own)]
    values, vectors = linalg.eigh(now, at_first, subset_by_index=(0, 0))
    if values[0] < 1e-5:
        share = np.zeros(len(fit.x))
        share[own] = np.abs(vectors[:, 0]) * np.sqrt(at_first.diagonal())
        blame = {name: share[regression.parameters[name]].max(initial=0) for name in fit.names}
        names = [name for name in blame if blame[name] > max(blame.values()) / 4]
        raise ScorestreamError(
            f"The fit does not converge: good and bad loans are perfectly separated by "
            f"{', '.join(names)}. Leave out what gives away the target, or use automatic bins"
        )
