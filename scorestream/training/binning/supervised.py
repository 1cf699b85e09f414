"""Supervised binning: narrow bins are fitted jointly under a smoothing prior, then merged."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorestream.training.binning import trends
from scorestream.training.binning.merging import Partitions, Parts, price_within_budget
from scorestream.training.binning.relevance import redundant
from scorestream.training.binning.smoothing import Smoothing, estimate
from scorestream.training.binning.variables import (
    BinnedVariable,
    Variables,
    dummy_regression,
    guessed_fit,
    search_sample,
)
from scorestream.training.data.bins import Binned, Ranges
from scorestream.training.data.columns import Floats, PastLoans
from scorestream.training.options import Direction, Loss, Method
from scorestream.training.regression.fit import Fit, PenalisedRegression

_MEAN_BINS = 10  # Over the card, with "any other" and "missing".
# A bin must be worth this chi-square, and this share of all that the variables explain.
_LEAST_GAIN = 0.05
_LEAST_SHARE_OF_GAIN = 1e-4
# The chi-square that a variable must be worth. All three are of weights that are already shrunk.
_LEAST_FROM_VARIABLE = 0.5


@dataclass(frozen=True)
class Search:
    """How to merge one variable's bins."""

    method: Method
    most_bins: int
    least_share: float
    direction: Direction | None = None
    needed: bool = False
    """Whether the variable stays, however little it tells."""


Searches = dict[str, Search]


def bin_jointly(
    loans: PastLoans, variables: Variables, searches: Searches, loss: Loss
) -> Variables:
    """Merge the bins of the searched variables, and leave out those that add nothing.

    An unconstrained fit on the result has the shapes that were found, so every optimiser
    gives the same card.
    """
    sample, sampled = search_sample(loans, variables, loss)
    smoothing, regression, fit = _smoothed_fit(sample, sampled, searches, loss)
    dropped = redundant(regression, fit, [n for n, s in searches.items() if not s.needed])
    kept = {name: variable for name, variable in variables.items() if name not in dropped}
    searches = {name: search for name, search in searches.items() if name in kept}
    fit = regression.fit(list(kept), fit, rough=True)
    signs = {
        name: _trend(sample, sampled[name].binned, search)
        for name, search in searches.items()
        if _is_ordered(search) and isinstance(kept[name].binned.bins, Ranges)
    }
    fit = _shaped(regression, fit, kept, searches, signs).fit(fit.names, fit, rough=True)
    weights = regression.split(fit)
    masses = _masses(regression, fit)
    directions = {}
    for name, parts in _merges(kept, searches, weights, masses).items():
        if parts is None:
            del kept[name]
            continue
        binned = kept[name].binned
        means = [np.average(weights[name][part], weights=masses[name][part]) for part in parts]
        guess = np.append(means, weights[name][binned.bins.ordinary :])
        kept[name] = BinnedVariable(binned.merged(parts), smoothing[name], guess)
        if name in signs:
            directions[name] = signs[name][[part[-1] for part in parts[:-1]]]
        elif _is_ordered(searches[name]):
            directions[name] = np.ones(max(len(parts) - 1, 0))
    return _without_reversals(loans, kept, directions, searches, loss)


def bin_singly(loans: PastLoans, variables: Variables, searches: Searches, loss: Loss) -> Variables:
    """Merge each searched variable's bins as though it were the only variable."""
    found = {}
    for name, variable in variables.items():
        if name not in searches:
            found[name] = variable
            continue
        few, binned = _condensed(loans, variable.binned)
        alone = bin_jointly(few, {name: BinnedVariable(binned)}, {name: searches[name]}, loss)
        if alone:
            binned = Binned.of(alone[name].binned.bins, name, loans)
            found[name] = BinnedVariable(binned, alone[name].smoothing)
    return found


def _condensed(loans: PastLoans, binned: Binned) -> tuple[PastLoans, Binned]:
    """Return good and bad loans as two weighted rows for each bin, which fit alike."""
    if not loans.binary:
        return loans, binned
    weight = np.concatenate([binned.sums, binned.bads])
    rows = np.flatnonzero(weight > 0)
    is_bad, index = np.divmod(rows, binned.bins.size)
    few = replace(loans, columns={}, target=1.0 - is_bad, weight=weight[rows])
    return few, replace(binned, index=index)


def _is_ordered(search: Search) -> bool:
    return search.method != "supervised" or search.direction is not None


def _trend(loans: PastLoans, binned: Binned, search: Search) -> Floats:
    """Return the sign that each step between the variable's ranges must have."""
    ranges = binned.bins.ordinary
    if search.direction is not None or ranges < 2:
        return np.full(ranges - 1, -1.0 if search.direction == "higher-is-worse" else 1.0)
    counts = np.bincount(binned.index, loans.weight, ranges)[:ranges]
    sums = np.bincount(binned.index, loans.weight * loans.target, ranges)[:ranges]
    return trends.own_trend(
        counts.astype(float), sums.astype(float), loans.variance, search.method == "auto"
    )


def _shaped(
    regression: PenalisedRegression,
    fit: Fit,
    variables: Variables,
    searches: Searches,
    signs: Mapping[str, Floats],
) -> PenalisedRegression:
    """Return the regression with each variable held to its own order of risk."""
    terms = dict(regression.terms)
    weights = regression.split(fit)
    for name, search in searches.items():
        if name in signs:
            terms[name] = trends.along_trend(terms[name], signs[name])
        elif _is_ordered(search):
            terms[name] = trends.along_risk(terms[name], variables[name].binned, weights[name])
    return regression.with_terms(terms)


def _masses(regression: PenalisedRegression, fit: Fit) -> dict[str, Floats]:
    """Return what a unit of squared error in each bin's weight costs, as a chi-square."""
    masses = regression.design.totals(regression.curvatures(fit.weights)) / regression.unit
    return {name: masses[regression.columns[name]] + 1e-9 for name in fit.names}


def _smoothed_fit(
    loans: PastLoans, variables: Variables, names: Collection[str], loss: Loss
) -> tuple[dict[str, Smoothing], PenalisedRegression, Fit]:
    """Fit the narrow bins, with the smoothing of each named variable estimated on the way."""
    binned = {name: variables[name].binned for name in names}
    smoothing: dict[str, Smoothing] = {name: {} for name in names}
    variables = variables | {name: BinnedVariable(binned[name], {}) for name in names}
    regression = dummy_regression(loans, variables, loss)
    fit = regression.fit(list(variables), rough=True)
    for _ in range(2):
        smoothing = estimate(regression, fit, binned, smoothing)
        variables |= {name: BinnedVariable(binned[name], smoothing[name]) for name in names}
        weights = regression.split(fit)
        regression = regression.with_terms({name: v.term(loss) for name, v in variables.items()})
        fit = regression.fit(fit.names, regression.resembling(weights), rough=True)
    return smoothing, regression, fit


def _merges(
    variables: Variables,
    searches: Searches,
    weights: Mapping[str, Floats],
    masses: Mapping[str, Floats],
) -> dict[str, Parts | None]:
    """Return how to merge each variable's ordinary bins, or None if it is not worth having."""
    partitions = {}
    extra_bins = {}
    explained = {}
    for name, search in searches.items():
        binned = variables[name].binned
        weight = weights[name]
        mass = masses[name]
        order = list(range(binned.bins.ordinary))
        if not isinstance(binned.bins, Ranges):
            order.sort(key=weight.__getitem__)
        sizes = binned.shares / max(search.least_share, 1e-9)
        partitions[name] = Partitions.of(weight, mass, sizes, order, search.most_bins)
        extra_bins[name] = binned.bins.size - binned.bins.ordinary
        is_too_thin = sizes[order].sum() < 1 - 1e-9
        spread = float(mass @ (weight - np.average(weight, weights=mass)) ** 2)
        explained[name] = 0.0 if is_too_thin else spread
    least = max(_LEAST_GAIN, _LEAST_SHARE_OF_GAIN * sum(explained.values()))
    worthwhile = {n: p for n, p in partitions.items() if explained[n] > _LEAST_FROM_VARIABLE}
    price = price_within_budget(worthwhile, extra_bins, least, _MEAN_BINS)
    merges: dict[str, Parts | None] = {}
    for name, options in partitions.items():
        parts = options.at_price(price, 1)
        from_extra_bins = explained[name] - options.errors[0]
        if name in worthwhile and (len(parts) > 1 or from_extra_bins > _LEAST_FROM_VARIABLE):
            merges[name] = parts
        else:
            merges[name] = options.at_price(price, 2) if searches[name].needed else None
    return merges


def _without_reversals(
    loans: PastLoans,
    variables: Variables,
    directions: dict[str, Floats],
    searches: Searches,
    loss: Loss,
) -> Variables:
    """Merge neighbours until both their own risk and a free fit step in these directions."""

    def merge_worst_step(name: str, levels: Floats) -> bool:
        """Merge the two bins whose levels step most against their direction, or not at all."""
        signs = directions[name]
        search = searches[name]
        rises = signs * np.diff(levels[: len(signs) + 1])
        keeps_two = len(signs) == 1 and search.needed and search.direction is None
        if keeps_two or (rises > 1e-12).all():
            return False
        worst = int(rises.argmin())
        variables[name] = _with_next(variables[name], worst)
        directions[name] = np.delete(signs, worst)
        return True

    while directions:
        for name in list(directions):
            while merge_worst_step(name, variables[name].binned.means):
                pass
            if not searches[name].needed and _tells_nothing(variables[name]):
                del variables[name]
                del directions[name]
        regression = dummy_regression(loans, variables, loss)
        fit = regression.fit(list(variables), guessed_fit(regression, variables), rough=True)
        weights = regression.split(fit)
        variables = {name: replace(v, guess=weights[name]) for name, v in variables.items()}
        merged = [name for name in directions if merge_worst_step(name, weights[name])]
        if not merged:
            break
    return variables


def _with_next(variable: BinnedVariable, position: int) -> BinnedVariable:
    """Return the variable with one of its ordinary bins and the next made one."""
    parts = [[index] for index in range(variable.binned.bins.ordinary)]
    parts[position : position + 2] = [[position, position + 1]]
    guess = None if variable.guess is None else np.delete(variable.guess, position)
    return replace(variable, binned=variable.binned.merged(parts), guess=guess)


def _tells_nothing(variable: BinnedVariable) -> bool:
    return bool(np.count_nonzero(variable.binned.counts) == 1)
