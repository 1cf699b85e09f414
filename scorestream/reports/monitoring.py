"""The figures of the monitoring pack, from counts alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from scorestream.reports.statistics.bands import Band, band_edges, bands
from scorestream.reports.statistics.discrimination import (
    Floats,
    ScoreCounts,
    calibration,
    gini,
    ks,
    observed_pdo,
    ratio,
)
from scorestream.reports.statistics.drift import (
    BinDrift,
    Drift,
    DriftPoint,
    Total,
    characteristic_drifts,
    combined,
    mean_score,
    other_card_drifts,
    outcome_rate,
    over_time,
    score_drift,
    uncounted_inputs,
)
from scorestream.reports.statistics.stability import PSI_ACT, TOO_FEW
from scorestream.reports.verdict import Verdict, check_outcomes, check_performance, check_stability
from scorestream.reports.vintages import Vintage
from scorestream.scoring import Model
from scorestream.scoring.results import APPROVE, DECLINE, OUTCOMES
from scorestream.scoring.tally import Tally


@dataclass(frozen=True)
class VersionPeriod:
    """What one version did in a period, and how those of its loans with an outcome went."""

    version: int
    roles: str
    totals: list[Total]
    loans: ScoreCounts
    promised: Floats | None
    """The probability of going bad that was given at each of the loans' scores."""
    unmatured_loans: int
    """Loans with an outcome that are left out of `loans` as too young."""


@dataclass(frozen=True)
class Overrides:
    """How often underwriters changed one outcome into another."""

    model_outcome: str | None
    outcome: str
    count: int


@dataclass(frozen=True)
class TimelineEntry:
    """A deployment or an alert."""

    at: datetime
    version: int | None
    event: str
    detail: str


@dataclass(frozen=True)
class Baseline:
    source: str
    decisions: int
    mean_score: float | None
    first_at: datetime | None
    last_at: datetime | None


@dataclass(frozen=True)
class Rate:
    name: str
    count: int
    rate: float | None
    baseline_rate: float | None


@dataclass(frozen=True)
class VersionSummary:
    version: int
    roles: str
    decisions: int
    approval_rate: float | None
    decline_rate: float | None
    mean_score: float | None
    loans: int
    bad_rate: float | None
    ks: float | None
    gini: float | None


@dataclass(frozen=True)
class Pack:
    """The monitoring pack of one version over one period. `--json` prints it."""

    model: str
    version: int
    verdict: Verdict
    first_at: datetime
    last_at: datetime
    decisions: int
    dead_letters: int
    mean_score: float | None
    baseline: Baseline | None
    too_few: bool
    psi: float | None
    smoothed: bool
    score_bins: list[BinDrift]
    characteristics: list[Drift]
    other_cards: list[Drift]
    over_time: list[DriftPoint]
    outcomes: list[Rate]
    missing: list[Rate]
    invalid: list[Rate]
    reasons: list[Rate]
    ks: float | None
    gini: float | None
    calibration: float | None
    pdo: float | None
    observed_pdo: float | None
    bands: list[Band]
    unmatured_loans: int
    vintages: list[Vintage]
    overrides: list[Overrides]
    versions: list[VersionSummary]
    events: list[TimelineEntry]

    def moved(self) -> list[str]:
        """Return the names of whatever has a PSI that calls for action."""
        indexes = [("the score", self.psi), *((c.name, c.psi) for c in self.characteristics)]
        return [name for name, value in indexes if value is not None and value >= PSI_ACT]


def build_pack(
    name: str,
    model: Model,
    record: VersionPeriod,
    *,
    earlier: Total | None,
    peers: Sequence[VersionPeriod],
    overrides: list[Overrides],
    vintages: list[Vintage],
    events: list[TimelineEntry],
) -> Pack:
    """Compare with `earlier` if given, else with the sample, else the period with itself."""
    whole = sum(record.totals[1:], record.totals[0])
    tally = whole.tally
    description = model.description
    pdo = model.config.scaling.pdo
    loans = record.loans
    baseline, expected, actual = _comparison(model, record.totals, tally, earlier)
    score = score_drift(description, expected, actual)
    drifts = characteristic_drifts(description, expected, actual)
    other_cards = other_card_drifts(model, expected, actual)
    psis = {"the score": score.psi, **{drift.name: drift.psi for drift in [*drifts, *other_cards]}}
    checks = [
        check_stability(psis),
        check_outcomes(expected, actual),
        *check_performance(loans, record.promised),
    ]
    return Pack(
        model=name,
        version=record.version,
        verdict=Verdict.of(checks),
        first_at=whole.first_at,
        last_at=whole.last_at,
        decisions=tally.volume,
        dead_letters=tally.errors,
        mean_score=mean_score(tally),
        baseline=baseline,
        too_few=actual.volume < TOO_FEW,
        psi=score.psi,
        smoothed=score.smoothed,
        score_bins=score.bins,
        characteristics=drifts,
        other_cards=other_cards,
        over_time=over_time(description, expected, record.totals),
        outcomes=_outcome_rates(expected, tally),
        missing=_field_rates(model, expected, tally, "missing"),
        invalid=_field_rates(model, expected, tally, "invalid"),
        reasons=_reason_rates(model, expected, tally),
        ks=ks(loans),
        gini=gini(loans),
        calibration=None if record.promised is None else calibration(loans, record.promised),
        pdo=None if pdo is None else abs(pdo),
        observed_pdo=observed_pdo(loans),
        bands=bands(loans, band_edges(loans)),
        unmatured_loans=record.unmatured_loans,
        vintages=vintages,
        overrides=overrides,
        versions=[_summary(peer) for peer in peers],
        events=events,
    )


def _comparison(
    model: Model, totals: list[Total], tally: Tally, earlier: Total | None
) -> tuple[Baseline | None, Tally, Tally]:
    """Return the baseline, its counts, and the counts to compare with them."""
    source = "earlier period"
    if earlier is None and model.reference is not None:
        sample = model.reference
        return Baseline("sample", sample.volume, mean_score(sample), None, None), sample, tally
    if earlier is None and len(totals) > 1:
        reached = list(accumulate(total.tally.volume for total in totals[:-1]))
        cut = 1 + min(range(len(reached)), key=lambda i: abs(2 * reached[i] - tally.volume))
        source = "first half"
        earlier = combined(totals[:cut])
        tally = sum(totals[cut + 1 :], totals[cut]).tally
    if earlier is None:
        return None, model.empty_tally(), tally
    then = earlier.tally
    baseline = Baseline(source, then.volume, mean_score(then), earlier.first_at, earlier.last_at)
    return baseline, then, tally


def _outcome_rates(baseline: Tally, tally: Tally) -> list[Rate]:
    return [
        Rate(name, tally.outcomes[index], outcome_rate(tally, index), outcome_rate(baseline, index))
        for index, name in enumerate(OUTCOMES)
        if any(tally.outcomes) and (index <= DECLINE or tally.outcomes[index])
    ]


def _field_rates(model: Model, baseline: Tally, tally: Tally, kind: str) -> list[Rate]:
    received = tally.volume + tally.errors
    usually = baseline.volume + baseline.errors
    counts = zip(model.inputs, getattr(tally, kind), getattr(baseline, kind), strict=True)
    uncounted = uncounted_inputs(model) if baseline is model.reference else set()
    return [
        Rate(
            field.name,
            now,
            ratio(now, received),
            None if field.name in uncounted else ratio(then, usually),
        )
        for field, now, then in counts
        if now or then
    ]


def _reason_rates(model: Model, baseline: Tally, tally: Tally) -> list[Rate]:
    counts = zip(model.reason_table, tally.reasons, baseline.reasons, strict=True)
    # A sample's reasons are not counted again when the policy changes without it.
    baseline_volume = baseline.volume if any(baseline.reasons) else 0
    rates = [
        Rate(text or code, now, ratio(now, tally.volume), ratio(then, baseline_volume))
        for (code, text), now, then in counts
        if now or then
    ]
    return sorted(rates, key=lambda rate: -rate.count)


def _summary(record: VersionPeriod) -> VersionSummary:
    tally = sum(record.totals[1:], record.totals[0]).tally
    return VersionSummary(
        version=record.version,
        roles=record.roles,
        decisions=tally.volume,
        approval_rate=outcome_rate(tally, APPROVE),
        decline_rate=outcome_rate(tally, DECLINE),
        mean_score=mean_score(tally),
        loans=round(record.loans.total),
        bad_rate=record.loans.bad_rate,
        ks=ks(record.loans),
        gini=gini(record.loans),
    )
