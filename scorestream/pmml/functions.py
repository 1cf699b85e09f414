"""The built-in functions of Apply."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expressions import Expression, each_distinct, or_else
from scorestream.pmml.predicates import COMPARISONS
from scorestream.pmml.values import Column, Mask, singles, to_value

MAX_TEXT = 10_000
MANY = 100_000


class Function(NamedTuple):
    """How to compute a function, how many arguments it takes, and the type of its result."""

    compute: Callable[..., Any]
    least: int = 1
    most: int = 1
    type: str | None = None
    """None for the widest type among the arguments."""
    takes: str = "numbers"
    """`numbers`, `alike` for values of any one type, or `text` for plain values, row by row."""
    sees_missing: bool = False
    """If not, a missing argument makes the result missing."""


def round_half_up(values: Column) -> Column:
    """PMML's `round`."""
    return np.floor(values + 0.5)


def _count(columns: Sequence[Column]) -> Any:
    return sum(~np.isnan(column) for column in columns)


def _skipping_missing(combine: np.ufunc, neutral: float) -> Callable[..., Column]:
    def compute(*columns: Column) -> Column:
        total = reduce(combine, (or_else(column, neutral) for column in columns))
        return np.where(_count(columns) > 0, total, np.nan)

    return compute


def _average(*columns: Column) -> Any:
    return _skipping_missing(np.add, 0)(*columns) / _count(columns)


def _median(*columns: Column) -> Any:
    ordered, count = np.sort(columns, axis=0), _count(columns)
    return np.take_along_axis(ordered, np.array([(count - 1) // 2, count // 2]), 0).mean(axis=0)


def _is_in(value: Column, *members: Column) -> Any:
    return reduce(np.logical_or, (value == member for member in members))


def _concat(*values: object) -> str | None:
    text = "".join(
        repr(value) if isinstance(value, float) else str(to_value(value, "string"))
        for value in values
    )
    return text if len(text) <= MAX_TEXT else None


def _substring(text: str, start: int, length: int) -> str | None:
    return text[int(start) - 1 :][: int(length)] if start >= 1 and length >= 0 else None


def _aggregate(compute: Callable[..., Any], data_type: str | None = None) -> Function:
    return Function(compute, 1, MANY, data_type, sees_missing=True)


_REAL: dict[str, np.ufunc] = {
    "ln": np.log,
    "ln1p": np.log1p,
    "log10": np.log10,
    "exp": np.exp,
    "expm1": np.expm1,
    "sqrt": np.sqrt,
    "rint": np.rint,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
}
FUNCTIONS = {
    "+": Function(np.add, 2, 2),
    "-": Function(np.subtract, 2, 2),
    "*": Function(np.multiply, 2, 2),
    "/": Function(np.divide, 2, 2),
    "pow": Function(np.power, 2, 2),
    "modulo": Function(np.mod, 2, 2),
    "abs": Function(np.abs),
    "hypot": Function(np.hypot, 2, 2, "double"),
    "threshold": Function(np.greater, 2, 2),
    "floor": Function(np.floor, type="integer"),
    "ceil": Function(np.ceil, type="integer"),
    "round": Function(round_half_up, type="integer"),
    **{name: Function(compute, type="double") for name, compute in _REAL.items()},
    "min": _aggregate(lambda *columns: reduce(np.fmin, columns)),
    "max": _aggregate(lambda *columns: reduce(np.fmax, columns)),
    "sum": _aggregate(_skipping_missing(np.add, 0)),
    "product": _aggregate(_skipping_missing(np.multiply, 1)),
    "avg": _aggregate(_average, "double"),
    "median": _aggregate(_median, "double"),
    **{name: Function(test, 2, 2, "boolean", "alike") for name, test in COMPARISONS.items()},
    "isIn": Function(_is_in, 2, MANY, "boolean", "alike"),
    "isNotIn": Function(lambda *columns: ~_is_in(*columns), 2, MANY, "boolean", "alike"),
    "isMissing": Function(np.isnan, 1, 1, "boolean", "alike", True),
    "isNotMissing": Function(lambda column: ~np.isnan(column), 1, 1, "boolean", "alike", True),
    "and": Function(lambda *columns: reduce(np.logical_and, columns), 2, MANY, "boolean"),
    "or": Function(lambda *columns: reduce(np.logical_or, columns), 2, MANY, "boolean"),
    "not": Function(np.logical_not, type="boolean"),
    "uppercase": Function(str.upper, 1, 1, "string", "text"),
    "lowercase": Function(str.lower, 1, 1, "string", "text"),
    "trimBlanks": Function(str.strip, 1, 1, "string", "text"),
    "stringLength": Function(len, 1, 1, "integer", "text"),
    "substring": Function(_substring, 3, 3, "string", "text"),
    "concat": Function(_concat, 2, MANY, "string", "text"),
}
INTEGER_DIVISION = Function(lambda a, b: np.where(b == 0, np.nan, np.trunc(a / b)), 2, 2)


class Call(Expression):
    """A built-in function of its arguments. An undefined result is invalid, not missing."""

    def __init__(
        self,
        function: Function,
        arguments: Sequence[Expression],
        data_type: str,
        invalid_as_missing: bool,
        place: str,
    ) -> None:
        super().__init__(data_type, *arguments)
        self._function, self._arguments = function, arguments
        self._invalid_as_missing = invalid_as_missing
        self._fault = self.fault("invalid_result", f"{place} has no defined result")

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        function = self._function
        columns = [argument.evaluate(scope, needed) for argument in self._arguments]
        if function.takes == "text":
            types = [argument.type for argument in self._arguments]
            result = each_distinct(scope, function.compute, types, columns)
        else:
            result = np.asarray(function.compute(*columns), np.float64)
        if not function.sees_missing:
            missing = any_missing(columns)
            result[missing] = np.nan
            if self.type != "boolean" and not self._invalid_as_missing:
                scope.fail((np.isnan(result) ^ missing) & needed, self._fault)
        return singles(result) if self.type == "float" else result


class If(Expression):
    """One of two values. Only the one that is chosen can be at fault."""

    def __init__(
        self, data_type: str, condition: Expression, then: Expression, otherwise: Expression
    ) -> None:
        super().__init__(data_type, condition, then, otherwise)
        self._condition, self._then, self._otherwise = condition, then, otherwise

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        condition = self._condition.evaluate(scope, needed)
        holds = condition == 1
        then = self._then.evaluate(scope, holds & needed)
        result = np.where(holds, then, self._otherwise.evaluate(scope, (condition == 0) & needed))
        result[np.isnan(condition)] = np.nan
        return result

    def outcomes(self) -> set[float] | None:
        then, otherwise = self._then.outcomes(), self._otherwise.outcomes()
        return None if then is None or otherwise is None else then | otherwise


class Fallback(Expression):
    """A replacement wherever a watched expression, or if none is watched the result, is missing."""

    def __init__(
        self, expression: Expression, replacement: float, watched: Sequence[Expression] = ()
    ) -> None:
        super().__init__(expression.type, expression)
        self._expression, self._replacement, self._watched = expression, replacement, watched

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        values = self._expression.evaluate(scope, needed)
        if not self._watched:
            return or_else(values, self._replacement)
        missing = any_missing([watched.evaluate(scope, needed) for watched in self._watched])
        return np.where(missing, self._replacement, values)

    def outcomes(self) -> set[float] | None:
        outcomes = self._expression.outcomes()
        return None if outcomes is None else outcomes | {self._replacement}


def any_missing(columns: Sequence[Column]) -> Mask:
    """Return the rows in which any column is missing."""
    return reduce(np.logical_or, map(np.isnan, columns))
