"""How a candidate's decisions differ from others on the same applications, in flat memory."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorestream import tables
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
from scorestream.reports.statistics.discrimination import ScoreCounts, ratio
from scorestream.scoring import OUTCOMES, Model, Scores
from scorestream.scoring.files import score_table

RESULTS = (*OUTCOMES, "no outcome", "error")
_APPROVE, _DECLINE, _NO_OUTCOME, _ERROR = map(
    RESULTS.index, ("approve", "decline", "no outcome", "error")
)


class Side(NamedTuple):
    """One version's scores. A row without a score was an error."""

    model: Model
    scores: Scores


@dataclass(frozen=True)
class Figures:
    mean_score: float | None
    approval_rate: float | None
    outcomes: dict[str, int]
    decline_reasons: dict[str, int]


@dataclass(frozen=True)
class Backtest:
    applications: int
    live: Figures
    candidate: Figures
    mean_score_shift: float | None
    score_shifts: dict[str, int]
    swaps: dict[str, dict[str, int]]
    """By the live result, then the candidate's."""
    newly_approved: int
    no_longer_approved: int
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
        self._score_sums = np.zeros(2)
        self._shift_sum = 0.0
        self._shifts = ScoreCounts.of([], [])
        self._reasons: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        self._changed = np.zeros(2, np.int64)

    def add(self, live: Side, candidate: Side) -> None:
        results = _results(live.scores), _results(candidate.scores)
        np.add.at(self._swaps, results, 1)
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
        swaps, kept = self._swaps, self._swaps[_APPROVE, _APPROVE]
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
            declined_by_both=int(swaps[_DECLINE, _DECLINE]),
            reasons_changed=int(self._changed[0]),
            first_reason_changed=int(self._changed[1]),
            missing_inputs=dict(+self.missing_inputs),
        )

    def _figures(self, side: int, counts: np.ndarray) -> Figures:
        scored, decided = int(counts[:_ERROR].sum()), int(counts[:_NO_OUTCOME].sum())
        return Figures(
            ratio(float(self._score_sums[side]), scored),
            ratio(int(counts[_APPROVE]), int(counts.sum())) if decided else None,
            _by_result(counts),
            dict(self._reasons[side].most_common()),
        )


def compare_on_table(
    live: Model, candidate: Model, table: tables.Table, on_rows: Callable[[int], object]
) -> Comparison:
    """Score a table with both. A row that cannot be read is an error for both."""
    comparison = Comparison()
    for pair in zip(score_table(live, table), score_table(candidate, table), strict=True):
        for scored in pair:
            scored.scores.score[list(scored.errors)] = np.nan
        comparison.add(Side(live, pair[0].scores), Side(candidate, pair[1].scores))
        on_rows(len(pair[0].rows))
    return comparison


def missing_input_warnings(result: Backtest) -> list[str]:
    return [
        f"The audit log lacks {name}, which the candidate needs, for {count:,} of "
        f"{result.applications:,} applications. It was scored as missing, so these figures are no "
        "forecast. Use --file, or run the candidate as a shadow."
        for name, count in result.missing_inputs.items()
    ]


def backtest_document(result: Backtest, candidate: str, source: str) -> Document:
    live, new = result.live, result.candidate
    headline = [
        Figure("Applications", f"{result.applications:,}"),
        _moved("Approval rate", live.approval_rate, new.approval_rate, ".1%"),
        _moved("Mean score", live.mean_score, new.mean_score, ",.1f"),
        Figure("Newly approved", f"{result.newly_approved:,}"),
        Figure("No longer approved", f"{result.no_longer_approved:,}"),
    ]
    warnings = [Text(text, "warning") for text in missing_input_warnings(result)]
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
    shown = [name for name in RESULTS if name in OUTCOMES or any(each[name] for each in counts)]
    rows = [[name, *(result.swaps[name][other] for other in shown)] for name in shown]
    return [
        Table(["Live \\ candidate", *(Column(name, ",") for name in shown)], rows),
        Text("Those newly approved were never lent to, so nobody knows whether they would repay."),
    ]


def _reasons(result: Backtest) -> list[Block]:
    live, new = result.live.decline_reasons, result.candidate.decline_reasons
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
