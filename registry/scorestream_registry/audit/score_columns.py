"""Scores as the audit log's columns, and back again without loss."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, Protocol

import msgspec
import numpy as np

from scorestream.scoring import OUTCOMES, Model, Scores
from scorestream_registry.database.copy_format import Choices, Same, Values, as_list

# An index of -1 stands for the last.
OUTCOME_NAMES = (*OUTCOMES, None)

_encode = msgspec.json.Encoder().encode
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


def to_columns(model: Model, scores: Scores) -> dict[str, Values]:
    # Adding zero turns -0.0 into 0.0, as SQLite would after the row was hashed.
    return {
        "score": scores.score + 0.0,
        "raw_score": scores.raw_score + 0.0,
        "bad_probability": scores.bad_probability + 0.0,
        "outcome": Choices(OUTCOME_NAMES, scores.outcome.tolist()),
        "grade": Choices((*model.grades, None), scores.grade.tolist()),
        "reasons": reason_lists(scores) or Same(None),
        "details": model.details(scores) or Same(None),
    }


def to_values(model: Model, scores: Scores) -> dict[str, list[str | float | None]]:
    """The same columns, as a query would return them."""
    values: dict[str, list[Any]] = {}
    for name, column in to_columns(model, scores).items():
        if isinstance(column, Same):
            values[name] = [column.value] * len(scores)
        elif isinstance(column, Choices):
            values[name] = [column.values[index] for index in column.indexes]
        else:
            plain = as_list(column)
            values[name] = [each.decode() if isinstance(each, bytes) else each for each in plain]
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


def reason_lists(scores: Scores) -> list[bytes] | None:
    """`[[number, points], ...]` for each row, as JSON. None if the version gives no reasons."""
    if scores.reasons is None or scores.reason_points is None:
        return None
    present = scores.reasons >= 0
    numbers = scores.reasons[present].tolist()
    points = scores.reason_points[present]
    # Whole points, which scorecards have, are shorter and quicker to write as integers.
    if (np.abs(points) < 2**53).all() and (points == np.rint(points)).all():
        points = points.astype(np.int64)
    pairs = zip(numbers, points.tolist(), strict=True)
    if present.size and present.all():
        rows: list[Any] = list(zip(*[pairs] * present.shape[1], strict=True))
    else:
        rows = [tuple(islice(pairs, count)) for count in present.sum(axis=1).tolist()]
    return list(map(_encode, rows))
