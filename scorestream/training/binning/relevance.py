"""Which smoothed variables are more likely noise than not.

The bar rises with the share of a table's columns that look like noise, so that a wide table
does not fill its card with accidents.
"""

from collections.abc import Collection

import numpy as np
from scipy import special

from scorestream.training.data.columns import Floats
from scorestream.training.regression.fit import Fit, Regression


def noise(
    regression: Regression, fit: Fit, names: Collection[str], needed: Collection[str]
) -> list[str]:
    """Return those to drop. They go one at a time, so that one of two alike can stay."""
    x, covariance = fit.x, np.linalg.inv(regression.hessian(fit))

    def evidence(name: str) -> float:
        """The log Bayes factor for having the variable, by the Savage-Dickey ratio."""
        own = regression.parameters[name]
        spread = covariance[np.ix_(own, own)]
        narrowing = np.linalg.slogdet(spread / regression.unit)[1]
        return float(x[own] @ np.linalg.solve(spread, x[own]) + narrowing) / 2

    kept = {name: evidence(name) for name in names}
    dropped: dict[str, float] = {}
    while optional := [name for name in kept if name not in needed]:
        weakest = min(optional, key=kept.__getitem__)
        prior = _log_odds_of_signal(np.array([*kept.values(), *dropped.values()]))
        if prior + kept[weakest] >= 0:
            break
        dropped[weakest] = kept.pop(weakest)
        own = regression.parameters[weakest]
        shift = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own]).T
        x, covariance = x - shift @ x[own], covariance - shift @ covariance[own]
        kept = {name: evidence(name) for name in kept}
    return list(dropped)


def _log_odds_of_signal(evidence: Floats) -> float:
    """Estimate the share of variables that are not noise, by expectation-maximisation."""
    share = 0.5
    for _ in range(100):
        share = (special.expit(special.logit(share) + evidence).sum() + 1) / (len(evidence) + 2)
    return float(special.logit(share))
