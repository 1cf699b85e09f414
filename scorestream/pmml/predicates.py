"""Predicates. Each is 1 where true, 0 where false and NaN where unknown.

Their meaning is given as tables, from which both `truth` and the generated code read.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expressions import Expression, Field
from scorestream.pmml.native.memory import Numbers
from scorestream.pmml.native.registers import Integer, Number
from scorestream.pmml.step_functions import Indexes, Steps, probes
from scorestream.pmml.symbols import SymbolTable, declared_order
from scorestream.pmml.values import Column
from scorestream.pmml.xml import Children, Element, refuse

PREDICATES = ("SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False")
COMPARISONS: dict[str, np.ufunc] = {
    "equal": np.equal,
    "notEqual": np.not_equal,
    "lessThan": np.less,
    "lessOrEqual": np.less_equal,
    "greaterThan": np.greater,
    "greaterOrEqual": np.greater_equal,
}
ORDERINGS = ("lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")

_SIMPLE_OPERATORS = (*COMPARISONS, "isMissing", "isNotMissing")
_SYMBOLS = dict(zip(COMPARISONS, ("=", "!=", "<", "<=", ">", ">="), strict=True)) | {
    "isIn": "in",
    "isNotIn": "not in",
    "isMissing": "missing",
    "isNotMissing": "not missing",
}
_ARRAY_ITEM = re.compile(r'"((?:\\"|[^"])*+)"|(\S+)')

_FALSE, _TRUE, _UNKNOWN = range(3)


class _Connective(NamedTuple):
    """A boolean operator in three-valued logic."""

    results: Sequence[float]
    """For a first operand that is false, true or unknown, and within each for the second."""
    settled_by: Sequence[int]
    """The first operands after which the second is not needed."""


_CONNECTIVES = {
    "and": _Connective((0, 0, 0, 0, 1, math.nan, 0, math.nan, math.nan), [_FALSE]),
    "or": _Connective((0, 1, math.nan, 1, 1, 1, math.nan, 1, math.nan), [_TRUE]),
    "xor": _Connective((0, 1, math.nan, 1, 0, math.nan, math.nan, math.nan, math.nan), []),
    "surrogate": _Connective((0, 0, 0, 1, 1, 1, 0, 1, math.nan), [_FALSE, _TRUE]),
}


class Predicate(Expression):
    """A condition on fields."""

    def truth(self, columns: Mapping[Expression, Column], size: int) -> Column:
        """Return its value in each of `size` rows, given a column for each field that it tests."""
        raise NotImplementedError

    def tests(self) -> "Iterator[Test]":
        """Yield every test of a field that it makes."""
        return iter(())

    def label(self, with_fields: bool) -> str:
        """Return the condition as a points table would show it."""
        raise NotImplementedError


class Always(Predicate):
    """True or False."""

    def __init__(self, holds: bool) -> None:
        super().__init__("boolean")
        self.holds = holds

    def truth(self, columns: Mapping[Expression, Column], size: int) -> Column:
        return np.full(size, float(self.holds))

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        return context.code.number(self.holds)

    def label(self, with_fields: bool) -> str:
        return "any other" if self.holds else "never"


class Test(Predicate):
    """A SimplePredicate or SimpleSetPredicate."""

    def __init__(
        self, operand: Expression, operator: str, values: Sequence[float], condition: str = ""
    ) -> None:
        super().__init__("boolean", operand)
        self.operand = operand
        self.operator = operator
        self.values = values
        self._condition = condition

    def truth(self, columns: Mapping[Expression, Column], size: int) -> Column:
        values = columns[self.operand]
        missing = np.isnan(values)
        if self.operator in ("isMissing", "isNotMissing"):
            return (missing if self.operator == "isMissing" else ~missing).astype(np.float64)
        if self.operator in COMPARISONS:
            holds = COMPARISONS[self.operator](values, self.values[0])
        else:
            holds = np.isin(values, self.values, invert=self.operator == "isNotIn")
        result: Column = holds.astype(np.float64)
        result[missing] = np.nan
        return result

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        points = probes(self.values)
        steps = Steps.of(points, self.truth({self.operand: points}, len(points)))
        return steps.number(self.operand.emit(context, needed))

    def tests(self) -> "Iterator[Test]":
        yield self

    def label(self, with_fields: bool) -> str:
        if with_fields and isinstance(self.operand, Field):
            return f"{self.operand.name} {self._condition}"
        return self._condition.removeprefix("= ").removeprefix("in ")


class Compound(Predicate):
    """A CompoundPredicate. An operand is needed only in rows that earlier ones left open."""

    def __init__(self, operator: str, operands: Sequence[Expression]) -> None:
        """Any boolean expressions may be joined, but only predicates have `truth` and `label`."""
        super().__init__("boolean", *operands)
        self.operator = operator
        self.predicates = [operand for operand in operands if isinstance(operand, Predicate)]

    def truth(self, columns: Mapping[Expression, Column], size: int) -> Column:
        results = np.array(_CONNECTIVES[self.operator].results)
        result = self.predicates[0].truth(columns, size)
        for predicate in self.predicates[1:]:
            result = results[3 * _cases(result) + _cases(predicate.truth(columns, size))]
        return result

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        connective = _CONNECTIVES[self.operator]
        results = Numbers.constant(context.code, connective.results)
        result = self.operands[0].emit(context, needed)
        for operand in self.operands[1:]:
            first = _case(result)
            still_needed = needed
            for case in connective.settled_by:
                still_needed = first.differs(case) & still_needed
            result = results[first * 3 + _case(operand.emit(context, still_needed))]
        return result

    def tests(self) -> Iterator[Test]:
        for operand in self.predicates:
            yield from operand.tests()

    def label(self, with_fields: bool) -> str:
        labels = []
        for operand in self.predicates:
            label = operand.label(with_fields)
            labels.append(f"({label})" if isinstance(operand, Compound) else label)
        joint = ", or if unknown " if self.operator == "surrogate" else f" {self.operator} "
        return joint.join(labels)


def read_predicate(element: Element, names: SymbolTable) -> Predicate:
    """Return the predicate that an element spells."""
    kind = xml.tag(element)
    if kind in ("True", "False"):
        return Always(kind == "True")
    if kind == "CompoundPredicate":
        operator = xml.choice(element, "booleanOperator", _CONNECTIVES)
        operands = Children(element, *PREDICATES).some(*PREDICATES)
        return Compound(operator, [read_predicate(operand, names) for operand in operands])
    field = names.field(element, "field")
    if kind == "SimpleSetPredicate":
        operator = xml.choice(element, "booleanOperator", ("isIn", "isNotIn"))
        written = read_array(Children(element, "Array").one("Array"))
    else:
        operator = xml.choice(element, "operator", _SIMPLE_OPERATORS)
        written = [xml.text(element, "value")] if operator in COMPARISONS else []
    try:
        return compare(field, operator, written, names)
    except ValueError as error:
        raise refuse(element, str(error)) from None


def compare(operand: Expression, operator: str, written: Sequence[str], names: SymbolTable) -> Test:
    """Return a test against values as they are written. Raises ValueError if none can be made."""
    values = [names.compared(operand, item) for item in written]
    condition = f"{_SYMBOLS[operator]} {', '.join(written)}".strip()
    if operator in ORDERINGS and operand.type == "string":
        order = declared_order(operand)
        if written[0] not in order:
            raise ValueError(f'{operator} needs an ordinal field that lists "{written[0]}"')
        holds = COMPARISONS[operator](np.arange(len(order)), order.index(written[0]))
        values = [names.strings.code(value) for value, ok in zip(order, holds, strict=True) if ok]
        operator = "isIn"
    return Test(operand, operator, values, condition)


def _cases(truths: Column) -> Indexes:
    return np.where(np.isnan(truths), _UNKNOWN, truths == 1)


def _case(truth: Number) -> Integer:
    return truth.is_missing().choose_integer(_UNKNOWN, truth.equals(1).count())


def read_array(element: Element) -> list[str]:
    """Return an Array's items as they are written."""
    items = [
        bare or quoted.replace('\\"', '"')
        for quoted, bare in _ARRAY_ITEM.findall(element.text or "")
    ]
    if xml.number(element, "n", len(items)) != len(items):
        raise refuse(element, f'n="{element.get("n")}", but it holds {len(items)} values')
    return items
