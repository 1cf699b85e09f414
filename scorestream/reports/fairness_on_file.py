"""Fairness before launch: a model on a file, and what dropping each characteristic would do."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.reports.fairness import (
    SMALLEST_GROUP,
    Dropped,
    Fairness,
    Group,
    GroupCounts,
    compare_groups,
)
from scorestream.reports.loans import ScoredLoans, Target
from scorestream.reports.segments import split_by_value
from scorestream.reports.statistics.discrimination import Floats, ScoreCounts, gini, ratio
from scorestream.scoring import Characteristic, Model, Scores
from scorestream.scoring.results import APPROVE
from scorestream.tables.labels import is_missing_marker

Rows = Mapping[str, NDArray[np.intp]]


def fairness_on_file(
    name: str,
    source: str,
    model: Model,
    loans: ScoredLoans,
    column: str,
    reference: str | None,
    target: Target | None,
) -> Fairness:
    """Compare the groups of the loans' `column`. A row with no group is in none."""
    groups = split_by_value(loans.columns[column])
    groups = {label: rows for label, rows in groups.items() if not is_missing_marker(label)}
    large = {label: rows for label, rows in groups.items() if len(rows) >= SMALLEST_GROUP}
    counts = _count_groups(model, loans.scores, large)
    chosen, shown = compare_groups(model.description, counts, reference)
    bad = target.bad_flags(loans.columns[target.column]) if target else None
    return Fairness(
        model=name,
        version=None,
        source=source,
        high_is_bad=model.high_is_bad,
        reference=chosen,
        groups=shown,
        hidden_groups=len(groups) - len(shown),
        unmatched_labels=0,
        without=_drop_each_characteristic(model, loans.scores, large, shown, bad),
    )


def _count_groups(model: Model, scores: Scores, groups: Rows) -> dict[str, GroupCounts]:
    """Return each group's counts, given the positions of its rows among the scores."""
    if (scores.outcome < 0).all():
        raise ScorestreamError(
            "the model has no cut-off, so it approves nobody: set one under [policy] in model.toml"
        )
    counts = {}
    for name, rows in groups.items():
        approved = int((scores.outcome[rows] == APPROVE).sum())
        counts[name] = GroupCounts(len(rows), approved, None, model.tally(scores.take(rows)))
    return counts


def _drop_each_characteristic(
    model: Model, scores: Scores, groups: Rows, shown: list[Group], bad: Floats | None
) -> list[Dropped]:
    """Return the model as it is, then without each characteristic, the fairest first.

    The other points stay as they are, and the cut-off moves so that as many are approved.
    `shown` has the reference group first.
    """
    if scores.bins is None or len(shown) < 2:
        return []
    goodness = -scores.score if model.high_is_bad else scores.score
    approved = scores.outcome == APPROVE
    scores_too_low = goodness < goodness[approved].min(initial=np.inf)
    eligible = approved | (scores_too_low & ~_stopped_by_policy(scores))

    def measured(name: str | None, ranking: Floats) -> Dropped:
        chances = _approval_chances(ranking, eligible, int(approved.sum()))
        reference, *others = (float(chances[groups[group.name]].mean()) for group in shown)
        ratios = {g.name: ratio(rate, reference) for g, rate in zip(shown[1:], others, strict=True)}
        return Dropped(name, ratios, None if bad is None else gini(ScoreCounts.of(ranking, bad)))

    dropped = []
    for position, characteristic in enumerate(model.characteristics):
        points = _points(characteristic, scores.bins[:, position])
        if points is not None:
            ranking = goodness + points if model.high_is_bad else goodness - points
            dropped.append(measured(characteristic.name, ranking.round(9)))
    dropped.sort(key=lambda each: -min(value or 0 for value in each.impact_ratios.values()))
    return [measured(None, goodness), *dropped]


def _stopped_by_policy(scores: Scores) -> NDArray[np.bool_]:
    """Those whom no score would get approved. A rule's reason comes first, and has no points."""
    stopped = np.zeros(len(scores), bool)
    if scores.reasons is not None and scores.reason_points is not None:
        stopped |= (scores.reasons[:, 0] >= 0) & np.isnan(scores.reason_points[:, 0])
    for other in (scores.cards or {}).values():
        stopped |= other.outcome > APPROVE
    return stopped


def _points(characteristic: Characteristic, bins: NDArray[np.integer]) -> Floats | None:
    """Each row's points above the mean, or None if a bin that occurs has no known points."""
    by_bin = np.array([each.mean_points for each in characteristic.bins], np.float64)
    scored = bins >= 0
    points = by_bin[bins[scored]]
    if not scored.any() or np.isnan(points).any():
        return None
    above_mean = np.zeros(len(bins))
    above_mean[scored] = points - points.mean()
    return above_mean


def _approval_chances(ranking: Floats, eligible: NDArray[np.bool_], approvals: int) -> Floats:
    """1 for the best `approvals` of the eligible. Those tied at the cut-off share what is left."""
    chances = np.zeros(len(ranking))
    if approvals:
        last = np.sort(ranking[eligible])[-approvals]
        above = eligible & (ranking > last)
        tied = eligible & (ranking == last)
        chances[above] = 1
        chances[tied] = (approvals - above.sum()) / tied.sum()
    return chances
