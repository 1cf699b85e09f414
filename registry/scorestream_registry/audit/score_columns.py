"""Scores as the audit log's columns, and back again without loss."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorestream.scoring import OUTCOMES, Model, Scores

_decode_reasons = msgspec.json.Decoder(list[list[tuple[int, float | None]]]).decode


def to_columns(model: Model, scores: Scores) -> dict[str, Any]:
    # Adding zero turns -0.0 into 0.0, as SQLite would after the row was hashed.
    return {
        "score": pa.array(scores.score + 0.0, from_pandas=True),
        "raw_score": pa.array(scores.raw_score + 0.0, from_pandas=True),
        "bad_probability": pa.array(scores.bad_probability + 0.0, from_pandas=True),
        "outcome": _named(scores.outcome, OUTCOMES),
        "grade": _named(scores.grade, model.grades),
        "reasons": _reasons(scores),
    }


def from_rows(model: Model, rows: Sequence[Any]) -> Scores:
    """The scores that rows of one version's decisions hold."""
    outcomes, grades = (
        {name: index for index, name in enumerate(names)} for names in (OUTCOMES, model.grades)
    )
    scores = Scores(
        np.array([row.score for row in rows], np.float64),
        np.array([row.raw_score for row in rows], np.float64),
        np.array([row.bad_probability for row in rows], np.float64),
        np.array([outcomes.get(row.outcome, -1) for row in rows], np.int8),
        np.array([grades.get(row.grade, -1) for row in rows]),
        None,
        None,
    )
    if model.reason_width:
        lists = _decode_reasons(f"[{','.join(row.reasons or '[]' for row in rows)}]")
        present = np.arange(model.reason_width) < np.array(list(map(len, lists)))[:, None]
        scores.reasons = np.full(present.shape, -1)
        scores.reasons[present] = [number for pairs in lists for number, _ in pairs]
        scores.reason_points = np.full(present.shape, np.nan)
        scores.reason_points[present] = [points for pairs in lists for _, points in pairs]
    return scores


def _named(indexes: np.ndarray, names: Sequence[str]) -> Any:
    return pa.array(names, pa.string()).take(pa.array(indexes, mask=indexes < 0))


def _reasons(scores: Scores) -> Any:
    """`[[number, points], ...]` for each row."""
    if scores.reasons is None or scores.reason_points is None:
        return pa.nulls(len(scores), pa.string())
    present = scores.reasons >= 0
    numbers = pa.array(scores.reasons[present]).cast(pa.string())
    # A scorecard has few distinct points, and writing a float is the slow part.
    points: Any = pa.array(scores.reason_points[present], from_pandas=True).dictionary_encode()
    written = points.dictionary.cast(pa.string()).take(points.indices).fill_null("null")
    join: Any = pc.binary_join_element_wise
    ends: Any = pa.array(np.concatenate([[0], present.sum(axis=1).cumsum()]), pa.int32())
    pairs: Any = pa.ListArray.from_arrays(ends, join("[", numbers, ",", written, "]", ""))
    return join("[", pc.binary_join(pairs, pa.scalar(",")), "]", "")
