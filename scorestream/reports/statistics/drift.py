"""How a version's applications differ from its baseline, bin by bin."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from scorestream.reports.statistics.discrimination import ratio
from scorestream.reports.statistics.stability import TOO_FEW, points_shift, psi
from scorestream.scoring import Model
from scorestream.scoring.description import Characteristic, Description
from scorestream.scoring.results import APPROVE, DECLINE
from scorestream.scoring.tally import Tally

# The longest span that each way of naming a time can chart.
_CALENDAR = [
    (timedelta(minutes=2), "%H:%M:%S"),
    (timedelta(hours=2), "%H:%M"),
    (timedelta(days=4), "%d %b %H:00"),
    (timedelta(days=100), "%d %b"),
    (timedelta.max, "%b %Y"),
]


@dataclass(frozen=True)
class Total:
    """The tally of all that a version decided from one time through another."""

    first_at: datetime
    last_at: datetime
    tally: Tally

    def __add__(self, other: "Total") -> "Total":
        first = min(self.first_at, other.first_at)
        last = max(self.last_at, other.last_at)
        return Total(first, last, self.tally + other.tally)


@dataclass(frozen=True)
class BinDrift:
    label: str
    points: float | None
    baseline_count: int
    count: int
    baseline_share: float | None
    share: float | None


@dataclass(frozen=True)
class Drift:
    """The score's or a characteristic's drift. Over too few decisions there is no PSI."""

    name: str
    psi: float | None
    smoothed: bool
    points_shift: float | None
    bins: list[BinDrift]


@dataclass(frozen=True)
class DriftPoint:
    """One point of the drift over time."""

    label: str
    first_at: datetime
    decisions: int
    approval_rate: float | None
    decline_rate: float | None
    mean_score: float | None
    psi: float | None
    characteristics: dict[str, float | None]


def combined(totals: Sequence[Total]) -> Total | None:
    return sum(totals[1:], totals[0]) if totals else None


def mean_score(tally: Tally) -> float | None:
    return ratio(tally.score_sum, tally.volume)


def outcome_rate(tally: Tally, outcome: int) -> float | None:
    """Return the share of decisions with an outcome, or None if the version has no cut-off."""
    return ratio(tally.outcomes[outcome], sum(tally.outcomes))


def uncounted_inputs(model: Model) -> set[str]:
    """Return the inputs whose missing and invalid values the version's reference did not count.

    A reference that has no outcomes was counted for the PMML alone, without rules or other cards.
    """
    if model.reference is None or any(model.reference.outcomes):
        return set()
    return {each.name for each in model.inputs[len(model.card.engine.document.inputs) :]}


def score_drift(description: Description, baseline: Tally, tally: Tally) -> Drift:
    now = mean_score(tally)
    then = mean_score(baseline)
    shift = None if now is None or then is None else now - then
    bins = [(label, None) for label in description.score_labels]
    return _drift("score", bins, baseline.scores, tally.scores, shift)


def characteristic_drifts(description: Description, baseline: Tally, tally: Tally) -> list[Drift]:
    drifts = []
    for position, characteristic in enumerate(description.characteristics):
        expected = baseline.characteristics[position]
        actual = tally.characteristics[position]
        # Those in another segment get no points from it, so that the shifts still add up.
        shift = _shift(
            characteristic,
            [*expected, baseline.volume - sum(expected)],
            [*actual, tally.volume - sum(actual)],
        )
        bins = [(bin.label, bin.mean_points) for bin in characteristic.bins]
        drifts.append(_drift(characteristic.name, bins, expected, actual, shift))
    return drifts


def other_card_drifts(model: Model, baseline: Tally, tally: Tally) -> list[Drift]:
    """Return the drift of each other card's score and characteristics, named as `fraud.age`."""
    drifts = []
    for name, card in model.cards.items():
        expected = baseline.cards.get(name) or card.reference or card.empty_tally()
        actual = tally.cards.get(name) or card.empty_tally()
        own = [
            score_drift(card.description, expected, actual),
            *characteristic_drifts(card.description, expected, actual),
        ]
        drifts += [dataclasses.replace(drift, name=f"{name}.{drift.name}") for drift in own]
    return drifts


def _shift(characteristic: Characteristic, expected: list[int], actual: list[int]) -> float | None:
    points = [*(bin.mean_points for bin in characteristic.bins), 0.0]
    unknown = (p is None and e + a for p, e, a in zip(points, expected, actual, strict=True))
    if any(unknown) or not (any(expected) and any(actual)):
        return None
    return points_shift(expected, actual, [value or 0.0 for value in points])


def _drift(
    name: str,
    bins: Sequence[tuple[str, float | None]],
    expected: list[int],
    actual: list[int],
    shift: float | None,
) -> Drift:
    before = sum(expected)
    after = sum(actual)
    rows = [
        BinDrift(label, points, then, now, ratio(then, before), ratio(now, after))
        for (label, points), then, now in zip(bins, expected, actual, strict=True)
    ]
    if not before or after < TOO_FEW:
        return Drift(name, None, False, shift, rows)
    index = psi(expected, actual)
    return Drift(name, index.value, index.smoothed, shift, rows)


def over_time(
    description: Description, baseline: Tally, totals: Sequence[Total]
) -> list[DriftPoint]:
    """Return a step per day, or whichever unit suits. One with too few decisions joins the next."""
    if not totals:
        return []
    span = totals[-1].last_at - totals[0].first_at
    pattern = next(pattern for longest, pattern in _CALENDAR if span <= longest)
    steps: list[Total] = []
    for _, group in groupby(totals, key=lambda total: total.first_at.strftime(pattern)):
        first, *rest = group
        unit = sum(rest, first)
        if steps and steps[-1].tally.volume < TOO_FEW:
            unit += steps.pop()
        steps.append(unit)
    return [_step(description, baseline, step, pattern) for step in steps]


def _step(description: Description, baseline: Tally, total: Total, pattern: str) -> DriftPoint:
    tally = total.tally
    drifts = characteristic_drifts(description, baseline, tally)
    return DriftPoint(
        label=total.first_at.strftime(pattern),
        first_at=total.first_at,
        decisions=tally.volume,
        approval_rate=outcome_rate(tally, APPROVE),
        decline_rate=outcome_rate(tally, DECLINE),
        mean_score=mean_score(tally),
        psi=score_drift(description, baseline, tally).psi,
        characteristics={drift.name: drift.psi for drift in drifts},
    )
