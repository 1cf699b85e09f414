"""Each variable's first bins: as given, cut evenly, or narrow candidates for a search."""

from collections.abc import Collection, Mapping

import numpy as np

from scorestream.errors import ScorestreamError
from scorestream.training.binning import unsupervised
from scorestream.training.binning.supervised import Search, Searches
from scorestream.training.binning.variables import BinnedVariable, Variables
from scorestream.training.data import screening
from scorestream.training.data.bins import Binned, Bins, Groups, Ranges, number_text, value_text
from scorestream.training.data.columns import (
    CategoryColumn,
    Column,
    Distribution,
    NumberColumn,
    PastLoans,
    folded,
    parallel_map,
)
from scorestream.training.data.special_codes import special_codes
from scorestream.training.notes import Notes
from scorestream.training.options import MOST_BINS, BinRule, Options

EVEN_CUTS = {
    "equal-frequency": unsupervised.equal_frequency,
    "equal-width": unsupervised.equal_width,
}
_EVEN_BINS = 8
_MOST_FOUND_BINS = 12
_MOST_CANDIDATE_RANGES = 24
_CANDIDATES_OF_A_KIND = 1200
# By default an ordinary bin holds this share of the loans and this many, or a tenth of a few.
_LEAST_SHARE = 0.02
_FEWEST_LOANS = 30
_OLDEST_AGE = 100
_LARGEST_COUNT = 100


def first_bins(
    loans: PastLoans,
    options: Options,
    rules: Mapping[str, BinRule],
    named: Collection[str],
    notes: Notes,
) -> tuple[Variables, Searches]:
    """Return the usable variables, and a search for each whose bins are only candidates so far.

    A variable that the modeller has `named` is never taken for an id or a date.
    """

    def examine(name: str) -> tuple[Binned | None, Notes]:
        own = Notes()
        bins = _first_bins(name, loans, options, rules.get(name, BinRule()), name in named, own)
        return None if bins is None else Binned.of(bins, name, loans), own

    variables = {}
    searches = {}
    examined = parallel_map(examine, loans.columns, len(loans))
    for name, (binned, own) in zip(loans.columns, examined, strict=True):
        notes.add(own)
        if binned is None:
            continue
        rule = rules.get(name, BinRule())
        variables[name] = BinnedVariable(binned, rule.smoothing)
        is_even = (rule.method or options.binning) in EVEN_CUTS and isinstance(binned.bins, Ranges)
        if not rule.manual and not is_even:
            searches[name] = _search(name, rule, options, loans)
    return variables, searches


def to_rule(variable: BinnedVariable) -> BinRule:
    """Return the entry of a bins file that gives this variable again."""
    bins = variable.binned.bins
    if isinstance(bins, Ranges):
        return BinRule(cuts=bins.cuts, special=bins.special or None, smoothing=variable.smoothing)
    return BinRule(groups=[list(group) for group in bins.groups], smoothing=variable.smoothing)


def _search(name: str, rule: BinRule, options: Options, loans: PastLoans) -> Search:
    least_share = _given_share(rule, options)
    if least_share is None:
        least_share = max(_LEAST_SHARE, min(_FEWEST_LOANS / float(loans.evidence.sum()), 0.1))
    direction = rule.direction
    if direction is None and screening.is_age(name):
        # Points that never fall with age obey the rule for those of 62 and over.
        direction = "higher-is-better"
    return Search(
        method=rule.method or options.binning,
        most_bins=rule.max_bins or options.max_bins or _MOST_FOUND_BINS,
        least_share=least_share,
        direction=direction if isinstance(loans.columns[name], NumberColumn) else None,
    )


def _given_share(rule: BinRule, options: Options) -> float | None:
    return options.min_share if rule.min_share is None else rule.min_share


def _first_bins(
    name: str, loans: PastLoans, options: Options, rule: BinRule, is_named: bool, notes: Notes
) -> Bins | None:
    column = loans.columns[name]
    if screening.is_constant(column):
        notes.leave_out(name, "it is constant, with the same value in every row")
        return None
    numbers = Distribution.of(column, loans.evidence) if isinstance(column, NumberColumn) else None
    if not is_named and (reason := screening.id_or_date(name, column, numbers)):
        notes.leave_out_unless_named(name, reason)
        return None
    if rule.groups is not None:
        return _given_groups(name, rule.groups, column, notes)
    if isinstance(column, CategoryColumn):
        count = _candidate_count(loans, CategoryColumn, MOST_BINS)
        return Groups(unsupervised.common_categories(column, loans.evidence, count))
    assert numbers is not None
    special = _special(name, rule, numbers, options.encoding != "none", notes)
    ordinary = numbers.without(special)
    cuts = rule.cuts
    if cuts is None:
        cuts = _cuts(column, ordinary, special, rule, options, loans)
    never_negative = bool(np.all(ordinary.values[:1] >= 0)) and min(cuts, default=0) >= 0
    is_count = ordinary.is_whole and max(map(abs, cuts), default=0) <= _LARGEST_COUNT
    return Ranges(cuts, special, never_negative, is_count)


def _cuts(
    column: NumberColumn,
    ordinary: Distribution,
    special: tuple[float, ...],
    rule: BinRule,
    options: Options,
    loans: PastLoans,
) -> tuple[float, ...]:
    method = rule.method or options.binning
    most = rule.max_bins or options.max_bins
    if method not in EVEN_CUTS:
        count = _candidate_count(loans, NumberColumn, _MOST_CANDIDATE_RANGES)
        return unsupervised.candidate_cuts(ordinary, max(count, most or 0))
    population = Distribution.of(column, loans.weight).without(special)
    cuts = EVEN_CUTS[method](population, most or _EVEN_BINS)
    smallest = (_given_share(rule, options) or 0) * loans.total
    return unsupervised.without_thin_ranges(population, cuts, smallest)


def _candidate_count(loans: PastLoans, kind: type[Column], most: int) -> int:
    """Return how many candidate bins each column of a kind gets. A fit is cubic in their sum."""
    alike = sum(isinstance(column, kind) for column in loans.columns.values())
    return max(8, min(_CANDIDATES_OF_A_KIND // alike, most))


def _special(
    name: str, rule: BinRule, distribution: Distribution, is_binned: bool, notes: Notes
) -> tuple[float, ...]:
    """Return the declared special values or else, with automatic bins, the likely ones."""
    if rule.special is not None:
        return rule.special
    codes = special_codes(distribution)
    if screening.is_age(name):
        codes = tuple(code for code in codes if not 0 < code <= _OLDEST_AGE)
    if not codes:
        return ()
    seen = f"{name} seems to hold special codes ({', '.join(map(number_text, codes))})"
    if rule.manual or not is_binned:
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
    if isinstance(column, NumberColumn):
        return Groups(tuple(tuple(map(float, group)) for group in texts))
    if unseen := len(set(members) - set(map(folded, column.labels))):
        notes.warn(f"No training loan has {unseen} of the categories in the bins of {name}")
    return Groups(tuple(tuple(text.strip() for text in group) for group in texts))
