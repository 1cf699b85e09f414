"""Score bands, and what a cut-off at each band's edge would do."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import ScorestreamError
from scorestream.reports.statistics.discrimination import Floats, ScoreCounts, ratio

BandMethod = Literal["width", "frequency"]


@dataclass(frozen=True)
class Band:
    """Scores from `low` up to but not including `high`; the top band includes `high` too.

    Cumulative figures cover this band and all riskier ones. Rates cover known outcomes only.
    """

    label: str
    low: float
    high: float
    count: float
    share: float | None
    goods: float
    bads: float
    bad_rate: float | None
    cumulative_share: float | None
    cumulative_good_share: float | None
    cumulative_bad_share: float | None
    cumulative_bad_rate: float | None
    ks: float | None


@dataclass(frozen=True)
class Cutoff:
    """The effect of declining `score` and everything riskier. `bad_rate` is among the approved."""

    score: float
    approval_rate: float | None
    bad_rate: float | None
    bads_declined: float | None
    goods_declined: float | None
    profit: float | None = None
    """What the approved loans earn in all, if prices were given."""


@dataclass(frozen=True)
class Prices:
    """What a good loan earns, and what a bad one loses. Both are positive amounts."""

    profit: float
    loss: float

    def __post_init__(self) -> None:
        if not (self.profit > 0 and self.loss > 0):
            raise ScorestreamError("the profit and the loss must each be a number above 0")

    def earnings(self, counts: ScoreCounts) -> Floats:
        """Return the profit at each score, riskiest first. Unknown outcomes earn nothing."""
        return (counts.goods * self.profit - counts.bads * self.loss)[counts.riskiest_first]


def band_edges(counts: ScoreCounts, method: BandMethod = "width", count: int = 10) -> list[float]:
    """Return the edges of at most `count` bands. A score is never split between two bands."""
    if not len(counts.scores):
        return []
    low = float(counts.scores[0])
    high = float(counts.scores[-1])
    if low == high:
        return [low, high]
    if method == "frequency":
        return [low, *_quantile_edges(counts, count), high]
    if _whole(counts.scores) and high - low < count:
        return [*np.arange(low, high + 1).tolist(), high]
    # Rounded, so that a score of 0.3 is not below an edge of 0.30000000000000004.
    digits = 9 - math.floor(math.log10(high - low))
    return [
        low,
        *(round(low + (high - low) * step / count, digits) for step in range(1, count)),
        high,
    ]


def _quantile_edges(counts: ScoreCounts, count: int) -> list[float]:
    """Return the scores below which the share of accounts is nearest to each quantile."""
    below = np.cumsum(counts.accounts)[:-1]
    targets = counts.total * np.arange(1, count) / count
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, targets)
    return [float(score) for score in counts.scores[np.unique(nearest) + 1]]


def _whole(scores: Floats) -> bool:
    return bool((scores == np.round(scores)).all())


def _labels(counts: ScoreCounts, edges: list[float]) -> list[str]:
    if _whole(counts.scores):
        lows = [math.ceil(edge) for edge in edges[:-1]]
        highs = [*(low - 1 for low in lows[1:]), math.floor(edges[-1])]
        if all(low <= high for low, high in zip(lows, highs, strict=True)):
            return [
                f"{low} to {high}" if low < high else f"{low}"
                for low, high in zip(lows, highs, strict=True)
            ]
    for digits in range(4, 18):
        shown = [f"{float(f'{edge:.{digits}g}'):.15g}" for edge in edges]
        if len(set(shown)) == len(set(edges)):
            break
    *lower, top = pairwise(shown)
    return [*(f"{low} to <{high}" for low, high in lower), f"{top[0]} to {top[1]}"]


def band_indexes(counts: ScoreCounts, edges: list[float]) -> NDArray[np.intp]:
    """Return the band of each distinct score, counted from the lowest."""
    return np.searchsorted(edges[1:-1], counts.scores, side="right")


def bands(counts: ScoreCounts, edges: list[float]) -> list[Band]:
    """Return the bands, riskiest first. The outer two stretch to take any score beyond them."""
    if not len(counts.scores):
        return []
    lowest = float(counts.scores[0])
    highest = float(counts.scores[-1])
    edges = [min(edges[0], lowest), *edges[1:-1], max(edges[-1], highest)]
    position = band_indexes(counts, edges)
    labels = _labels(counts, edges)
    sums = np.column_stack(
        [
            np.bincount(position, part, len(labels))
            for part in (counts.accounts, counts.goods, counts.bads)
        ]
    )
    result = []
    reached = np.zeros(3)
    for index in range(len(labels))[counts.riskiest_first]:
        reached += sums[index]
        result.append(
            _band(labels[index], edges[index], edges[index + 1], sums[index], reached, counts)
        )
    return result


def _band(
    label: str, low: float, high: float, own: Floats, reached: Floats, counts: ScoreCounts
) -> Band:
    count, goods, bads = (int(value) if value.is_integer() else value for value in own.tolist())
    good_share = ratio(reached[1], counts.good_total)
    bad_share = ratio(reached[2], counts.bad_total)
    return Band(
        label=label,
        low=low,
        high=high,
        count=count,
        share=ratio(count, counts.total),
        goods=goods,
        bads=bads,
        bad_rate=ratio(bads, goods + bads),
        cumulative_share=ratio(reached[0], counts.total),
        cumulative_good_share=good_share,
        cumulative_bad_share=bad_share,
        cumulative_bad_rate=ratio(reached[2], reached[1] + reached[2]),
        ks=None if good_share is None or bad_share is None else bad_share - good_share,
    )


def cutoffs(counts: ScoreCounts, edges: list[float], prices: Prices | None = None) -> list[Cutoff]:
    """Return a cut-off at the safest score seen in each band but the last, most lenient first."""
    riskiest_first = band_indexes(counts, edges)[counts.riskiest_first]
    band_starts = np.flatnonzero(np.diff(riskiest_first)) + 1
    return [_cutoff(counts, declined, prices) for declined in band_starts.tolist()]


def best_cutoff(counts: ScoreCounts, prices: Prices) -> Cutoff | None:
    """Return the most profitable cut-off at any score, or None if approving everyone earns most.

    Of several that earn the same, the one that approves most is taken.
    """
    given_up = np.concatenate([[0.0], np.cumsum(prices.earnings(counts))])
    declined = int(np.argmin(given_up))
    return _cutoff(counts, declined, prices) if declined else None


def _cutoff(counts: ScoreCounts, declined: int, prices: Prices | None) -> Cutoff:
    """The effect of declining that many of the riskiest distinct scores."""
    order = counts.riskiest_first
    goods = counts.goods[order]
    bads = counts.bads[order]
    approved_bads = bads[declined:].sum()
    return Cutoff(
        score=float(counts.scores[order][declined - 1]),
        approval_rate=ratio(counts.accounts[order][declined:].sum(), counts.total),
        bad_rate=ratio(approved_bads, approved_bads + goods[declined:].sum()),
        bads_declined=ratio(bads[:declined].sum(), counts.bad_total),
        goods_declined=ratio(goods[:declined].sum(), counts.good_total),
        profit=float(prices.earnings(counts)[declined:].sum()) if prices else None,
    )
