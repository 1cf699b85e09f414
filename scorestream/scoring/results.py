"""What scoring gives back: one result, columns of results, and an explanation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication

OUTCOMES = ("approve", "refer", "decline", "counteroffer")
"""Stored tallies count by these positions. Only the first three run from best to worst."""
APPROVE, REFER, DECLINE, COUNTEROFFER = range(len(OUTCOMES))
_OUTCOME_NAMES = (*OUTCOMES, None)

MISSING_INFORMATION = "missing_information"
"""The reason code of a referral for thin data."""

Value = bool | int | float | str
Terms = dict[str, Value | None]
"""The terms of an offer by name, such as `limit` and `apr`."""


class Reason(msgspec.Struct, frozen=True, gc=False):
    """Why points were lost. A knock-out rule has no points, and an unworded code no text."""

    code: str
    text: str | None
    points: float | None


class CardResult(msgspec.Struct, frozen=True, gc=False):
    """What another card of the version made of an application."""

    score: float
    outcome: str | None


class Result(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One application's result. What the version cannot give is None."""

    score: float
    raw_score: float
    bad_probability: float | None
    grade: str | None
    outcome: str | None
    reasons: list[Reason] | None
    offer: Terms | None = None
    """Only an approval or a counteroffer has one."""
    cards: dict[str, CardResult] | None = None


@dataclass(slots=True)
class Scores:
    """The results of a batch, a row per application. Null is NaN, or -1 for an index.

    A row named in `errors` is null throughout, apart from its `states`.
    """

    score: NDArray[np.float64]
    raw_score: NDArray[np.float64]
    bad_probability: NDArray[np.float64]
    outcome: NDArray[np.int8]
    """Indexes into OUTCOMES."""
    grade: NDArray[np.signedinteger[Any]]
    """Indexes into Model.grades."""
    reasons: NDArray[np.signedinteger[Any]] | None
    """Indexes into Model.reason_table, the most important first."""
    reason_points: NDArray[np.float64] | None
    bins: NDArray[np.signedinteger[Any]] | None = None
    """For each of Model.characteristics, an index into its bins."""
    states: NDArray[np.uint8] | None = None
    """For each of Model.inputs, whether its value was valid (0), missing (1) or invalid (2)."""
    errors: dict[int, InvalidApplication] = field(default_factory=dict)
    outputs: "dict[str, pa.Array[Any]] | None" = None
    """The PMML's Output fields, if they were asked for."""
    offer: list[Terms | None] | None = None
    """Each row's terms, if the version has an [offer]."""
    cards: "dict[str, Scores] | None" = None
    """What each of Model.cards made of the same rows, if the version has any."""

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Sequence[int] | NDArray[Any]) -> "Scores":
        """Return the rows at these positions, or under this mask, numbered afresh."""
        chosen = np.asarray(rows)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp)
        columns: list[Any] = [None if c is None else c[chosen] for c in self._columns()]
        taken = Scores(*columns)
        if self.errors:
            for row in np.flatnonzero(np.isin(chosen, list(self.errors))).tolist():
                taken.errors[row] = self.errors[int(chosen[row])]
        if self.outputs is not None:
            taken.outputs = {name: c.take(chosen) for name, c in self.outputs.items()}
        if self.offer is not None:
            taken.offer = [self.offer[row] for row in chosen.tolist()]
        if self.cards is not None:
            taken.cards = {name: scores.take(chosen) for name, scores in self.cards.items()}
        return taken

    def clear(self, rows: list[int]) -> None:
        """Make these rows null, in the other cards' scores too."""
        for numbers in (self.score, self.raw_score, self.bad_probability, self.reason_points):
            if numbers is not None:
                numbers[rows] = np.nan
        for indexes in (self.outcome, self.grade, self.reasons, self.bins):
            if indexes is not None:
                indexes[rows] = -1
        if self.offer is not None:
            for row in rows:
                self.offer[row] = None
        for scores in (self.cards or {}).values():
            scores.clear(rows)

    @staticmethod
    def concatenate(parts: "Sequence[Scores]") -> "Scores":
        """Return the rows of one version's batches, in order."""
        if len(parts) == 1:
            return parts[0]
        columns: list[Any] = [
            None if pieces[0] is None else np.concatenate(pieces)
            for pieces in zip(*(part._columns() for part in parts), strict=True)
        ]
        whole = Scores(*columns)
        start = 0
        for part in parts:
            whole.errors.update((start + row, error) for row, error in part.errors.items())
            start += len(part)
        if outputs := [part.outputs for part in parts if part.outputs is not None]:
            whole.outputs = {
                name: pa.concat_arrays([output[name] for output in outputs]) for name in outputs[0]
            }
        if parts[0].offer is not None:
            whole.offer = [terms for part in parts for terms in part.offer or ()]
        if cards := [part.cards for part in parts if part.cards is not None]:
            whole.cards = {
                name: Scores.concatenate([each[name] for each in cards]) for name in cards[0]
            }
        return whole

    def _columns(self) -> tuple[NDArray[Any] | None, ...]:
        return (
            self.score,
            self.raw_score,
            self.bad_probability,
            self.outcome,
            self.grade,
            self.reasons,
            self.reason_points,
            self.bins,
            self.states,
        )


def to_results(
    scores: Scores, grades: Sequence[str], reason_table: Sequence[tuple[str, str | None]]
) -> list[Result | InvalidApplication]:
    """Return each row's result, or its error."""
    nothing = [None] * len(scores)
    results = map(
        Result,
        scores.score.tolist(),
        scores.raw_score.tolist(),
        map(_number_or_none, scores.bad_probability.tolist()),
        map((*grades, None).__getitem__, scores.grade.tolist()),
        map(_OUTCOME_NAMES.__getitem__, scores.outcome.tolist()),
        _reason_lists(scores, reason_table),
        scores.offer or nothing,
        card_results(scores.cards) if scores.cards else nothing,
    )
    return [scores.errors.get(row) or result for row, result in enumerate(results)]


def has_reasons(reason_table: Sequence[tuple[str, str | None]]) -> bool:
    """Whether a version gives reasons. If not, they are null unless thin data is the reason."""
    return any(code != MISSING_INFORMATION for code, _ in reason_table)


def card_results(cards: dict[str, Scores]) -> list[dict[str, CardResult]]:
    """Return each row's results by card."""
    rows: list[dict[str, CardResult]] = []
    for name, scores in cards.items():
        outcomes = map(_OUTCOME_NAMES.__getitem__, scores.outcome.tolist())
        results = map(CardResult, plain_numbers(scores.score.tolist()), outcomes)
        if not rows:
            rows = [{name: result} for result in results]
            continue
        for row, result in zip(rows, results, strict=True):
            row[name] = result
    return rows


def plain_numbers(numbers: list[float]) -> list[float]:
    """Return the numbers with the whole ones as integers, which JSON writes without a point."""
    return [int(n) if n.is_integer() and -1e15 < n < 1e15 else n for n in numbers]


def _reason_lists(
    scores: Scores, table: Sequence[tuple[str, str | None]]
) -> list[list[Reason] | None]:
    if scores.reasons is None or scores.reason_points is None:
        return [None] * len(scores)
    lists = [
        [Reason(table[at][0], table[at][1], _number_or_none(cost)) for at, cost in row if at >= 0]
        for row in map(zip, scores.reasons.tolist(), scores.reason_points.tolist())
    ]
    return [*lists] if has_reasons(table) else [reasons or None for reasons in lists]


def _number_or_none(number: float) -> float | None:
    return None if math.isnan(number) else number


class Contribution(msgspec.Struct, frozen=True):
    """What one characteristic did to a score."""

    name: str
    field: str
    value: Any
    """The value as the model used it; by field name if the characteristic has several."""
    bin: str
    points: float | None
    """None only for trees that were given no sample."""
    baseline: float | None
    shortfall: float | None
    """What it cost against the baseline. Negative if it helped."""
    code: str | None


class Conversion(msgspec.Struct, frozen=True):
    """A feature that the model did not use exactly as it was received."""

    field: str
    feature: str
    received: Any
    used: Any
    note: str


class FiredRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """A knock-out rule whose condition held, or could not be evaluated."""

    field: str
    """What the rule reads; several names are joined by commas."""
    value: Any
    """The applicant's value; by name if the rule reads several."""
    condition: str
    outcome: str
    code: str
    unknown: bool = False
    """Whether the condition could not be evaluated, which refers."""


class Explanation(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one application came by its result."""

    result: Result
    initial_score: float | None
    """What a single scorecard adds its characteristics' points to."""
    characteristics: list[Contribution]
    conversions: list[Conversion]
    missing: list[str]
    """The fields that were treated as missing."""
    rules: list[FiredRule]
    values: dict[str, Value | None] = {}
    """The formulas of [values]. None is unknown."""
    cards: "dict[str, Explanation]" = {}
    """The working of each other card."""


class Change(msgspec.Struct, frozen=True):
    """A value of one input that, with the other changes of its list, would have been approved."""

    field: str
    value: Value
    current: Value | None
    """The applicant's own value. None is missing."""
