"""Supervised binning: narrow bins are fitted jointly under a smoothing prior, then merged."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorestream.training.binning.merging import Partitions, Parts, within_budget
from scorestream.training.binning.relevance import noise
from scorestream.training.binning.smoothing import Smoothing, estimate, smoothed_term
from scorestream.training.binning.trends import shaped_terms
from scorestream.training.data.bins import Binned, Ranges
from scorestream.training.data.columns import Floats, Loans
from scorestream.training.options import Loss
from scorestream.training.regression.design import DummyDesign
from scorestream.training.regression.fit import Fit, Regression
from scorestream.training.regression.terms import Term, dummy_term

_MOST_ROWS = 200_000
_MEAN_BINS = 10  # Over the card, with "other" and "missing".
# A bin must be worth this chi-square, and this share of all that the variables explain.
_LEAST_GAIN, _LEAST_SHARE = 0.05, 1e-4
# The chi-square that a variable must be worth. Both are of weights that are already shrunk.
_LEAST_FROM_VARIABLE = 0.5


@dataclass(frozen=True)
class Variable:
    """A variable in bins. Without `smoothing`, its weights are fitted freely.

    `guess` is about what they will be, which shortens the next fit.
    """

    binned: Binned
    smoothing: Smoothing | None = None
    guess: Floats | None = None

    def term(self, loss: Loss) -> Term:
        if self.smoothing is None:
            return dummy_term(self.binned, loss)
        return smoothed_term(self.binned, self.smoothing)


@dataclass(frozen=True)
class Search:
    """How to merge one variable's bins. `needed` keeps two of them, however little they tell."""

    method: str
    most: int
    needed: bool = False


def dummy_regression(loans: Loans, variables: Mapping[str, Variable], loss: Loss) -> Regression:
    design = DummyDesign(len(loans.target), [v.binned for v in variables.values()])
    return Regression(loans, design, {name: v.term(loss) for name, v in variables.items()}, loss)


def guessed_fit(regression: Regression, variables: Mapping[str, object]) -> Fit:
    guesses = {name: v.guess for name, v in variables.items() if isinstance(v, Variable)}
    return regression.resembling({name: g for name, g in guesses.items() if g is not None})


def bin_jointly(
    loans: Loans, variables: Mapping[str, Variable], searches: Mapping[str, Search], loss: Loss
) -> dict[str, Variable]:
    """Merge the bins of the searched variables, and leave out those that add nothing.

    An unconstrained fit on the result has the shapes that were found, so every optimiser
    gives the same card.
    """
    smoothing, regression, fit = _smoothed(*_sampled(loans, variables, loss), searches, loss)
    dropped = noise(
        regression, fit, searches, [n for n, search in searches.items() if search.needed]
    )
    kept = {name: variable for name, variable in variables.items() if name not in dropped}
    searches = {name: search for name, search in searches.items() if name in kept}
    shaped = {name: kept[name].binned for name, s in searches.items() if s.method != "supervised"}
    monotone = [name for name, search in searches.items() if search.method == "monotone"]
    fit = regression.fit(list(kept), fit, rough=True)
    fit = shaped_terms(regression, fit, shaped, monotone).fit(fit.names, fit, rough=True)
    weights, masses = regression.split(fit), _masses(regression, fit)
    directions = {}
    for name, parts in _merges(kept, searches, weights, masses).items():
        binned, weight, mass = kept[name].binned, weights[name], masses[name]
        if parts is None:
            del kept[name]
            continue
        means = [np.average(weight[part], weights=mass[part]) for part in parts]
        guess = np.append(means, weight[binned.bins.ordinary :])
        kept[name] = Variable(binned.merged(parts), smoothing[name], guess)
        if name in shaped and isinstance(binned.bins, Ranges):
            directions[name] = np.sign(np.diff(means))
    return _without_reversals(loans, kept, directions, searches, loss)


def _masses(regression: Regression, fit: Fit) -> dict[str, Floats]:
    """Return what a unit of squared error in each bin's weight costs, as a chi-square."""
    masses = regression.design.totals(regression.curvatures(fit.weights)) / regression.unit
    return {name: masses[regression.columns[name]] + 1e-9 for name in fit.names}


def _sampled(
    loans: Loans, variables: Mapping[str, Variable], loss: Loss
) -> tuple[Loans, dict[str, Variable]]:
    """Return no more loans than a search for bins can make use of.

    Sampling goods and bads apart keeps the rarer class, and moves only a logistic intercept.
    """
    if len(loans.target) <= _MOST_ROWS:
        return loans, dict(variables)
    chance = np.full(len(loans.target), _MOST_ROWS / len(loans.target))
    if loss == "logistic":
        good = loans.target == 1
        chance = _MOST_ROWS / 2 / np.where(good, good.sum(), (~good).sum())
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
    return replace(loans, columns={}).take(rows), {
        name: replace(v, binned=replace(v.binned, index=v.binned.index[rows]))
        for name, v in variables.items()
    }


def _smoothed(
    loans: Loans, variables: dict[str, Variable], names: Collection[str], loss: Loss
) -> tuple[dict[str, Smoothing], Regression, Fit]:
    """Fit the narrow bins, with each variable's smoothing estimated on the way."""
    variables |= {name: replace(variables[name], smoothing={}) for name in names}
    regression = dummy_regression(loans, variables, loss)
    fit = regression.fit(list(variables), rough=True)
    for _ in range(2):
        binned = {name: variables[name].binned for name in names}
        current = {name: variables[name].smoothing or {} for name in names}
        found = estimate(regression, fit, binned, current)
        variables |= {name: Variable(binned[name], found[name]) for name in names}
        weights = regression.split(fit)
        regression = regression.with_terms({name: v.term(loss) for name, v in variables.items()})
        fit = regression.fit(fit.names, regression.resembling(weights), rough=True)
    return found, regression, fit


def _merges(
    variables: Mapping[str, Variable],
    searches: Mapping[str, Search],
    weights: Mapping[str, Floats],
    masses: Mapping[str, Floats],
) -> dict[str, Parts | None]:
    """Return how to merge each variable's ordinary bins, or None if it is not worth having."""
    partitions, extra, explained = {}, {}, {}
    for name, search in searches.items():
        bins, weight, mass = variables[name].binned.bins, weights[name], masses[name]
        order = list(range(bins.ordinary))
        if not isinstance(bins, Ranges):
            order.sort(key=weight.__getitem__)
        partitions[name] = Partitions.of(weight, mass, order, search.most)
        extra[name] = bins.size - bins.ordinary
        explained[name] = float(mass @ (weight - np.average(weight, weights=mass)) ** 2)
    least = max(_LEAST_GAIN, _LEAST_SHARE * sum(explained.values()))
    worthwhile = {n: p for n, p in partitions.items() if explained[n] > _LEAST_FROM_VARIABLE}
    price = within_budget(worthwhile, extra, least, _MEAN_BINS)
    merges: dict[str, Parts | None] = {}
    for name, options in partitions.items():
        parts = options.at_price(price, 1)
        apart = explained[name] - options.errors[0]
        if name in worthwhile and (len(parts) > 1 or apart > least):
            merges[name] = parts
        else:
            merges[name] = options.at_price(price, 2) if searches[name].needed else None
    return merges


def _without_reversals(
    loans: Loans,
    variables: dict[str, Variable],
    directions: dict[str, Floats],
    searches: Mapping[str, Search],
    loss: Loss,
) -> dict[str, Variable]:
    """Merge neighbouring ranges until a free fit steps in these directions between them."""
    while directions:
        regression = dummy_regression(loans, variables, loss)
        fit = regression.fit(list(variables), guessed_fit(regression, variables), rough=True)
        weights, settled = regression.split(fit), True
        variables = {name: replace(v, guess=weights[name]) for name, v in variables.items()}
        for name, signs in list(directions.items()):
            binned = variables[name].binned
            rises = signs * np.diff(weights[name][: len(signs) + 1])
            if not (rises < 0).any() or (len(signs) == 1 and searches[name].needed):
                continue
            settled, worst = False, int(rises.argmin())
            parts = [[i] for i in range(binned.bins.ordinary)]
            parts[worst : worst + 2] = [[worst, worst + 1]]
            guess = np.delete(weights[name], worst)
            variables[name] = replace(variables[name], binned=binned.merged(parts), guess=guess)
            directions[name] = np.delete(signs, worst)
            if np.count_nonzero(variables[name].binned.counts) == 1:
                del variables[name], directions[name]
        if settled:
            break
    return variables
