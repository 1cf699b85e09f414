"""Telling the variables that bear on the target from those that are noise."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import special

from scorestream.training.binning.smoothing import smoothed_term
from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Floats
from scorestream.training.regression.fit import Fit, PenalisedRegression

# The share of the admitted variables that may be expected to be noise.
FALSE_DISCOVERY_RATE = 0.05


def association(binned: Binned, residuals: Floats, variances: Floats) -> float:
    """Return the p-value of a variable, given each loan's weighted residual and its variance.

    This is a score test against the smooth effects that a card is able to learn. Its null
    distribution, a mixture of chi-squares, is matched by three moments.
    """
    index = binned.index.astype(np.intp)
    totals = np.bincount(index, residuals, binned.bins.size)
    masses = np.bincount(index, variances, binned.bins.size)
    basis = smoothed_term(binned, {}).basis
    basis = basis - masses @ basis / masses.sum()
    scores = basis.T @ totals
    spectrum = np.linalg.eigvalsh((basis.T * masses) @ basis)
    if spectrum.max(initial=0) < 1e-9:
        return 1.0
    squares = (spectrum**2).sum()
    scale = (spectrum**3).sum() / squares
    degrees = squares / scale**2
    statistic = (scores @ scores - spectrum.sum()) / scale + degrees
    return float(special.chdtrc(degrees, max(statistic, 0)))


def discoveries(p_values: Mapping[str, float]) -> list[str]:
    """Return the variables that are not taken for noise, the strongest first.

    This is Gavrilov, Benjamini and Sarkar's step-down procedure. Its bar is high where many
    columns look like noise, so that a wide table does not fill its card with accidents, and low
    where few do.
    """
    rate = FALSE_DISCOVERY_RATE
    passed = []
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__), 1):
        if p_values[name] > rank * rate / (len(p_values) + 1 - rank * (1 - rate)):
            break
        passed.append(name)
    return passed


class _Posterior:
    """A fit's parameters as a normal distribution, from which variables can be taken away."""

    def __init__(self, regression: PenalisedRegression, fit: Fit) -> None:
        self._regression = regression
        self._mean = fit.x
        self._covariance = np.linalg.inv(regression.hessian(fit))

    def chi_square(self, name: str) -> float:
        """Return Wald's statistic for the whole variable."""
        mean = self._mean[self._regression.parameters[name]]
        return float(mean @ np.linalg.solve(self._own_covariance(name), mean))

    def log_bayes_factor(self, name: str) -> float:
        """Return the evidence for a smoothed variable, by the Savage-Dickey ratio."""
        narrowing = np.linalg.slogdet(self._own_covariance(name) / self._regression.unit)[1]
        return float(self.chi_square(name) + narrowing) / 2

    def remove(self, name: str) -> None:
        """Fix a variable's weights at 0, and let the others make up for it."""
        own = self._regression.parameters[name]
        shift = np.linalg.solve(self._own_covariance(name), self._covariance[own]).T
        self._mean = self._mean - shift @ self._mean[own]
        self._covariance = self._covariance - shift @ self._covariance[own]

    def _own_covariance(self, name: str) -> Floats:
        own = self._regression.parameters[name]
        return np.asarray(self._covariance[np.ix_(own, own)])


def redundant(regression: PenalisedRegression, fit: Fit, optional: Collection[str]) -> list[str]:
    """Return the smoothed variables that more likely than not add nothing to the others.

    They go one at a time, so that one of two alike can stay.
    """
    posterior = _Posterior(regression, fit)
    kept = {name: posterior.log_bayes_factor(name) for name in optional}
    dropped: dict[str, float] = {}
    while kept:
        weakest = min(kept, key=kept.__getitem__)
        prior = _log_odds_of_signal(np.array([*kept.values(), *dropped.values()]))
        if prior + kept[weakest] >= 0:
            break
        dropped[weakest] = kept.pop(weakest)
        posterior.remove(weakest)
        kept = {name: posterior.log_bayes_factor(name) for name in kept}
    return list(dropped)


def weakest(
    regression: PenalisedRegression, fit: Fit, optional: Collection[str], count: int
) -> list[str]:
    """Return so many variables, each of which adds least once those before it are gone."""
    posterior = _Posterior(regression, fit)
    dropped: list[str] = []
    for _ in range(count):
        dropped.append(min((n for n in optional if n not in dropped), key=posterior.chi_square))
        posterior.remove(dropped[-1])
    return dropped


def _log_odds_of_signal(evidence: Floats) -> float:
    """Estimate the share of variables that add something, by expectation-maximisation."""
    share = 0.5
    for _ in range(100):
        share = (special.expit(special.logit(share) + evidence).sum() + 1) / (len(evidence) + 2)
    return float(special.logit(share))
