"""Telling by arithmetic that a row with no label holds the sums of the rows above it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scorestream.tables.numbers import as_numbers
from scorestream.tables.rows import Cells

# A report rounds its figures, and its means most of all.
_SUM_TOLERANCE = 1e-4
_MEAN_TOLERANCE = 0.01
_FEWEST_ADDENDS = 2


@dataclass
class _ColumnSum:
    """A figure of the row in doubt, and its column so far. That row is one of the column's."""

    figure: float
    total: float = 0.0
    count: int = 0
    nonzero_count: int = 0

    def add(self, cells: Cells) -> None:
        numbers = as_numbers(cells).drop_null().to_numpy()
        self.total += float(numbers.sum())
        self.count += len(numbers)
        self.nonzero_count += int(np.count_nonzero(numbers))

    def is_sum(self) -> bool:
        is_near = abs(self.total - 2 * self.figure) <= _SUM_TOLERANCE * abs(self.figure)
        return is_near and self.figure != 0 and self.nonzero_count > _FEWEST_ADDENDS

    def is_mean(self) -> bool:
        others_mean = (self.total - self.figure) / max(self.count - 1, 1)
        return abs(others_mean - self.figure) <= _MEAN_TOLERANCE * abs(self.figure)

    def is_far_past(self) -> bool:
        return self.figure == 0 or abs(self.total) > 3 * abs(self.figure)


def holds_sums(figures: Mapping[str, str], batches: Iterable[pa.RecordBatch]) -> bool:
    """Say whether one of a row's figures is its column's sum, and half or more are sums or means.

    `batches` are those columns of the whole table, with that row. They are read only as far as
    need be, which for an applicant is the first.
    """
    numbers = as_numbers(pa.array(list(figures.values()), pa.string())).to_pylist()
    columns = {
        name: _ColumnSum(number)
        for name, number in zip(figures, numbers, strict=True)
        if number is not None
    }
    for batch in batches:
        for name, column in columns.items():
            column.add(batch[name])
        if all(column.is_far_past() for column in columns.values()):
            return False
    fitting = sum(column.is_sum() or column.is_mean() for column in columns.values())
    return any(column.is_sum() for column in columns.values()) and 2 * fitting >= len(columns)
