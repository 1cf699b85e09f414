"""Fields, constants and PMML's transformations, each evaluated on whole columns."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorestream.pmml.evaluation import EvaluationContext, Fault, Needed
from scorestream.pmml.inputs import InputField, Interval, Treatment
from scorestream.pmml.values import NUMERIC, Column, Value, singles, to_value


class Expression:
    """Something that has a value in each row."""

    def __init__(self, data_type: str, *operands: "Expression") -> None:
        self.type = data_type
        self.operands = operands
        self.inputs: frozenset[str] = frozenset()
        """The names of the inputs on which it depends."""
        self.chained = False
        """Whether it depends on another model's prediction."""
        self.ranked = False
        """Whether it depends on a reason code, which is known only once scoring is over."""
        self.depth = 1
        for operand in operands:
            self.inputs = self.inputs | operand.inputs if self.inputs else operand.inputs
            self.chained |= operand.chained
            self.ranked |= operand.ranked
            self.depth = max(self.depth, operand.depth + 1)

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        """Return a value per row. The caller must not change the column."""
        raise NotImplementedError

    @property
    def origin(self) -> "Expression":
        """The expression of which this is only another name, or a cast."""
        return self

    def outcomes(self) -> set[float] | None:
        """Return every value that it can take, if they are listed in the file."""
        return None

    def fault(self, code: str, message: str) -> Fault:
        """Return a fault that names the input, if there is only one."""
        return Fault(code, min(self.inputs) if len(self.inputs) == 1 else None, message)


class Field(Expression):
    """An expression that has a name."""

    name: str


class Input(Field):
    """An input field."""

    def __init__(self, field: InputField) -> None:
        super().__init__(field.type)
        self.name, self.field, self.inputs = field.name, field, frozenset({field.name})

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        return scope.input(self.field)


class Derived(Field):
    """A DerivedField, an OutputField or a function's parameter."""

    def __init__(self, name: str, expression: Expression, order: Sequence[Value] = ()) -> None:
        super().__init__(expression.type, expression)
        self.name, self.expression, self.order = name, expression, order

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        return scope.derived(self, self.expression.evaluate, needed)

    @property
    def origin(self) -> Expression:
        return self.expression.origin

    def outcomes(self) -> set[float] | None:
        return self._outcomes

    @cached_property
    def _outcomes(self) -> set[float] | None:
        return self.expression.outcomes()


class Constant(Expression):
    """A value, and how it was written, since its type may follow from its use."""

    def __init__(self, data_type: str, value: float, written: str | None) -> None:
        super().__init__(data_type)
        self.value, self.written = value, written

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        return scope.constant(self.value)

    def outcomes(self) -> set[float] | None:
        return {self.value}


class Cast(Expression):
    """A value as another type. One that the type cannot hold is invalid."""

    def __init__(self, operand: Expression, data_type: str, place: str) -> None:
        super().__init__(data_type, operand)
        self.operand = operand
        self._fault = self.fault("invalid_result", f"{place} is not of the type {data_type}")

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        values = self.operand.evaluate(scope, needed)
        if "string" in (self.type, self.operand.type):
            result = each_distinct(scope, self._convert, [self.operand.type], [values])
        elif self.type in ("double", "float"):
            return singles(values) if self.type == "float" else values
        else:
            whole = np.floor(values) if self.type == "integer" else values != 0
            result = np.where(whole == values, values, np.nan)
        scope.fail(np.isnan(result) & ~np.isnan(values) & needed, self._fault)
        return result

    def _convert(self, value: Any) -> Value | None:
        if self.type == "string" and isinstance(value, float):
            return repr(value) if self.operand.type == "double" else str(np.float32(value))
        return to_value(value, self.type)

    @property
    def origin(self) -> Expression:
        return self.operand.origin if {self.type, self.operand.type} <= NUMERIC else self

    def outcomes(self) -> set[float] | None:
        return self.operand.outcomes() if self.origin is not self else None


class Treated(Expression):
    """A field as a segment's own MiningField replaces its outliers and missing values."""

    def __init__(self, field: Field, treatment: Treatment, replacement: float) -> None:
        super().__init__(field.type, field)
        self._field, self._treatment, self._replacement = field, treatment, replacement

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        values = self._field.evaluate(scope, needed)
        usual = np.clip(values, *self._treatment.usual)
        if self._treatment.outliers == "asMissingValues":
            usual[usual != values] = np.nan
        if self._treatment.required:
            fault = self.fault("missing_value", f"{self._field.name} is required")
            scope.fail(np.isnan(usual) & needed, fault)
        return or_else(usual, self._replacement)

    @property
    def origin(self) -> Expression:
        return self._field.origin


class Discretize(Expression):
    """The value of the first interval that holds a number."""

    def __init__(
        self,
        data_type: str,
        field: Field,
        bins: Sequence[tuple[Interval, float]],
        default: float,
        if_missing: float,
    ) -> None:
        super().__init__(data_type, field)
        self._field, self._if_missing = field, if_missing
        starts = {edge for (a, b), _ in bins for edge in (a, math.nextafter(b, math.inf))}
        self._starts = np.array(sorted(starts | {-math.inf}))
        self._values = np.full(len(self._starts), default)
        for (low, high), value in reversed(bins):
            first, end = self._starts.searchsorted(low), self._starts.searchsorted(high, "right")
            self._values[first:end] = value

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        values = self._field.evaluate(scope, needed)
        found = self._values[self._starts.searchsorted(values, "right") - 1]
        found[np.isnan(values)] = self._if_missing
        return found

    def outcomes(self) -> set[float] | None:
        return {*self._values.tolist(), self._if_missing}


class MapValues(Expression):
    """The output of the first row of a table whose keys equal the fields."""

    def __init__(
        self,
        data_type: str,
        fields: Sequence[Field],
        table: dict[tuple[float, ...], float],
        default: float,
        if_missing: float,
    ) -> None:
        super().__init__(data_type, *fields)
        self._fields, self._table = fields, table
        self._default, self._if_missing = default, if_missing

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        columns = [field.evaluate(scope, needed) for field in self._fields]
        keys, positions = _distinct(columns)
        found = [
            self._if_missing if any(map(math.isnan, key)) else self._table.get(key, self._default)
            for key in keys
        ]
        return np.array(found, float)[positions]

    def outcomes(self) -> set[float] | None:
        return {*self._table.values(), self._default, self._if_missing}


class NormContinuous(Expression):
    """Straight lines between points, extended beyond them unless outliers are treated."""

    def __init__(
        self, field: Field, points: Sequence[tuple[float, float]], outliers: str, if_missing: float
    ) -> None:
        super().__init__("double", field)
        self._field, self._outliers, self._if_missing = field, outliers, if_missing
        self._x, self._y = np.array(points).T

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        received = values = self._field.evaluate(scope, needed)
        x, y = self._x, self._y
        if self._outliers != "asIs":
            values = np.clip(received, x[0], x[-1])
        if self._outliers == "asMissingValues":
            values[values != received] = np.nan
        at = x[1:-1].searchsorted(values)
        result: Column = y[at] + (values - x[at]) / (x[at + 1] - x[at]) * (y[at + 1] - y[at])
        result[np.isnan(received)] = self._if_missing
        return result


def walk(expressions: Iterable[Expression]) -> list[Expression]:
    """Return the expressions and everything on which they depend, each once."""
    found = dict.fromkeys(expressions)
    pending = list(found)
    for expression in pending:
        for operand in expression.operands:
            if operand not in found:
                found[operand] = None
                pending.append(operand)
    return pending


def or_else(values: Column, replacement: float) -> Column:
    """Return the values with the missing ones replaced."""
    return values if math.isnan(replacement) else np.where(np.isnan(values), replacement, values)


def each_distinct(
    scope: EvaluationContext,
    function: Callable[..., Any],
    types: Sequence[str],
    columns: Sequence[Column],
) -> Column:
    """Apply a function of plain values once to each distinct row that has none missing."""
    keys, positions = _distinct(columns)
    results = []
    for key in keys:
        arguments = list(map(scope.strings.plain, key, types))
        results.append(None if None in arguments else function(*arguments))
    return np.array([scope.strings.code(result) for result in results], float)[positions]


def _distinct(columns: Sequence[Column]) -> tuple[list[tuple[float, ...]], NDArray[np.intp]]:
    _, first, positions = np.unique(columns[0], return_index=True, return_inverse=True)
    for column in columns[1:]:
        pairs = positions * len(column) + np.unique(column, return_inverse=True)[1]
        _, first, positions = np.unique(pairs, return_index=True, return_inverse=True)
    return list(zip(*(column[first].tolist() for column in columns), strict=True)), positions
