"""How a candidate's decisions differ from others on the same applications, in flat memory."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorestream.reports.loans import Target
from scorestream.reports.render.document import (
    Bars,
    Block,
    Column,
    Document,
    Figure,
    Headline,
    Section,
    Series,
    Table,
    Text,
    formatted,
)
from scorestream.reports.statistics.bands import band_edges, bands
from scorestream.reports.statistics.discrimination import Floats, ScoreCounts, ratio
from scorestream.scoring import OUTCOMES, Model, Scores
from scorestream.scoring.files import score_table
from scorestream.tables import InputTable

RESULTS = (*OUTCOMES, "no outcome", "error")
_APPROVE = RESULTS.index("approve")
_DECLINE = RESULTS.index("decline")
_NO_OUTCOME = RESULTS.index("no outcome")
_ERROR = RESULTS.index("error")


class Side(NamedTuple):
    """One version's scores. A row without a score was an error."""

    model: Model
    scores: Scores


@dataclass(frozen=True)
class SwapGroup:
    """Applications that the two versions treat in one way, and how the known loans went."""

    name: str
    applications: int
    with_outcome: int
    bads: int
    bad_rate: float | None
    """Among those with an outcome. Nothing is assumed of the others."""


@dataclass(frozen=True)
class SideFigures:
    mean_score: float | None
    approval_rate: float | None
    outcomes: dict[str, int]
    decline_reasons: dict[str, int]


@dataclass(frozen=True)
class Backtest:
    """A candidate beside the live version. `--json` prints it."""

    applications: int
    live: SideFigures
    candidate: SideFigures
    mean_score_shift: float | None
    score_shifts: dict[str, int]
    swaps: dict[str, dict[str, int]]
    """By the live result, then the candidate's."""
    newly_approved: int
    no_longer_approved: int
    swap_groups: list[SwapGroup]
    declined_by_both: int
    reasons_changed: int
    first_reason_changed: int
    missing_inputs: dict[str, int]
    """For each input that the log did not always keep, the applications that lack it."""


class Comparison:
    """Adds up pairs of results."""

    def __init__(self) -> None:
        self.missing_inputs: Counter[str] = Counter()
        self._swaps = np.zeros((len(RESULTS), len(RESULTS)), np.int64)
        self._goods = np.zeros_like(self._swaps)
        self._bads = np.zeros_like(self._swaps)
        self._score_sums = np.zeros(2)
        self._shift_sum = 0.0
        self._shifts = ScoreCounts.of([], [])
        self._reasons: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        self._changed = np.zeros(2, np.int64)

    def add(self, live: Side, candidate: Side, bad: Floats | None = None) -> None:
        """Count some applications. `bad` is 1 or 0 for each one whose loan outcome is known."""
        results = _results(live.scores), _results(candidate.scores)
        np.add.at(self._swaps, results, 1)
        if bad is not None:
            np.add.at(self._goods, results, bad == 0)
            np.add.at(self._bads, results, bad == 1)
        self._score_sums += [np.nansum(live.scores.score), np.nansum(candidate.scores.score)]
        shifts = candidate.scores.score - live.scores.score
        self._shift_sum += float(np.nansum(shifts))
        self._shifts += ScoreCounts.of(shifts.round(2), np.full(len(shifts), np.nan))
        width = max(live.model.reason_width, candidate.model.reason_width, 1)
        codes = _codes(live, width), _codes(candidate, width)
        for counts, side_codes, side_results in zip(self._reasons, codes, results, strict=True):
            counts.update(filter(None, side_codes[side_results == _DECLINE].ravel()))
        both = (results[0] == _DECLINE) & (results[1] == _DECLINE)
        differs = codes[0][both] != codes[1][both]
        self._changed += [differs.any(axis=1).sum(), differs[:, 0].sum()]

    def result(self) -> Backtest:
        swaps = self._swaps
        kept = swaps[_APPROVE, _APPROVE]
        shifts = bands(self._shifts, band_edges(self._shifts)) if self._shifts.total else []
        return Backtest(
            applications=int(swaps.sum()),
            live=self._figures(0, swaps.sum(axis=1)),
            candidate=self._figures(1, swaps.sum(axis=0)),
            mean_score_shift=ratio(self._shift_sum, self._shifts.total),
            score_shifts={band.label: int(band.count) for band in shifts},
            swaps={name: _by_result(row) for name, row in zip(RESULTS, swaps, strict=True)},
            newly_approved=int(swaps[:, _APPROVE].sum() - kept),
            no_longer_approved=int(swaps[_APPROVE].sum() - kept),
            swap_groups=self._swap_groups(),
            declined_by_both=int(swaps[_DECLINE, _DECLINE]),
            reasons_changed=int(self._changed[0]),
            first_reason_changed=int(self._changed[1]),
            missing_inputs=dict(+self.missing_inputs),
        )

    def _swap_groups(self) -> list[SwapGroup]:
        approved = np.arange(len(RESULTS)) == _APPROVE
        cells = {
            "Approved by both": np.outer(approved, approved),
            "Newly approved": np.outer(~approved, approved),
            "No longer approved": np.outer(approved, ~approved),
            "Approved by neither": np.outer(~approved, ~approved),
        }
        groups = []
        for name, chosen in cells.items():
            bads = int(self._bads[chosen].sum())
            known = bads + int(self._goods[chosen].sum())
            applications = int(self._swaps[chosen].sum())
            groups.append(SwapGroup(name, applications, known, bads, ratio(bads, known)))
        return groups

    def _figures(self, side: int, counts: np.ndarray) -> SideFigures:
        scored = int(counts[:_ERROR].sum())
        decided = int(counts[:_NO_OUTCOME].sum())
        return SideFigures(
            ratio(float(self._score_sums[side]), scored),
            ratio(int(counts[_APPROVE]), int(counts.sum())) if decided else None,
            _by_result(counts),
            dict(self._reasons[side].most_common()),
        )


def compare_on_table(
    live: Model,
    candidate: Model,
    table: InputTable,
    on_rows: Callable[[int], object],
    target: Target | None = None,
) -> Comparison:
    """Score a table with both. A row that cannot be read is an error for both."""
    comparison = Comparison()
    labels = target.labels_in(table) if target else None
    # Both read the same columns, so that both leave out the same rows of totals.
    keep = [each.name for each in (*live.inputs, *candidate.inputs) if table.find(each.name)]
    keep += [target.column] if target else []
    runs = (score_table(model, table, keep, skip_captions=True) for model in (live, candidate))
    for by_live, by_candidate in zip(*runs, strict=True):
        for scored in (by_live, by_candidate):
            scored.scores.score[list(scored.errors)] = np.nan
        rows = by_live.rows
        bad = labels.bad_flags(rows.column(target.column)) if target and labels else None
        comparison.add(Side(live, by_live.scores), Side(candidate, by_candidate.scores), bad)
        on_rows(len(rows))
    return comparison


def backtest_warnings(result: Backtest) -> list[str]:
    """Return what makes the figures mislead: inputs that the log lacks, or no cut-offs."""
    warnings = [
        f"The audit log lacks {name}, which the candidate needs, for {count:,} of "
        f"{result.applications:,} applications. It was scored as missing, so these figures are no "
        "forecast. Use --file, or run the candidate as a shadow."
        for name, count in result.missing_inputs.items()
    ]
    for name, figures, option in (
        ("live version", result.live, "--against-config"),
        ("candidate", result.candidate, "--config"),
    ):
        if figures.approval_rate is None and figures.mean_score is not None:
            warnings.append(
                f"The {name} has no cut-offs, so only the scores can be compared. "
                f"For a PMML file, give its model.toml with {option}."
            )
    return warnings


def backtest_document(result: Backtest, candidate: str, source: str) -> Document:
    live = result.live
    new = result.candidate
    headline = [
        Figure("Applications", f"{result.applications:,}"),
        _moved("Approval rate", live.approval_rate, new.approval_rate, ".1%"),
        _moved("Mean score", live.mean_score, new.mean_score, ",.1f"),
        Figure("Newly approved", f"{result.newly_approved:,}"),
        Figure("No longer approved", f"{result.no_longer_approved:,}"),
    ]
    warnings = [Text(text, "warning") for text in backtest_warnings(result)]
    shifts = Series("Applications", list(result.score_shifts.values()))
    shift: list[Block] = [
        Text(f"The mean shift is {formatted(result.mean_score_shift, '+.2f') or 'unknown'}."),
        Bars("Candidate's score less the live one", list(result.score_shifts), [shifts], ",.0f"),
        Table(["Shift", Column("Applications", ",")], list(result.score_shifts.items())),
    ]
    sections = [
        Section("", [*warnings, Headline(headline)]),
        Section("Swap set", _swap_set(result)),
        Section("Score shift", shift),
        Section("Reasons", _reasons(result)),
    ]
    return Document(f"Backtest of {candidate}", source, sections)


def _moved(label: str, before: float | None, after: float | None, spec: str) -> Figure:
    note = f"live: {formatted(before, spec) or 'none'}"
    return Figure(label, formatted(after, spec) or "none", note=note)


def _swap_set(result: Backtest) -> list[Block]:
    counts = result.live.outcomes, result.candidate.outcomes
    usual = RESULTS[: _DECLINE + 1]
    shown = [name for name in RESULTS if name in usual or any(each[name] for each in counts)]
    rows = [[name, *(result.swaps[name][other] for other in shown)] for name in shown]
    return [
        Table(["Live \\ candidate", *(Column(name, ",") for name in shown)], rows),
        *_swap_bad_rates(result.swap_groups),
    ]


def _swap_bad_rates(groups: list[SwapGroup]) -> list[Block]:
    if not any(group.with_outcome for group in groups):
        return [Text("No loan outcome is known, so nobody knows how those swapped would repay.")]
    columns = {
        "name": Column("Group"),
        "applications": Column("Applications", ","),
        "with_outcome": Column("With an outcome", ","),
        "bads": Column("Bads", ","),
        "bad_rate": Column("Bad rate", ".2%"),
    }
    caution = (
        "A bad rate covers only the loans with a known outcome. Those who were never lent to have"
        " none, and the few who were lent to by exception are no guide to them."
    )
    return [Table.of(groups, columns, "Bad rates"), Text(caution)]


def _reasons(result: Backtest) -> list[Block]:
    live = result.live.decline_reasons
    new = result.candidate.decline_reasons
    rows = [(code, live.get(code, 0), new.get(code, 0)) for code in {**new, **live}]
    return [
        Text(
            f"Of {result.declined_by_both:,} declined by both, {result.reasons_changed:,} get "
            f"other reasons or another order, and {result.first_reason_changed:,} another first."
        ),
        Table(["Reason for a decline", Column("Live", ","), Column("Candidate", ",")], rows),
    ]


def _results(scores: Scores) -> np.ndarray:
    outcomes = np.where(scores.outcome < 0, _NO_OUTCOME, scores.outcome)
    return np.where(np.isnan(scores.score), _ERROR, outcomes)


def _by_result(counts: np.ndarray) -> dict[str, int]:
    return dict(zip(RESULTS, counts.tolist(), strict=True))


def _codes(side: Side, width: int) -> np.ndarray:
    """Each row's reason codes, padded with empty text."""
    numbers = np.full((len(side.scores), width), -1)
    if side.scores.reasons is not None:
        numbers[:, : side.scores.reasons.shape[1]] = side.scores.reasons
    codes: np.ndarray = np.array([*(code for code, _ in side.model.reason_table), ""], object)[
        numbers
    ]
    return codes
