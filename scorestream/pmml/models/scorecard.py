"""The Scorecard element."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Fault, Trace
from scorestream.pmml.expression_parser import EXPRESSIONS, numeric, read_expression
from scorestream.pmml.expressions import Expression, InputReference
from scorestream.pmml.models.base import Combined, Predictor
from scorestream.pmml.native.memory import Numbers
from scorestream.pmml.native.registers import Integer, Number
from scorestream.pmml.predicates import PREDICATES, Predicate, read_predicate
from scorestream.pmml.step_functions import Steps, probes
from scorestream.pmml.symbols import SymbolTable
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
class CardCharacteristic:
    """Attributes, of which the first that holds gives the points."""

    name: str | None
    attributes: Sequence[Attribute]
    baseline: float | None
    line: int

    def emit_match(self, context: EvaluationContext) -> Integer:
        """Emit the position of the row's attribute, or -1."""
        code = context.code
        if self.steps is not None:
            tested = self.operands[0].emit(context, True) if self.operands else code.number(0)
            return self.steps.integer(tested)
        found = code.integer(-1)
        unmatched = code.flag(True)
        for position, attribute in enumerate(self.attributes):
            holds = unmatched & attribute.predicate.emit(context, unmatched).equals(1)
            found = holds.choose_integer(position, found)
            unmatched &= ~holds
        return found

    def emit_points(self, context: EvaluationContext, match: Integer) -> Number:
        """Emit the points of the matching attribute, or NaN."""
        listed = [math.nan, *(attribute.points for attribute in self.attributes)]
        points = Numbers.constant(context.code, listed)[match + 1]
        for position, attribute in enumerate(self.attributes):
            if attribute.formula:
                chosen = match.equals(position)
                points = chosen.choose(attribute.formula.emit(context, chosen), points)
        return points

    @cached_property
    def always_earns_points(self) -> bool:
        """Whether every value is known to match an attribute that has fixed points."""
        if self.steps is None or any(attribute.formula for attribute in self.attributes):
            return False
        return -1 not in (*self.steps.results, self.steps.missing)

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
        plain = len(self.inputs) == 1 and all(isinstance(o, InputReference) for o in self.operands)
        return [attribute.predicate.label(not plain) for attribute in self.attributes]

    @cached_property
    def steps(self) -> Steps | None:
        """The position of each value's attribute, or -1. None if it tests several fields."""
        if len(self.operands) > 1:
            return None
        points = probes(self.literals)
        columns = dict.fromkeys(self.operands, points)
        found = np.full(len(points), -1)
        for position, attribute in enumerate(self.attributes):
            found[(found < 0) & (attribute.predicate.truth(columns, len(points)) == 1)] = position
        return Steps.of(points, found)

    def fault(self, code: str, problem: str) -> Fault:
        fields = sorted(self.inputs)
        subject = ", ".join(fields) or self.name or f"the characteristic at line {self.line}"
        return Fault(code, fields[0] if len(fields) == 1 else None, problem.format(subject))


class Scorecard(Predictor):
    """Adds the points of each characteristic to an initial score, in the file's order."""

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
        self.inputs = frozenset().union(*(item.inputs for item in self.characteristics))
        self.has_formulas = any(a.formula for item in self.characteristics for a in item.attributes)

    def combine(self, context: EvaluationContext) -> Combined:
        items = self.characteristics
        matches = [item.emit_match(context) for item in items]
        points = [item.emit_points(context, at) for item, at in zip(items, matches, strict=True)]
        total = sum(points, context.code.number(self.initial))
        context.on_trace(self, Trace(points, matches))
        with context.when(~total.is_finite()):
            for item, match, earned in zip(items, matches, points, strict=True):
                if not item.always_earns_points:
                    problem = "the scorecard has no attribute for this value of {}"
                    context.fail(match < 0, item.fault("no_matching_attribute", problem))
                    problem = "the points for {} are missing or not finite"
                    context.fail(~earned.is_finite(), item.fault("invalid_result", problem))
        return Combined(total)


def _read_characteristic(
    element: Element, names: SymbolTable, baseline: float | None
) -> CardCharacteristic:
    items = Children(element, "Attribute").some("Attribute")
    if len(items) > MAX_ATTRIBUTES:
        raise refuse(element, f"more than the limit of {MAX_ATTRIBUTES:,} attributes")
    attributes = [_read_attribute(item, names, element.get("reasonCode")) for item in items]
    own = xml.optional_number(element, "baselineScore")
    return CardCharacteristic(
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
