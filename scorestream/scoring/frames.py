"""Data frames in and out. pandas and polars are used only if the caller brought them."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.pmml.values import Column, Mask, to_value
from scorestream.scoring.inputs.records import FieldNames
from scorestream.scoring.results import OUTCOMES, Scores
from scorestream.tables.rows import Cells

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
    only: Collection[str] | None = None,
) -> pa.Table:
    """Return flat columns, or `only` some, with a message for each error.

    `term_types` has the PMML type of each term of the offer. Most text is dictionary-encoded.
    """
    makers: dict[str, Callable[[], Cells]] = {
        "score": partial(_numbers, scores.score),
        "raw_score": partial(_numbers, scores.raw_score),
        "bad_probability": partial(_numbers, scores.bad_probability),
        "grade": partial(_texts, grades, scores.grade),
        "outcome": partial(_texts, OUTCOMES, scores.outcome),
    }
    if scores.reasons is not None and scores.reason_points is not None:
        codes = [code for code, _ in reasons]
        texts = [text for _, text in reasons]
        for place, entries in enumerate(scores.reasons.T, 1):
            makers[f"reason_{place}"] = partial(_texts, codes, entries)
            makers[f"reason_{place}_text"] = partial(_texts, texts, entries)
            makers[f"reason_{place}_points"] = partial(_numbers, scores.reason_points[:, place - 1])
    for name, data_type in (term_types or {}).items():
        makers[f"offer_{name}"] = partial(_term, scores, name, data_type)
    for name, card in (scores.cards or {}).items():
        makers[f"{name}_score"] = partial(_numbers, card.score)
        makers[f"{name}_outcome"] = partial(_texts, OUTCOMES, card.outcome)
    makers["error"] = partial(error_messages, scores.errors, len(scores))
    return pa.table({name: make() for name, make in makers.items() if only is None or name in only})


def _term(scores: Scores, name: str, data_type: str) -> Cells:
    values = [terms and terms[name] for terms in scores.offer or ()]
    return pa.array(values, _TERM_TYPES.get(data_type, pa.float64()))


def error_messages(errors: Mapping[int, InvalidApplication], rows: int) -> Cells:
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


def _numbers(values: Column) -> Cells:
    values = np.ascontiguousarray(values)
    return _with_nulls(pa.float64(), values, ~np.isnan(values))


def _with_nulls(kind: pa.DataType, values: NDArray[np.number], is_known: Mask) -> Cells:
    """Wrap adjacent values without a copy. `pa.array` would visit each to see if it is null."""
    validity = np.packbits(is_known, bitorder="little")
    buffers: list[pa.Buffer | None] = [pa.py_buffer(validity.data), pa.py_buffer(values.data)]
    return pa.Array.from_buffers(kind, len(values), buffers)


def _texts(choices: Sequence[str | None], indexes: NDArray[np.signedinteger[Any]]) -> Cells:
    indexes = np.ascontiguousarray(indexes)
    codes = _with_nulls(pa.from_numpy_dtype(indexes.dtype), indexes, indexes >= 0)
    return pa.DictionaryArray.from_arrays(codes, pa.array(choices, pa.string()), safe=False)
