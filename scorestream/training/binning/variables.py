"""A variable in bins, and the regression on several of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorestream.training.binning.smoothing import Smoothing, smoothed_term
from scorestream.training.data.bins import Binned
from scorestream.training.data.columns import Floats, PastLoans
from scorestream.training.options import Loss
from scorestream.training.regression.design import DummyDesign
from scorestream.training.regression.fit import Fit, PenalisedRegression
from scorestream.training.regression.terms import RegressionTerm, dummy_term

_MOST_SEARCHED_ROWS = 200_000


@dataclass(frozen=True)
class BinnedVariable:
    """A variable in bins. Without `smoothing`, its weights are fitted freely.

    `guess` is about what they will be, which shortens the next fit.
    """

    binned: Binned
    smoothing: Smoothing | None = None
    guess: Floats | None = None

    def term(self, loss: Loss) -> RegressionTerm:
        if self.smoothing is None:
            return dummy_term(self.binned, loss)
        return smoothed_term(self.binned, self.smoothing)


Variables = dict[str, BinnedVariable]


def dummy_regression(loans: PastLoans, variables: Variables, loss: Loss) -> PenalisedRegression:
    """Return the regression with a weight for each bin of these variables."""
    design = DummyDesign(len(loans), [variable.binned for variable in variables.values()])
    terms = {name: variable.term(loss) for name, variable in variables.items()}
    return PenalisedRegression(loans, design, terms, loss)


def guessed_fit(regression: PenalisedRegression, variables: Mapping[str, object]) -> Fit:
    """Return a start for a fit, from the guesses of those variables that have one."""
    guesses = {name: v.guess for name, v in variables.items() if isinstance(v, BinnedVariable)}
    return regression.resembling({name: g for name, g in guesses.items() if g is not None})


def search_sample(
    loans: PastLoans, variables: Variables, loss: Loss
) -> tuple[PastLoans, Variables]:
    """Return no more loans than a search for bins can make use of, weighted by their evidence.

    Sampling goods and bads apart keeps the rarer class, and moves only a logistic intercept.
    The variables' counts stay those of all the loans.
    """
    loans = loans.as_evidence()
    if len(loans) <= _MOST_SEARCHED_ROWS:
        return loans, dict(variables)
    chance = np.full(len(loans), _MOST_SEARCHED_ROWS / len(loans))
    if loss == "logistic":
        good = loans.target == 1
        chance = _MOST_SEARCHED_ROWS / 2 / np.where(good, good.sum(), (~good).sum())
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
    return loans.take(rows), {
        name: replace(v, binned=replace(v.binned, index=v.binned.index[rows]))
        for name, v in variables.items()
    }
