"""The rows being evaluated: their columns, their faults, and what each model made of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import InvalidApplication
from scorestream.pmml.values import Column, Mask, Strings

Rows = NDArray[np.intp] | slice
Needed = Mask | bool
"""The rows whose result will be used. A fault in any other row is of no account."""


class Fault(NamedTuple):
    """Why a row has no result."""

    code: str
    field: str | None
    message: str


class Trace(NamedTuple):
    """How a scorecard, regression or set of trees came by its sum, for explaining it."""

    rows: Rows
    points: Column
    """A line per characteristic, term or tested field, and a column per row."""
    detail: NDArray[Any] | None = None


class EvaluationContext:
    """A batch, or the part of it that a segment takes. Each field is computed once."""

    def __init__(self, size: int, strings: Strings, columns: dict[Any, Column]) -> None:
        self.size = size
        self.strings = strings
        self.rows: Rows = slice(None)
        """This scope's rows within the whole batch."""
        self.traces: dict[object, Trace] = {}
        self.reason_codes: Callable[[int], Column] | None = None
        self._batch_size = size
        self._inputs = columns
        self._columns: dict[object, Column] = dict(columns)
        self._predictions: dict[object, tuple[Rows, Column]] = {}
        self._faults: dict[Fault, Mask] = {}
        self._field_faults: dict[object, dict[Fault, Mask]] = {}

    def input(self, field: object) -> Column:
        """Return an input's column."""
        if field not in self._columns:
            self._columns[field] = self._inputs[field][self.rows]
        return self._columns[field]

    def derived(
        self,
        field: object,
        evaluate: "Callable[[EvaluationContext, Needed], Column]",
        needed: Needed,
    ) -> Column:
        """Return a derived field's column, and fail the needed rows in which it is invalid."""
        if field not in self._columns:
            outer, self._faults = self._faults, {}
            self._columns[field] = evaluate(self, True)
            self._field_faults[field], self._faults = self._faults, outer
        for fault, rows in self._field_faults.get(field, {}).items():
            self.fail(rows & needed, fault)
        return self._columns[field]

    def constant(self, value: float) -> Column:
        """Return a column that holds this value throughout."""
        column = np.empty(self.size)
        column.fill(value)
        return column

    def fail(self, rows: Mask, fault: Fault) -> None:
        """Record that these rows have no result."""
        if rows.any():
            self._faults[fault] = rows | self._faults.get(fault, False)

    def within(self, chosen: Mask, predict: "Callable[[EvaluationContext], Column]") -> Column:
        """Return a prediction for the chosen rows, computed on them alone, and NaN elsewhere."""
        positions = np.flatnonzero(chosen)
        if len(positions) == self.size:
            return predict(self)
        result = self.constant(np.nan)
        if len(positions):
            part = EvaluationContext(len(positions), self.strings, {})
            part.rows = positions if isinstance(self.rows, slice) else self.rows[positions]
            part.traces, part._predictions = self.traces, self._predictions
            part._inputs, part._batch_size = self._inputs, self._batch_size
            result[positions] = predict(part)
            for fault, rows in part._faults.items():
                failed = np.zeros(self.size, bool)
                failed[positions] = rows
                self.fail(failed, fault)
        return result

    def keep(self, model: object, values: Column) -> None:
        """Keep a model's prediction for its Output fields."""
        self._predictions[model] = self.rows, values

    def prediction(self, model: object) -> tuple[Column, Mask]:
        """Return a model's prediction, and the rows for which it ran."""
        values, ran = np.full(self._batch_size, np.nan), np.zeros(self._batch_size, bool)
        if model in self._predictions:
            rows, predicted = self._predictions[model]
            values[rows], ran[rows] = predicted, True
        return values[self.rows], ran[self.rows]

    def errors(self) -> dict[int, InvalidApplication]:
        """Return the first fault of each row that has one."""
        errors: dict[int, InvalidApplication] = {}
        for fault, rows in reversed(self._faults.items()):
            errors |= dict.fromkeys(np.flatnonzero(rows).tolist(), InvalidApplication(*fault))
        return errors
