"""Arrow columns of any type as features."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorestream.errors import ScorestreamError
from scorestream.pmml.step_functions import Indexes
from scorestream.pmml.values import NUMBER_PATTERN, NUMERIC, Column
from scorestream.scoring.inputs.records import FeatureReader, Features, FieldNames

Batch = pa.RecordBatch | pa.Table


def find_columns(
    names: FieldNames, columns: Sequence[str], required: Collection[str]
) -> dict[str, int]:
    """Return the position of each field's column. A required field must have one."""
    exact = names.exact.intersection(columns)
    found: dict[str, int] = {}
    for position, column in enumerate(columns):
        name = names.meaning(column)
        if name is None or (name in exact and name != column):
            continue
        if found.setdefault(name, position) != position:
            raise ScorestreamError(f"the table has two columns for {name}; remove one")
    if absent := [name for name in required if name not in found]:
        raise ScorestreamError(
            f"the table has no column for {', '.join(absent)}, which the model uses"
        )
    return found


def read_columns(reader: FeatureReader, batch: Batch, positions: dict[str, int]) -> Features:
    """Return the batch's features. A field without a column is missing."""
    features = reader.blank(batch.num_rows)
    columns: dict[int, Any] = {}
    for line, field in enumerate(reader.fields):
        if field.name not in positions:
            features.values[line] = np.nan
            continue
        column = _plain(batch.column(positions[field.name]), keeps_codes=field.type not in NUMERIC)
        if field.tidies and field.type != "float" and pa.types.is_float32(column.type):
            # Widened as it is, 20.3 would be 20.299999, and fall on the other side of a cut.
            column = column.cast(pa.string()).cast(pa.float64())
        columns[line] = column
        if field.type in NUMERIC:
            features.values[line] = _numbers(column)
        else:
            distinct, at = _distinct(column)
            reader.codes(line, distinct).take(at, out=features.values[line], mode="clip")
    for line, rows in reader.settle(features):
        unread = _plain(columns[line].take(rows)) if line in columns else pa.nulls(len(rows))
        reader.put(features, line, rows, *_distinct(unread))
    return features


def _plain(column: Any, keeps_codes: bool = False) -> Any:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.DictionaryArray):
        values = column.dictionary
        if keeps_codes and pa.types.is_string(values.type) and len(values) <= len(column):
            return column
        return _plain(values).take(column.indices)
    if isinstance(column, pa.StringViewArray):
        return column.cast(pa.large_string())
    return column.cast(pa.float64()) if isinstance(column, pa.HalfFloatArray) else column


def _numbers(column: Any) -> Column:
    """Return numbers as they are, null as NaN, and anything else as a value out of any range."""
    if isinstance(column, pa.FloatingPointArray | pa.IntegerArray):
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(column.type):
        # Arrow's own cast from decimal can miss the nearest double, and so a bin's edge.
        column = column.cast(pa.string())
    if not isinstance(column, pa.StringArray | pa.LargeStringArray):
        return np.where(column.is_null().to_numpy(zero_copy_only=False), np.nan, np.inf)
    try:
        parsed = column.cast(pa.float64())
    except pa.ArrowInvalid:
        column = pc.ascii_trim_whitespace(column)
        is_number = pc.match_substring_regex(column, f"^{NUMBER_PATTERN}$")
        parsed = pc.if_else(is_number, column, "inf").cast(pa.float64())
    numbers: Column = parsed.to_numpy(zero_copy_only=False)
    if np.count_nonzero(np.isnan(numbers)) > column.null_count:
        # Arrow reads the text "nan", which here is neither a number nor missing.
        spelt = pc.is_nan(parsed).fill_null(False).to_numpy(zero_copy_only=False)
        return np.where(spelt, np.inf, numbers)
    return numbers


def _distinct(column: Any) -> tuple[list[Any], Indexes]:
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return [[], None], column.is_null().to_numpy(zero_copy_only=False).astype(np.intp)
    if isinstance(column, pa.DictionaryArray):
        values = column.dictionary.to_pylist()
        return [*values, None], column.indices.cast(pa.int32()).fill_null(len(values)).to_numpy()
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
