"""Ranking reasons by the points that each code cost against the baselines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.evaluation import Rows
from scorestream.pmml.inputs import MISSING
from scorestream.pmml.models.scorecard import Scorecard
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.values import Column, Mask
from scorestream.scoring.engine.compiled import CompiledModel, Evaluation
from scorestream.scoring.engine.factors import Factor, Section
from scorestream.scoring.engine.scale import logit
from scorestream.scoring.inputs.records import Features
from scorestream.scoring.reasons.wording import ReasonTable

Entries = NDArray[np.int32]
Ranking = tuple[Entries, Column]
"""For each row, entries of the reason table padded with -1, and their points padded with NaN."""

DECIMALS = 9
_LARGEST_ROUNDED = 1e290


class Ranker:
    """Ranks the factors of one group of sections, which all apply to the same rows.

    Attributes are numbered across the group as a Scorecard numbers its own. A field counts as a
    characteristic with one attribute.
    """

    def __init__(
        self,
        engine: CompiledModel,
        group: Sequence[Section],
        baselines: Mapping[str, float],
        table: ReasonTable,
    ) -> None:
        self._engine, self.group = engine, group
        factors = [factor for section in group for factor in section.factors]
        self._baselines = np.array([baselines[factor.name] for factor in factors])[:, None]
        self._costs = np.array([s.cost for s in group for _ in s.factors])[:, None]
        self.entries = np.array([e for f in factors for e in _entries(f, table)], np.int32)
        sizes = [len(factor.codes) + 1 for factor in factors]
        self._firsts = np.cumsum([1, *sizes])[:-1, None]
        self._lines = np.repeat(np.arange(len(factors)), sizes)
        uses = Counter(code for factor in factors for code in set(factor.codes))
        self.sharing = [i for i, f in enumerate(factors) if any(uses[c] > 1 for c in f.codes)]
        shared = np.unique(self.entries[np.isin(self._lines, self.sharing)])
        self._slots, self._slot_count = shared.searchsorted(self.entries), len(shared)
        self._leaders = _leaders(group, self.sharing)
        self._if_missing = np.array([*table.if_missing, -1], np.int32)
        self.worded_if_missing = bool((self._if_missing[self.entries] != self.entries).any())
        self._fields = [[engine.lines[name] for name in factor.fields] for factor in factors]
        self.shortfalls: Column | None = None
        """What each attribute costs, if the group is one scorecard without formulas."""
        card = group[0].part.source
        if len(group) == 1 and isinstance(card, Scorecard) and not card.formulas:
            self.shortfalls = self.cost(slice(None), card.points)
            self._rank_attributes(rounded(self.shortfalls))

    def cost(self, attributes: int | slice, points: Any) -> Any:
        """Return the shortfall of attributes that earn these points, in a group of one card."""
        return self.group[0].cost * (self._baselines[self._lines[attributes], 0] - points)

    def rank(self, evaluation: Evaluation, count: int) -> tuple[Rows, Entries, Column] | None:
        """Return the rows that the group scored, and a line for each place in their rankings."""
        traces = [evaluation.scope.traces.get(section.part.source) for section in self.group]
        if not any(traces):
            return None
        rows = traces[0].rows if len(traces) == 1 and traces[0] else slice(None)
        missing = self._missing(evaluation.features, rows) if self.worded_if_missing else None
        if self.shortfalls is not None and not self.sharing and traces[0]:
            attributes, points = self._by_rank(np.asarray(traces[0].detail), count)
        else:
            shortfalls, fired = self.measure(evaluation)
            if self.sharing:
                self._merge(shortfalls, fired, missing)
            attributes, points = _by_size(shortfalls, fired, count)
        entries = self.entries.take(attributes)
        if missing is not None:
            was_missing = np.take_along_axis(missing, self._lines.take(attributes), 0)
            entries = np.where(was_missing, self._if_missing[entries], entries)
        return rows, entries, points

    def measure(self, evaluation: Evaluation) -> tuple[Column, Indexes]:
        """Return each factor's shortfall and attribute, in the rows that `rank` returns."""
        traces = evaluation.scope.traces
        alone = traces[self.group[0].part.source] if len(self.group) == 1 else None
        if alone and self.shortfalls is not None:
            return self.shortfalls.take(np.asarray(alone.detail)), np.asarray(alone.detail)
        size = alone.points.shape[1] if alone else evaluation.scope.size
        shortfalls = np.zeros((len(self._firsts), size))
        fired = np.repeat(self._firsts - 1, size, axis=1)
        for section in self.group:
            if (trace := traces.get(section.part.source)) is None:
                continue
            start = section.first - self.group[0].first
            lines = slice(start, start + len(section.factors))
            rows = slice(None) if alone else trace.rows
            shortfalls[lines, rows] = self._baselines[lines] - section.points(trace)
            if isinstance(section.part.source, Scorecard):
                fired[lines, rows] = np.asarray(trace.detail) + (self._firsts[start] - 1)
            else:
                fired[lines, rows] = self._firsts[lines]
        shortfalls *= self._costs
        if self._adds_probabilities():
            shortfalls *= self._log_odds_slope(
                evaluation.raw[alone.rows if alone else slice(None)], shortfalls
            )
        return shortfalls, fired

    def _rank_attributes(self, shortfalls: Column) -> None:
        costly = np.flatnonzero(shortfalls > 0)
        order = costly[np.argsort(-shortfalls[costly], kind="stable")]
        self.ranked = np.append(order, 0)
        """The attributes that cost points, costliest first, and then one that stands for none."""
        self._ranked_points = np.append(shortfalls[order], np.nan)
        self._ranks = np.full(len(shortfalls), len(order), np.min_scalar_type(2 * len(order) + 2))
        self._ranks[order] = np.arange(len(order))

    def _by_rank(self, fired: Indexes, count: int) -> tuple[Indexes, Column]:
        ranks = self._ranks.take(fired, mode="wrap")
        best = np.zeros((min(count, len(ranks)), ranks.shape[1]), ranks.dtype)
        none, floor = len(self.ranked) - 1, best[0].copy()
        for place in best:
            # Unsigned numbers wrap round, so the ranks that were taken become the greatest.
            np.minimum(np.minimum.reduce(ranks - floor), none - floor, out=place)
            place += floor
            floor = place + (place < none)
        found = best.astype(np.intp)
        return self.ranked.take(found), self._ranked_points.take(found)

    def _merge(self, shortfalls: Column, fired: Indexes, missing: Mask | None) -> None:
        """Give the whole cost of each shared code to the first factor that fired it."""
        if self._leaders is not None and missing is None:
            for line, leader in self._leaders:
                shortfalls[leader] += shortfalls[line]
                shortfalls[line] = 0
            return
        lines, size = self.sharing, shortfalls.shape[1]
        own = shortfalls[lines]
        cells = self._slots.take(fired[lines]) * size + np.arange(size)
        totals = np.bincount(cells.ravel(), own.ravel(), self._slot_count * size)
        first = np.empty(len(totals), np.int32)
        for position in reversed(range(len(lines))):
            first[cells[position]] = position
        leads = first.take(cells) == np.arange(len(lines))[:, None]
        shortfalls[lines] = totals.take(cells) * leads
        if missing is not None:
            known = np.zeros(len(totals), bool)
            known[cells[~missing[lines] & (own > 0)]] = True
            missing[lines] = ~known.take(cells)

    def _missing(self, features: Features, rows: Rows) -> Mask:
        absent = ((features.states == MISSING) | np.isnan(features.values))[:, rows]
        return np.array([absent[lines].all(axis=0) & bool(lines) for lines in self._fields])

    def _adds_probabilities(self) -> bool:
        return self._engine.scale.output == "probability" and not any(
            section.part.log_odds or isinstance(section.part.source, Scorecard)
            for section in self.group
        )

    def _log_odds_slope(self, probability: Column, shortfalls: Column) -> Column:
        """What makes shortfalls in probability add up to the distance in log-odds."""
        distance = np.cumsum(shortfalls, axis=0)[-1]
        distance[np.abs(distance) < 1e-9] = 1e-9
        slope: Column = (logit(probability) - logit(probability - distance)) / distance
        return slope * (abs(self._engine.scale.factor) or 1.0)


def rounded(points: Column) -> Column:
    """Return points without the binary noise that would break a tie."""
    result = np.minimum(points, _LARGEST_ROUNDED)
    return result.round(DECIMALS, out=result)


def rank(rankers: Sequence[Ranker], evaluation: Evaluation, count: int) -> Ranking:
    """Return the first reasons of each row, from whichever group scored it."""
    entries = np.full((count, evaluation.scope.size), -1, np.int32)
    points = np.full(entries.shape, np.nan)
    for ranker in rankers:
        if ranking := ranker.rank(evaluation, count):
            rows, places = ranking[0], len(ranking[1])
            entries[:places, rows], points[:places, rows] = ranking[1:]
    return entries.T, points.T


def lead_with_rules(ranking: Ranking, rules: Mapping[int, Mask], width: int) -> Ranking:
    """Put the entries of fired rules first. They displace other reasons, but never each other."""
    count = ranking[0].shape[1]
    entries = np.full((len(ranking[0]), width), -1, np.int32)
    points = np.full(entries.shape, np.nan)
    entries[:, :count], points[:, :count] = ranking
    rows = np.flatnonzero(np.logical_or.reduce(list(rules.values())))
    if len(rows):
        fired = np.column_stack([np.where(mask[rows], entry, -1) for entry, mask in rules.items()])
        scored = ranking[0][rows]
        candidates = np.hstack([fired, scored])
        order = np.argsort(candidates < 0, axis=1, kind="stable")[:, :width]
        beyond = np.arange(width) >= np.maximum(count, (fired >= 0).sum(axis=1))[:, None]
        entries[rows] = np.where(beyond, -1, np.take_along_axis(candidates, order, 1))
        costs = np.hstack([np.full(fired.shape, np.nan), ranking[1][rows]])
        points[rows] = np.where(entries[rows] < 0, np.nan, np.take_along_axis(costs, order, 1))
    return entries, points


def _entries(factor: Factor, table: ReasonTable) -> list[int]:
    return [-1, *(table.index[code] for code in factor.codes)]


def _leaders(group: Sequence[Section], sharing: list[int]) -> list[tuple[int, int]] | None:
    """Pair each factor with the first that has its code, if that is the same in every row."""
    factors = group[0].factors
    if len(group) > 1 or any(len(set(factors[line].codes)) > 1 for line in sharing):
        return None
    first = {factors[line].codes[0]: line for line in reversed(sharing)}
    return [(line, leader) for line in sharing if (leader := first[factors[line].codes[0]]) != line]


def _by_size(shortfalls: Column, fired: Indexes, count: int) -> tuple[Indexes, Column]:
    remaining = rounded(shortfalls)
    lines, size = remaining.shape
    # The earliest line has the highest priority, so it wins a tie.
    priorities = np.arange(lines, 0, -1, dtype=np.min_scalar_type(lines))[:, None]
    rows = np.arange(size)
    attributes = np.empty((min(count, lines), size), np.intp)
    points = np.empty(attributes.shape)
    for place, most in enumerate(points):
        np.fmax.reduce(remaining, out=most)
        priority = np.maximum.reduce((remaining == most) * priorities, initial=1)
        cells = (lines - priority).astype(np.intp) * size + rows
        attributes[place] = fired.take(cells)
        remaining.put(cells, 0)
    costly = points > 0
    return attributes * costly, np.where(costly, points, np.nan)
