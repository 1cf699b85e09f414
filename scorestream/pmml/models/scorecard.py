"""The Scorecard element."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Fault, Trace
from scorestream.pmml.expression_parser import EXPRESSIONS, numeric, read_expression
from scorestream.pmml.expressions import Expression, Input
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.predicates import PREDICATES, Predicate, read_predicate
from scorestream.pmml.step_functions import Indexes, Steps, StepTable, probes
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.values import Column, Strings
from scorestream.pmml.xml import Children, Element, refuse

MAX_ATTRIBUTES = 10_000


@dataclass(frozen=True)
class Attribute:
    """A bin of a characteristic. Its points are NaN if a formula gives them."""

    predicate: Predicate
    points: float
    formula: Expression | None
    code: str | None
    line: int


@dataclass(frozen=True, eq=False)
class Characteristic:
    """Attributes, of which the first that holds gives the points."""

    name: str | None
    attributes: Sequence[Attribute]
    baseline: float | None
    line: int

    def match(self, scope: EvaluationContext) -> Indexes:
        """Return the position of each row's attribute, or -1. This is the plain evaluator."""
        found = np.full(scope.size, -1)
        for position, attribute in enumerate(self.attributes):
            unmatched = found < 0
            found[unmatched & (attribute.predicate.evaluate(scope, unmatched) == 1)] = position
        return found

    @cached_property
    def inputs(self) -> frozenset[str]:
        """The inputs on which its points depend."""
        formulas = [a.formula for a in self.attributes if a.formula]
        return Expression("double", *(a.predicate for a in self.attributes), *formulas).inputs

    @cached_property
    def operands(self) -> list[Expression]:
        """The fields that its predicates test."""
        return list({t.operand: None for a in self.attributes for t in a.predicate.tests()})

    @cached_property
    def literals(self) -> set[float]:
        """The values with which its predicates compare."""
        return {v for a in self.attributes for test in a.predicate.tests() for v in test.values}

    @cached_property
    def labels(self) -> list[str]:
        """Each attribute's condition, naming fields unless it tests just its one input."""
        plain = len(self.inputs) == 1 and all(isinstance(o, Input) for o in self.operands)
        return [attribute.predicate.label(not plain) for attribute in self.attributes]

    def probe(self, points: Column) -> EvaluationContext:
        """Return a scope in which its one field has these values."""
        keys = [o.field if isinstance(o, Input) else o for o in self.operands]
        return EvaluationContext(len(points), Strings(), dict.fromkeys(keys, points))

    @cached_property
    def steps(self) -> Steps | None:
        """`match` as a table, unless it tests several fields."""
        if len(self.operands) > 1:
            return None
        points = probes(self.literals)
        return Steps.of(points, self.match(self.probe(points)))

    def fault(self, code: str, problem: str) -> Fault:
        fields = sorted(self.inputs)
        subject = ", ".join(fields) or self.name or f"the characteristic at line {self.line}"
        return Fault(code, fields[0] if len(fields) == 1 else None, problem.format(subject))


class Scorecard(Predictor):
    """Adds the points of each characteristic to an initial score, in the file's order.

    Attributes are numbered across the card. Each characteristic has one more number, just
    before its own, for a row that matches none.
    """

    def __init__(self, element: Element, body: Sequence[Element], names: SymbolTable) -> None:
        super().__init__(element)
        self.initial = xml.number(element, "initialScore", 0.0)
        self.uses_codes = xml.flag(element, "useReasonCodes", True)
        algorithms = ("pointsBelow", "pointsAbove")
        self.algorithm = xml.choice(element, "reasonCodeAlgorithm", algorithms, "pointsBelow")
        baseline = xml.optional_number(element, "baselineScore")
        self.characteristics = [
            _read_characteristic(item, names, baseline)
            for group in body
            for item in Children(group, "Characteristic").some("Characteristic")
        ]
        cards = self.characteristics
        self.inputs = frozenset().union(*(c.inputs for c in cards))
        self.firsts = list(accumulate((len(c.attributes) + 1 for c in cards), initial=1))[:-1]
        """The number of each characteristic's first attribute."""
        self.points = np.array(
            [p for c in cards for p in (math.nan, *(a.points for a in c.attributes))]
        )
        self.steps = list(map(_numbered, cards, self.firsts))
        self._table = StepTable(self.steps)
        self.formulas = [
            (line, self.firsts[line] + position, attribute.formula)
            for line, characteristic in enumerate(cards)
            for position, attribute in enumerate(characteristic.attributes)
            if attribute.formula
        ]

    def combine(self, scope: EvaluationContext) -> Column:
        attributes = self._match(scope)
        points = self.points.take(attributes, mode="wrap")
        for line, number, formula in self.formulas:
            chosen = attributes[line] == number
            if chosen.any():
                np.copyto(points[line], formula.evaluate(scope, chosen), where=chosen)
        total = scope.constant(self.initial)
        for partial_scores in points:
            total += partial_scores
        if not np.isfinite(total).all():
            self._blame(scope, attributes, points)
        scope.traces[self] = Trace(scope.rows, points, attributes)
        return total

    def _match(self, scope: EvaluationContext) -> Indexes:
        values = [np.zeros(scope.size)] * len(self.characteristics)
        untabled = []
        for line, characteristic in enumerate(self.characteristics):
            if characteristic.steps is None:
                untabled.append(line)
            elif characteristic.operands:
                values[line] = characteristic.operands[0].evaluate(scope, True)
        attributes = self._table.lookup(values)
        for line in untabled:
            attributes[line] = self.characteristics[line].match(scope) + self.firsts[line]
        return attributes

    def _blame(self, scope: EvaluationContext, attributes: Indexes, points: Column) -> None:
        faulty = ~np.isfinite(points)
        for line in np.flatnonzero(faulty.any(axis=1)).tolist():
            characteristic, unmatched = (
                self.characteristics[line],
                attributes[line] < self.firsts[line],
            )
            problem = "the scorecard has no attribute for this value of {}"
            scope.fail(unmatched, characteristic.fault("no_matching_attribute", problem))
            problem = "the points for {} are missing or not finite"
            scope.fail(faulty[line] & ~unmatched, characteristic.fault("invalid_result", problem))


def _numbered(characteristic: Characteristic, first: int) -> Steps:
    edges, results, missing = characteristic.steps or Steps([], [-1], -1)
    return Steps(edges, [first + result for result in results], first + missing)


def _read_characteristic(
    element: Element, names: SymbolTable, baseline: float | None
) -> Characteristic:
    items = Children(element, "Attribute").some("Attribute")
    if len(items) > MAX_ATTRIBUTES:
        raise refuse(element, f"more than the limit of {MAX_ATTRIBUTES:,} attributes")
    attributes = [_read_attribute(item, names, element.get("reasonCode")) for item in items]
    own = xml.optional_number(element, "baselineScore")
    return Characteristic(
        element.get("name"), attributes, baseline if own is None else own, xml.line(element)
    )


def _read_attribute(element: Element, names: SymbolTable, code: str | None) -> Attribute:
    children = Children(element, *PREDICATES, "ComplexPartialScore")
    predicate = read_predicate(children.one(*PREDICATES), names)
    code = element.get("reasonCode") or code or None
    complex_score = children.optional("ComplexPartialScore")
    if complex_score is None:
        points = xml.number(element, "partialScore")
        return Attribute(predicate, points, None, code, xml.line(element))
    formula = read_expression(Children(complex_score, *EXPRESSIONS).one(*EXPRESSIONS), names)
    numeric(complex_score, formula)
    return Attribute(predicate, math.nan, formula, code, xml.line(element))
