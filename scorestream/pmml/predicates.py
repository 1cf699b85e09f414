"""Predicates. Each is 1 where true, 0 where false and NaN where unknown."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Needed
from scorestream.pmml.expressions import Expression, Field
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


class Predicate(Expression):
    """A condition on fields."""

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

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        return scope.constant(self.holds)

    def label(self, with_fields: bool) -> str:
        return "any other" if self.holds else "never"


class Test(Predicate):
    """A SimplePredicate or SimpleSetPredicate."""

    def __init__(
        self, operand: Expression, operator: str, values: Sequence[float], condition: str = ""
    ) -> None:
        super().__init__("boolean", operand)
        self.operand, self.operator, self.values = operand, operator, values
        self._condition = condition

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        values = self.operand.evaluate(scope, needed)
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

    def tests(self) -> "Iterator[Test]":
        yield self

    def label(self, with_fields: bool) -> str:
        if with_fields and isinstance(self.operand, Field):
            return f"{self.operand.name} {self._condition}"
        return self._condition.removeprefix("= ").removeprefix("in ")


class Compound(Predicate):
    """A CompoundPredicate. An operand is needed only in rows that earlier ones left open."""

    def __init__(self, operator: str, operands: Sequence[Predicate]) -> None:
        super().__init__("boolean", *operands)
        self._operator, self._operands = operator, operands

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        result = self._operands[0].evaluate(scope, needed)
        for operand in self._operands[1:]:
            if self._operator == "xor":
                result = np.abs(result - operand.evaluate(scope, needed))
            elif self._operator == "surrogate":
                unknown = np.isnan(result)
                result = np.where(unknown, operand.evaluate(scope, unknown & needed), result)
            else:
                decisive = float(self._operator == "or")
                unsettled = result != decisive
                other = operand.evaluate(scope, unsettled & needed)
                result = np.where(unsettled & (other != decisive), result * other, decisive)
        return result

    def tests(self) -> Iterator[Test]:
        for operand in self._operands:
            yield from operand.tests()

    def label(self, with_fields: bool) -> str:
        labels = []
        for operand in self._operands:
            label = operand.label(with_fields)
            labels.append(f"({label})" if isinstance(operand, Compound) else label)
        joint = ", or if unknown " if self._operator == "surrogate" else f" {self._operator} "
        return joint.join(labels)


def read_predicate(element: Element, names: SymbolTable) -> Predicate:
    """Return the predicate that an element spells."""
    kind = xml.tag(element)
    if kind in ("True", "False"):
        return Always(kind == "True")
    if kind == "CompoundPredicate":
        operator = xml.choice(element, "booleanOperator", ("and", "or", "xor", "surrogate"))
        operands = Children(element, *PREDICATES).some(*PREDICATES)
        return Compound(operator, [read_predicate(operand, names) for operand in operands])
    field = names.field(element, "field")
    if kind == "SimpleSetPredicate":
        operator = xml.choice(element, "booleanOperator", ("isIn", "isNotIn"))
        written = _read_array(Children(element, "Array").one("Array"))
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


def _read_array(element: Element) -> list[str]:
    items = [
        bare or quoted.replace('\\"', '"')
        for quoted, bare in _ARRAY_ITEM.findall(element.text or "")
    ]
    if xml.number(element, "n", len(items)) != len(items):
        raise refuse(element, f'n="{element.get("n")}", but it holds {len(items)} values')
    return items
