"""The baselines of `method = "cutoff"` at other cut-offs, so that one can move without the sample.

Each is a mean over at least 30 applicants, so no row of the sample is kept.
"""

import math
from collections.abc import Sequence

import numpy as np

from scorestream.pmml.values import Column, show
from scorestream.scoring.config import Policy

# "Just above the cut-off" is the nearest tenth of those who pass it, and at least this many.
_NEAR_SHARE = 0.1
_NEAR_LEAST = 30
_MOST_CUT_OFFS = 201
_MOST_NUMBERS = 5000

CutOffTable = dict[str, str]
"""By cut-off, the baselines in the order of the characteristics, with spaces between them."""


def baseline_cut_off(policy: Policy) -> float | None:
    """Return the cut-off that baselines are measured at: the decline one, or else the referral."""
    cut_offs = (
        policy.decline_at_or_below,
        policy.decline_at_or_above,
        policy.refer_at_or_below,
        policy.refer_at_or_above,
    )
    return next((cut_off for cut_off in cut_offs if cut_off is not None), None)


def just_passing(scores: Column, cut_off: float, high_is_bad: bool) -> slice:
    """Return where those who just pass a cut-off lie among scores in rising order, with ties."""
    if high_is_bad:
        end = int(scores.searchsorted(cut_off, "left"))
        count = min(end, max(_NEAR_LEAST, math.ceil(_NEAR_SHARE * end)))
        return slice(int(scores.searchsorted(scores[end - count], "left")) if count else end, end)
    start = int(scores.searchsorted(cut_off, "right"))
    passing = len(scores) - start
    count = min(passing, max(_NEAR_LEAST, math.ceil(_NEAR_SHARE * passing)))
    end = int(scores.searchsorted(scores[start + count - 1], "right")) if count else start
    return slice(start, end)


def tabulate(
    runs: Sequence[tuple[Column, Column]], cut_off: float, high_is_bad: bool
) -> CutOffTable:
    """Return the baselines at round cut-offs on both sides of the present one.

    Each run of the sample has its scores, and a line of points for each characteristic, with NaN
    where its segment did not apply.
    """
    scores = np.concatenate([its_scores for its_scores, _ in runs])
    characteristics = len(runs[0][1])
    most = min(_MOST_CUT_OFFS, _MOST_NUMBERS // max(1, characteristics))
    table: dict[float, list[str]] = {each: [] for each in _round_cut_offs(scores, cut_off, most)}
    order = scores.argsort(kind="stable")
    for line in range(characteristics):
        earned = np.concatenate([points[line] for _, points in runs])[order]
        applied = ~np.isnan(earned)
        its_scores = scores[order][applied]
        earned = earned[applied]
        for each in list(table):
            near = earned[just_passing(its_scores, each, high_is_bad)]
            if len(near) < _NEAR_LEAST:
                del table[each]
            else:
                table[each].append(show(steady(float(near.mean()))))
    return {show(each): " ".join(means) for each, means in table.items()}


def look_up(table: CutOffTable, cut_off: float, names: Sequence[str]) -> dict[str, float] | None:
    """Return the baselines at a cut-off by characteristic, or None if the table lacks it."""
    try:
        return dict(zip(names, map(float, table[show(cut_off)].split()), strict=True))
    except (KeyError, ValueError):
        return None


def steady(value: float) -> float:
    """Drop the last digits of a sum, which depend on how the sample was cut into batches."""
    return round(float(f"{value:.13g}"), 11) + 0.0


def _round_cut_offs(scores: Column, cut_off: float, most: int) -> list[float]:
    """Return the round numbers nearest a cut-off: whole ones, unless the scores lie closer."""
    spread = float(np.subtract(*np.quantile(scores, [0.99, 0.01])))
    places = 0
    if 0 < spread < 50 and (scores % 1 != 0).any():
        places = min(9, -math.floor(math.log10(spread / 50)))
    step = 10.0**-places
    nearest = round(cut_off, places)
    steps = range(-(most // 2), most // 2 + 1)
    return sorted({cut_off, *(round(nearest + step * count, places) for count in steps)})
