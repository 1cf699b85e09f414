"""Each variable's bins: as given, cut evenly, or found from the target."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.training.binning import unsupervised
from scorestream.training.binning.supervised import Search, Variable, bin_jointly
from scorestream.training.data import screening
from scorestream.training.data.bins import Binned, Bins, Groups, Ranges, number_text, value_text
from scorestream.training.data.columns import (
    Categories,
    Column,
    Distribution,
    Loans,
    Numbers,
    folded,
)
from scorestream.training.data.threads import each
from scorestream.training.notes import Notes
from scorestream.training.options import MOST_BINS, BinRule, Loss, Options

_EVEN_CUTS = {
    "equal-frequency": unsupervised.equal_frequency,
    "equal-width": unsupervised.equal_width,
}
_EVEN_BINS, _MOST_FOUND_BINS, _MOST_CANDIDATE_RANGES = 8, 12, 24


def first_bins(
    loans: Loans,
    options: Options,
    rules: Mapping[str, BinRule],
    named: Collection[str],
    notes: Notes,
) -> tuple[dict[str, Variable], dict[str, Search]]:
    """Return the usable variables, and a search for each whose bins are only candidates so far.

    A variable that the modeller has `named` is never taken for an id.
    """

    def examine(name: str) -> tuple[Binned | None, Notes]:
        own = Notes()
        bins = _first_bins(name, loans, options, rules.get(name, BinRule()), name in named, own)
        return None if bins is None else Binned.of(bins, name, loans), own

    variables, searches = {}, {}
    examined = each(examine, loans.columns, len(loans.target))
    for name, (binned, own) in zip(loans.columns, examined, strict=True):
        notes.add(own)
        if binned is not None:
            rule = rules.get(name, BinRule())
            variables[name] = Variable(binned, rule.smoothing)
            method, most = rule.method or options.binning, rule.max_bins or options.max_bins
            if not rule.manual and (method not in _EVEN_CUTS or isinstance(binned.bins, Groups)):
                searches[name] = Search(method, most or _MOST_FOUND_BINS)
    return variables, searches


def _first_bins(
    name: str, loans: Loans, options: Options, rule: BinRule, named: bool, notes: Notes
) -> Bins | None:
    column = loans.columns[name]
    if screening.constant(column):
        notes.leave_out(name, "it is constant, with the same value in every row")
        return None
    spread = Distribution.of(column, loans.weight) if isinstance(column, Numbers) else None
    if not named and (reason := screening.no_characteristic(name, column, spread)):
        notes.leave_out(name, f"{reason}; name it in --features or --force to keep it")
        return None
    if rule.groups is not None:
        return _given_groups(name, rule.groups, column, notes)
    if isinstance(column, Categories):
        count = _candidates(loans, Categories, MOST_BINS)
        return Groups(unsupervised.common_categories(column, loans.weight, count))
    assert spread is not None
    special = _special(name, rule, spread, options.encoding != "none", notes)
    if rule.cuts is not None:
        return Ranges(rule.cuts, special)
    method, most = rule.method or options.binning, rule.max_bins or options.max_bins
    return Ranges(_cuts(spread.without(special), method, most, loans), special)


def _cuts(spread: Distribution, method: str, most: int | None, loans: Loans) -> tuple[float, ...]:
    if method in _EVEN_CUTS:
        return _EVEN_CUTS[method](spread, most or _EVEN_BINS)
    count = _candidates(loans, Numbers, _MOST_CANDIDATE_RANGES)
    return unsupervised.candidate_cuts(spread, max(count, most or 0))


def _candidates(loans: Loans, kind: type[Column], most: int) -> int:
    """Return how many candidate bins each column of a kind gets. A fit is cubic in their sum."""
    alike = sum(isinstance(column, kind) for column in loans.columns.values())
    return max(8, min(1200 // alike, most))


def _special(
    name: str, rule: BinRule, distribution: Distribution, binned: bool, notes: Notes
) -> tuple[float, ...]:
    """Return the declared special values or else, with automatic bins, the likely ones."""
    if rule.special is not None:
        return rule.special
    if not (codes := screening.special_codes(distribution)):
        return ()
    seen = f"{name} seems to hold special codes ({', '.join(map(number_text, codes))})"
    if rule.manual or not binned:
        notes.warn(f"{seen}, which are being treated as amounts")
        return ()
    notes.warn(f'{seen}. Each has a bin of its own; list them under "special" in --bins to choose')
    return codes


def _given_groups(
    name: str, groups: list[list[str | bool | float]], column: Column, notes: Notes
) -> Groups:
    texts = [[str(v).lower() if isinstance(v, bool) else value_text(v) for v in g] for g in groups]
    members = [folded(text) for group in texts for text in group]
    if len(set(members)) < len(members) or "" in members:
        raise ScorestreamError(f"Bins of {name}: a category is blank, or is listed twice")
    if isinstance(column, Numbers):
        return Groups(tuple(tuple(map(float, group)) for group in texts))
    if unseen := len(set(members) - set(map(folded, column.labels))):
        notes.warn(f"No training loan has {unseen} of the categories in the bins of {name}")
    return Groups(tuple(tuple(text.strip() for text in group) for group in texts))


def bin_singly(
    loans: Loans, variables: Mapping[str, Variable], searches: Mapping[str, Search], loss: Loss
) -> dict[str, Variable]:
    """Merge each searched variable's bins as though it were the only variable."""
    found = {}
    for name, variable in variables.items():
        if name not in searches:
            found[name] = variable
            continue
        few, binned = _condensed(variable.binned) if loans.binary else (loans, variable.binned)
        alone = bin_jointly(few, {name: Variable(binned)}, {name: searches[name]}, loss)
        if alone:
            found[name] = Variable(
                Binned.of(alone[name].binned.bins, name, loans), alone[name].smoothing
            )
    return found


def _condensed(binned: Binned) -> tuple[Loans, Binned]:
    """Return the loans as two weighted rows for each bin, one good and one bad."""
    weight = np.concatenate([binned.sums, binned.bads])
    rows = np.flatnonzero(weight > 0)
    is_bad, index = np.divmod(rows, binned.bins.size)
    return Loans({}, 1.0 - is_bad, weight[rows], binary=True), replace(binned, index=index)


def to_rule(variable: Variable) -> BinRule:
    """Return the entry of a bins file that gives this variable again."""
    bins = variable.binned.bins
    if isinstance(bins, Ranges):
        return BinRule(cuts=bins.cuts, special=bins.special or None, smoothing=variable.smoothing)
    return BinRule(groups=[list(group) for group in bins.groups], smoothing=variable.smoothing)
