"""Scores as the audit log's columns, and back again without loss."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

import msgspec
import numpy as np

from scorestream.joining import Choices, Column, Form, join_rows
from scorestream.scoring import OUTCOMES, Model, Scores
from scorestream.scoring.result_json import ReasonLists

# An index of -1 stands for the last.
OUTCOME_NAMES = (*OUTCOMES, None)

_decode_reasons = msgspec.json.Decoder(list[list[tuple[int, float | None]]]).decode


class StoredScore(Protocol):
    """A row that has a decision's results."""

    @property
    def score(self) -> float | None: ...
    @property
    def raw_score(self) -> float | None: ...
    @property
    def bad_probability(self) -> float | None: ...
    @property
    def outcome(self) -> str | None: ...
    @property
    def grade(self) -> str | None: ...
    @property
    def reasons(self) -> str | None: ...


def to_columns(model: Model, scores: Scores) -> dict[str, Column]:
    reasons = _reason_lists(len(model.reason_table)).pieces(scores)
    # Adding zero turns -0.0 into 0.0, as SQLite would after the row was hashed.
    return {
        "score": scores.score + 0.0,
        "raw_score": scores.raw_score + 0.0,
        "bad_probability": scores.bad_probability + 0.0,
        "outcome": Choices(OUTCOME_NAMES, scores.outcome),
        "grade": Choices((*model.grades, None), scores.grade),
        "reasons": reasons and join_rows(len(scores), reasons),
        "details": model.details(scores),
    }


def to_values(model: Model, scores: Scores) -> dict[str, list[str | float | None]]:
    """The same columns, as a query would return them."""
    values: dict[str, list[Any]] = {}
    for name, column in to_columns(model, scores).items():
        if isinstance(column, Choices):
            values[name] = [column.values[index] for index in column.indexes.tolist()]
        elif isinstance(column, np.ndarray):
            values[name] = [None if math.isnan(each) else each for each in column.tolist()]
        elif isinstance(column, list):
            values[name] = list(map(bytes.decode, column))
        else:
            values[name] = [None] * len(scores)
    return values


def from_rows(model: Model, rows: Sequence[StoredScore]) -> Scores:
    """The scores that rows of one version's decisions hold, apart from their `details`."""
    outcomes = {name: index for index, name in enumerate(OUTCOMES)}
    grades = {name: index for index, name in enumerate(model.grades)}
    scores = Scores(
        score=np.array([row.score for row in rows], np.float64),
        raw_score=np.array([row.raw_score for row in rows], np.float64),
        bad_probability=np.array([row.bad_probability for row in rows], np.float64),
        outcome=np.array([outcomes.get(row.outcome or "", -1) for row in rows], np.int8),
        grade=np.array([grades.get(row.grade or "", -1) for row in rows]),
        reasons=None,
        reason_points=None,
    )
    if model.reason_width:
        lists = _decode_reasons(f"[{','.join(row.reasons or '[]' for row in rows)}]")
        present = np.arange(model.reason_width) < np.array(list(map(len, lists)))[:, None]
        scores.reasons = np.full(present.shape, -1)
        scores.reasons[present] = [number for pairs in lists for number, _ in pairs]
        scores.reason_points = np.full(present.shape, np.nan)
        scores.reason_points[present] = [points for pairs in lists for _, points in pairs]
    return scores


@lru_cache(maxsize=64)
def _reason_lists(entries: int) -> ReasonLists:
    """Writes `[[number, points], ...]` for a reason table of this length."""
    heads = [b"[%d," % number for number in range(entries)]
    return ReasonLists(heads, Form.JSON_PLAIN_NUMBER, b"]", b"[]")
