"""Fields, constants and PMML's transformations."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from scorestream.pmml.dates import CALENDAR_TYPES, TEMPORAL
from scorestream.pmml.evaluation import EvaluationContext, Fault, Needed
from scorestream.pmml.inputs import InputField, Interval, Treatment
from scorestream.pmml.native import maths
from scorestream.pmml.native.memory import Numbers
from scorestream.pmml.native.registers import Flag, Number
from scorestream.pmml.step_functions import Steps
from scorestream.pmml.values import NUMERIC, Plain, Value, to_value

Key = TypeVar("Key")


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

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        """Add the code that computes the value, which is NaN if it is missing."""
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


class InputReference(Field):
    """An input field."""

    def __init__(self, field: InputField) -> None:
        super().__init__(field.type)
        self.name = field.name
        self.field = field
        self.inputs = frozenset({field.name})

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return context.input(self.field)


class Derived(Field):
    """A DerivedField, an OutputField or a function's parameter."""

    def __init__(self, name: str, expression: Expression, order: Sequence[Value] = ()) -> None:
        super().__init__(expression.type, expression)
        self.name = name
        self.expression = expression
        self.order = order

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return context.derived(self, self.expression.emit, needed)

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
        self.value = value
        self.written = written

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return context.code.number(self.value)

    def outcomes(self) -> set[float] | None:
        return {self.value}


class Cast(Expression):
    """A value as another type. One that the type cannot hold is invalid."""

    def __init__(self, operand: Expression, data_type: str, place: str) -> None:
        super().__init__(data_type, operand)
        self.operand = operand
        self._fault = self.fault("invalid_result", f"{place} is not of the type {data_type}")

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        value = self.operand.emit(context, needed)
        source = self.operand.type
        if "string" in (self.type, source) or self.type in TEMPORAL or source in CALENDAR_TYPES:
            result = context.call_python(self._convert, [source], [value])
        elif self.type in ("double", "float"):
            return value.to_single() if self.type == "float" else value
        elif self.type == "integer":
            result = maths.floor(value).equals(value).choose(value, math.nan)
        else:
            result = (value.equals(0) | value.equals(1)).choose(value, math.nan)
        context.fail(result.is_missing() & ~value.is_missing() & needed, self._fault)
        return result

    def _convert(self, value: Plain) -> Value | None:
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
        self._field = field
        self._treatment = treatment
        self._replacement = replacement

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        value = self._field.emit(context, needed)
        usual = _treat_outlier(value, self._treatment.usual, self._treatment.outliers)
        if self._treatment.required:
            fault = self.fault("missing_value", f"{self._field.name} is required")
            context.fail(usual.is_missing() & needed, fault)
        return usual.or_else(self._replacement)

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
        self._field = field
        edges = {edge for (a, b), _ in bins for edge in (a, math.nextafter(b, math.inf))}
        starts = np.array(sorted(edges | {-math.inf}))
        values = np.full(len(starts), default)
        for (low, high), value in reversed(bins):
            values[starts.searchsorted(low) : starts.searchsorted(high, "right")] = value
        self._steps = Steps(starts[1:].tolist(), values.tolist(), if_missing)

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return self._steps.number(self._field.emit(context, needed))

    def outcomes(self) -> set[float] | None:
        return {*self._steps.results, self._steps.missing}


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
        self._table = table
        self._default = default
        self._if_missing = if_missing

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        values = [field.emit(context, needed) for field in self.operands]
        # Each field in turn narrows the table down to the numbered rows that start alike.
        starts: dict[tuple[float, ...], int] = {(): 0}
        start = context.code.number(0)
        for column, value in enumerate(values):
            cells = _numbered(key[column] for key in self._table)
            longer = _numbered(key[: column + 1] for key in self._table)
            pairs = {starts[key[:-1]] * len(cells) + cells[key[-1]]: n for key, n in longer.items()}
            pair = start * len(cells) + _number_of(value, cells)
            start = _number_of(pair, pairs)
            starts = longer
        outputs = {float(starts[key]): output for key, output in self._table.items()}
        found = Steps.exact(outputs, self._default, self._default).number(start)
        return any_missing(values).choose(self._if_missing, found)

    def outcomes(self) -> set[float] | None:
        return {*self._table.values(), self._default, self._if_missing}


class NormContinuous(Expression):
    """Straight lines between points, extended beyond them unless outliers are treated."""

    def __init__(
        self, field: Field, points: Sequence[tuple[float, float]], outliers: str, if_missing: float
    ) -> None:
        super().__init__("double", field)
        self._field = field
        self._outliers = outliers
        self._if_missing = if_missing
        self._x = [x for x, _ in points]
        self._y = [y for _, y in points]

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        received = self._field.emit(context, needed)
        value = _treat_outlier(received, Interval(self._x[0], self._x[-1]), self._outliers)
        edges = [math.nextafter(x, math.inf) for x in self._x[1:-1]]
        at = Steps(edges, list(range(len(edges) + 1)), 0).integer(value)
        x = Numbers.constant(context.code, self._x)
        y = Numbers.constant(context.code, self._y)
        result = y[at] + (value - x[at]) / (x[at + 1] - x[at]) * (y[at + 1] - y[at])
        return received.is_missing().choose(self._if_missing, result)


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


def any_missing(values: Sequence[Number]) -> Flag:
    """Emit whether any of the values is missing."""
    return reduce(Flag.__or__, (value.is_missing() for value in values))


def _treat_outlier(value: Number, usual: Interval, method: str) -> Number:
    if method == "asIs":
        return value
    nearest = maths.clip(value, *usual)
    return nearest.equals(value).choose(value, math.nan) if method == "asMissingValues" else nearest


def _numbered(keys: Iterable[Key]) -> dict[Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def _number_of(value: Number, numbers: Mapping[Any, int]) -> Number:
    return Steps.exact(numbers, math.nan, math.nan).number(value)
