"""The built-in functions of Apply.

To add one, give it a line in FUNCTIONS. A function of numbers is written with the operators of
`Number` and with `native.maths`, and so becomes machine code. Any other is `_plain`: ordinary
Python on ordinary values, which returns None where it is undefined.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

from scorestream.pmml import dates, text_functions
from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expressions import Expression, any_missing
from scorestream.pmml.native import maths
from scorestream.pmml.native.maths import from_c_library
from scorestream.pmml.native.memory import Numbers
from scorestream.pmml.native.registers import Flag, Number, Variable

MANY = 100_000

Parameter = Literal["text", "number", "moment", "pattern", "any"]
"""What a plain function takes. A moment is ISO 8601 text, and a pattern is a Constant."""


class Function(NamedTuple):
    """How to compute a function, how many arguments it takes, and the type of its result."""

    compute: Callable[..., Any]
    least: int = 1
    most: int = 1
    type: str | None = None
    """None for the widest type among the arguments."""
    takes: Literal["numbers", "alike", "plain"] = "numbers"
    """`alike` is for values of any one type."""
    sees_missing: bool = False
    """If not, a missing argument makes the result missing."""
    parameters: Sequence[Parameter] = ()


def _plain(compute: Callable[..., Any], data_type: str, *parameters: Parameter) -> Function:
    count = len(parameters)
    return Function(compute, count, count, data_type, "plain", parameters=parameters)


def _aggregate(compute: Callable[..., Number], data_type: str | None = None) -> Function:
    return Function(compute, 1, MANY, data_type, sees_missing=True)


def _comparison(compute: Callable[[Number, Number], Flag]) -> Function:
    return Function(compute, 2, 2, "boolean", "alike")


def _count(values: Sequence[Number]) -> Number:
    return reduce(operator.add, ((~value.is_missing()).to_number() for value in values))


def _sum(*values: Number) -> Number:
    total = reduce(operator.add, (value.or_else(0.0) for value in values))
    return (_count(values) > 0).choose(total, math.nan)


def _product(*values: Number) -> Number:
    total = reduce(operator.mul, (value.or_else(1.0) for value in values))
    return (_count(values) > 0).choose(total, math.nan)


def _lesser(a: Number, b: Number) -> Number:
    return (b < a).choose(b, a).or_else(b)


def _greater(a: Number, b: Number) -> Number:
    return (b > a).choose(b, a).or_else(b)


def _median(*values: Number) -> Number:
    """The mean of the two middle values, each found by counting those that are not above it."""
    code = values[0].code
    listed = Numbers.temporary(code, len(values))
    for position, value in enumerate(values):
        listed[position] = value
    half = _count(values) / 2
    lower = Variable(code.number(math.nan))
    upper = Variable(code.number(math.nan))
    with code.loop(len(values), lower, upper) as at:
        candidate = listed[at]
        not_above = Variable(code.number(0))
        with code.loop(len(values), not_above) as other:
            not_above.value += (listed[other] <= candidate).to_number()
        lower.value = _lesser(lower.value, (not_above.value >= half).choose(candidate, math.nan))
        upper.value = _lesser(upper.value, (not_above.value > half).choose(candidate, math.nan))
    return (lower.value + upper.value) / 2


def _modulo(a: Number, b: Number) -> Number:
    """The remainder has the sign of the divisor."""
    remainder = from_c_library("fmod")(a, b)
    opposite = ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))
    return opposite.choose(remainder + b, remainder)


def _divide_integers(a: Number, b: Number) -> Number:
    return b.equals(0).choose(math.nan, from_c_library("trunc")(a / b))


def _is_in(value: Number, *members: Number) -> Flag:
    return reduce(Flag.__or__, map(value.equals, members))


def _is_true(value: Number) -> Flag:
    return ~value.equals(0)


def normal_cdf(values: maths.Real) -> maths.Real:
    """Return the share of a standard normal distribution that lies below each value."""
    return 0.5 * maths.erfc(values / -math.sqrt(2))


_IN_C_LIBRARY = (
    *("log10", "exp", "expm1", "sqrt", "rint", "erf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
FUNCTIONS = {
    "+": Function(operator.add, 2, 2),
    "-": Function(operator.sub, 2, 2),
    "*": Function(operator.mul, 2, 2),
    "/": Function(operator.truediv, 2, 2),
    "pow": Function(from_c_library("pow"), 2, 2),
    "modulo": Function(_modulo, 2, 2),
    "abs": Function(abs),
    "hypot": Function(from_c_library("hypot"), 2, 2, "double"),
    "threshold": Function(operator.gt, 2, 2),
    "floor": Function(maths.floor, type="integer"),
    "ceil": Function(maths.ceil, type="integer"),
    "round": Function(maths.round_half_up, type="integer"),
    "ln": Function(maths.log, type="double"),
    "ln1p": Function(from_c_library("log1p"), type="double"),
    "stdNormalCDF": Function(normal_cdf, type="double"),
    **{name: Function(from_c_library(name), type="double") for name in _IN_C_LIBRARY},
    "min": _aggregate(lambda *values: reduce(_lesser, values)),
    "max": _aggregate(lambda *values: reduce(_greater, values)),
    "sum": _aggregate(_sum),
    "product": _aggregate(_product),
    "avg": _aggregate(lambda *values: _sum(*values) / _count(values), "double"),
    "median": _aggregate(_median, "double"),
    "equal": _comparison(Number.equals),
    "notEqual": _comparison(lambda a, b: ~a.equals(b)),
    "lessThan": _comparison(operator.lt),
    "lessOrEqual": _comparison(operator.le),
    "greaterThan": _comparison(operator.gt),
    "greaterOrEqual": _comparison(operator.ge),
    "isIn": Function(_is_in, 2, MANY, "boolean", "alike"),
    "isNotIn": Function(lambda *values: ~_is_in(*values), 2, MANY, "boolean", "alike"),
    "isMissing": Function(Number.is_missing, 1, 1, "boolean", "alike", True),
    "isNotMissing": Function(lambda value: ~value.is_missing(), 1, 1, "boolean", "alike", True),
    "and": Function(
        lambda *values: reduce(Flag.__and__, map(_is_true, values)), 2, MANY, "boolean"
    ),
    "or": Function(lambda *values: reduce(Flag.__or__, map(_is_true, values)), 2, MANY, "boolean"),
    "not": Function(lambda value: value.equals(0), type="boolean"),
    "uppercase": _plain(str.upper, "string", "text"),
    "lowercase": _plain(str.lower, "string", "text"),
    "trimBlanks": _plain(str.strip, "string", "text"),
    "stringLength": _plain(len, "integer", "text"),
    "substring": _plain(text_functions.substring, "string", "text", "number", "number"),
    "concat": _plain(text_functions.concat, "string", "any", "any")._replace(most=MANY),
    "matches": _plain(text_functions.matches, "boolean", "text", "pattern"),
    "replace": _plain(text_functions.replace, "string", "text", "pattern", "pattern"),
    "formatNumber": _plain(text_functions.format_number, "string", "number", "text"),
    "formatDatetime": _plain(dates.format_datetime, "string", "moment", "text"),
    "dateDaysSinceYear": _plain(dates.days_since_year, "integer", "moment", "number"),
    "dateSecondsSinceYear": _plain(dates.seconds_since_year, "integer", "moment", "number"),
    "dateSecondsSinceMidnight": _plain(dates.seconds_since_midnight, "integer", "moment"),
}
INTEGER_DIVISION = Function(_divide_integers, 2, 2)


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
        self.function = function
        self._invalid_as_missing = invalid_as_missing
        self._fault = self.fault("invalid_result", f"{place} has no defined result")

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        function = self.function
        values = [argument.emit(context, needed) for argument in self.operands]
        if function.takes == "plain":
            types = [argument.type for argument in self.operands]
            result = context.call_python(function.compute, types, values)
        else:
            computed: Number | Flag = function.compute(*values)
            result = computed.to_number() if isinstance(computed, Flag) else computed
        if not function.sees_missing:
            missing = any_missing(values)
            may_be_undefined = self.type != "boolean" or function.takes == "plain"
            if may_be_undefined and not self._invalid_as_missing:
                context.fail(result.is_missing() & ~missing & needed, self._fault)
            result = missing.choose(math.nan, result)
        return result.to_single() if self.type == "float" else result


class If(Expression):
    """One of two values. Only the one that is chosen can be at fault."""

    def __init__(
        self, data_type: str, condition: Expression, then: Expression, otherwise: Expression
    ) -> None:
        super().__init__(data_type, condition, then, otherwise)
        self._condition = condition
        self._then = then
        self._otherwise = otherwise

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        condition = self._condition.emit(context, needed)
        holds = condition.equals(1)
        then = self._then.emit(context, holds & needed)
        otherwise = self._otherwise.emit(context, condition.equals(0) & needed)
        return condition.is_missing().choose(math.nan, holds.choose(then, otherwise))

    def outcomes(self) -> set[float] | None:
        then = self._then.outcomes()
        otherwise = self._otherwise.outcomes()
        return None if then is None or otherwise is None else then | otherwise


class Fallback(Expression):
    """A replacement wherever a watched expression, or if none is watched the result, is missing."""

    def __init__(
        self, expression: Expression, replacement: float, watched: Sequence[Expression] = ()
    ) -> None:
        super().__init__(expression.type, expression)
        self._expression = expression
        self._replacement = replacement
        self._watched = watched

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        value = self._expression.emit(context, needed)
        if not self._watched:
            return value.or_else(self._replacement)
        missing = any_missing([watched.emit(context, needed) for watched in self._watched])
        return missing.choose(self._replacement, value)

    def outcomes(self) -> set[float] | None:
        outcomes = self._expression.outcomes()
        return None if outcomes is None else outcomes | {self._replacement}
