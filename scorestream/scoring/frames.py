"""Data frames in and out. pandas and polars are used only if the caller brought them."""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.values import Column, to_value
from scorestream.scoring.inputs.records import FieldNames
from scorestream.scoring.results import OUTCOMES, Scores

Frame: TypeAlias = Any
"""A pandas or polars DataFrame, or an Arrow table. The first two libraries are optional."""
SampleSource: TypeAlias = str | PathLike[str] | Frame
"""The path of a table, or a frame."""

_TERM_TYPES = {"string": pa.string(), "boolean": pa.bool_()}


def to_arrow(frame: Frame, names: FieldNames) -> pa.Table:
    """Return the columns of a frame that may be the model's."""
    if _library(frame) == "pandas":
        wanted = [at for at, name in enumerate(frame.columns) if names.meaning(name)]
        columns = [_from_pandas(frame.iloc[:, at]) for at in wanted]
        # The extra column keeps the number of rows when the model reads none.
        return pa.table([*columns, pa.nulls(len(frame))], [*frame.columns[wanted], ""])
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ScorestreamError(
            f"expected a pandas, polars or Arrow table, and got a {type(frame).__name__}"
        )
    return pa.table(frame)


def as_same_frame_type(frame: Frame, table: pa.Table) -> Frame:
    """Return the table as the same kind of frame, with a pandas frame's index."""
    if _library(frame) == "pandas":
        return table.to_pandas().set_axis(frame.index)
    if _library(frame) == "polars":
        return sys.modules["polars"].from_arrow(table)
    if isinstance(frame, pa.RecordBatch):
        return pa.record_batch([c.combine_chunks() for c in table.columns], schema=table.schema)
    return table


def to_table(
    scores: Scores,
    grades: Sequence[str],
    reasons: Sequence[tuple[str, str | None]],
    term_types: Mapping[str, str] | None = None,
) -> pa.Table:
    """Return flat columns, with a message for each error.

    `term_types` has the PMML type of each term of the offer. Most text is dictionary-encoded.
    """
    columns = {
        "score": _numbers(scores.score),
        "raw_score": _numbers(scores.raw_score),
        "bad_probability": _numbers(scores.bad_probability),
        "grade": _texts(grades, scores.grade),
        "outcome": _texts(OUTCOMES, scores.outcome),
    }
    if scores.reasons is not None and scores.reason_points is not None:
        codes = [code for code, _ in reasons]
        texts = [text for _, text in reasons]
        for place, entries in enumerate(scores.reasons.T, 1):
            columns[f"reason_{place}"] = _texts(codes, entries)
            columns[f"reason_{place}_text"] = _texts(texts, entries)
            columns[f"reason_{place}_points"] = _numbers(scores.reason_points[:, place - 1])
    for name, data_type in (term_types or {}).items():
        values = [terms and terms[name] for terms in scores.offer or ()]
        columns[f"offer_{name}"] = pa.array(values, _TERM_TYPES.get(data_type, pa.float64()))
    for name, card in (scores.cards or {}).items():
        columns[f"{name}_score"] = _numbers(card.score)
        columns[f"{name}_outcome"] = _texts(OUTCOMES, card.outcome)
    columns["error"] = error_messages(scores.errors, len(scores))
    return pa.table(columns)


def error_messages(errors: Mapping[int, InvalidApplication], rows: int) -> Any:
    """Return a column with the message of each row in error, and null for the others."""
    positions = np.full(rows, -1)
    positions[list(errors)] = np.arange(len(errors))
    return _texts([error.message for error in errors.values()], positions)


def decoded(table: pa.Table) -> pa.Table:
    """Return the table with its dictionary-encoded columns as plain text."""
    kinds = [pa.string() if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def _library(frame: Frame) -> str | None:
    for name in ("pandas", "polars"):
        if name in sys.modules and isinstance(frame, sys.modules[name].DataFrame):
            return name
    return None


def _from_pandas(series: Any) -> Any:
    try:
        if series.dtype != object or len(set(map(type, series.dropna()))) == 1:
            return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        pass
    # A column of mixed types goes as text, in which each value means what it did.
    values = zip(series.tolist(), series.isna().tolist(), strict=True)
    return pa.array(
        [None if gone else to_value(v, "string") or str(v) for v, gone in values], pa.string()
    )


def _numbers(values: Column) -> "pa.Array[Any]":
    return pa.array(values, from_pandas=True)


def _texts(
    choices: Sequence[str | None], indexes: NDArray[np.signedinteger[Any]]
) -> "pa.Array[Any]":
    return pa.DictionaryArray.from_arrays(
        indexes, pa.array(choices, pa.string()), indexes < 0, safe=False
    )
