"""The RegressionModel element: linear, or with two classes and a link function."""

import math
from collections.abc import Sequence

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Needed, Trace
from scorestream.pmml.expression_parser import numeric, read_expression
from scorestream.pmml.expressions import Expression, Field
from scorestream.pmml.functions import Fallback
from scorestream.pmml.models.base import Combined, Predictor
from scorestream.pmml.models.links import LINKS, PROBABILITY_LINKS
from scorestream.pmml.native.maths import Real, from_c_library, singles
from scorestream.pmml.native.registers import Number
from scorestream.pmml.predicates import compare
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.xml import Children, Element, refuse, unsupported

_NORMALIZATIONS = {
    "none": "identity",
    "softmax": "logit",
    **{name: name for name in PROBABILITY_LINKS},
}
_PREDICTORS = ("NumericPredictor", "CategoricalPredictor", "PredictorTerm")


class Term(Expression):
    """A coefficient times a product of values, none of which may be missing."""

    def __init__(self, coefficient: float, factors: Sequence[Expression], exponent: float) -> None:
        super().__init__("double", *factors)
        self.coefficient = coefficient
        self.factors = factors
        self.exponent = exponent

    def emit(self, context: EvaluationContext, needed: Needed) -> Number:
        product = self.factors[0].emit(context, needed)
        for factor in self.factors[1:]:
            product *= factor.emit(context, needed)
        if self.exponent != 1:
            product = from_c_library("pow")(product, context.code.number(self.exponent))
        return self.coefficient * product

    def outcomes(self) -> set[float] | None:
        if len(self.factors) > 1 or self.exponent != 1:
            return None
        values = {0.0, 1.0} if self.factors[0].type == "boolean" else self.factors[0].outcomes()
        return None if values is None else {self.coefficient * value for value in values}


class Regression(Predictor):
    """An intercept plus terms, through a link function."""

    def __init__(
        self,
        element: Element,
        intercept: float,
        terms: Sequence[Term],
        link: str,
        classes: tuple[str, ...],
    ) -> None:
        super().__init__(element)
        self.intercept = intercept
        self.terms = terms
        self.link = link
        """A key of LINKS."""
        self.classes = classes
        self.inputs = frozenset().union(*(term.inputs for term in terms))

    @property
    def gives_margin(self) -> bool:
        """Whether it passes a bare sum of inputs off as a class's probability, as SVMs do."""
        if not self.classes or self.link != "identity" or all(t.chained for t in self.terms):
            return False
        first, *others = self.terms
        passes_on = not others and (self.intercept, first.coefficient) in ((0, 1), (1, -1))
        return not passes_on

    def combine(self, context: EvaluationContext) -> Combined:
        points = [term.emit(context, True) for term in self.terms]
        total = sum(points, context.code.number(0))
        with context.when(~total.is_finite()):
            for term, value in zip(self.terms, points, strict=True):
                subject = ", ".join(sorted(term.inputs))
                problem = f"the model needs a value for {subject}"
                context.fail_to_predict(value.is_missing(), term.fault("missing_value", problem))
                problem = f"the model's term for {subject} is not finite"
                context.fail(abs(value).equals(math.inf), term.fault("invalid_result", problem))
        context.on_trace(self, Trace(points))
        return Combined(total + self.intercept)

    def finish(self, total: Real) -> Real:
        values = LINKS[self.link](total)
        return super().finish(singles(values) if self.single else values)


def read_regression(element: Element, tables: Sequence[Element], names: SymbolTable) -> Regression:
    """Return the regression that a RegressionModel element spells."""
    classifies = element.get("functionName") == "classification"
    links = _NORMALIZATIONS if classifies else {**_NORMALIZATIONS, "exp": "log"}
    method = xml.choice(element, "normalizationMethod", links, "none")
    classes = tuple(xml.text(table, "targetCategory") for table in tables) if classifies else ()
    if classifies and (len(tables) != 2 or len(set(classes)) != 2):
        advice = "fit the model to a target of good and bad, with a RegressionTable for each"
        raise unsupported(element, "classification into other than two classes", advice)
    if not classifies and len(tables) != 1:
        raise refuse(element, "a regression has one RegressionTable")
    intercept = xml.number(tables[0], "intercept")
    terms = _read_terms(tables[0], names, 1)
    if classes and method == "softmax":
        intercept -= xml.number(tables[1], "intercept")
        terms += _read_terms(tables[1], names, -1)
    elif classes and not terms and xml.contents(tables[1]):
        raise refuse(tables[1], "with two classes only the first table counts, and it is empty")
    return Regression(element, intercept, terms, links[method], classes)


def _read_terms(table: Element, names: SymbolTable, sign: int) -> list[Term]:
    terms = []
    for element in Children(table, *_PREDICTORS).all(*_PREDICTORS):
        factors: list[Expression]
        if xml.tag(element) == "CategoricalPredictor":
            factors = [_indicator(element, names.field(element, "name"), names)]
        elif xml.tag(element) == "NumericPredictor":
            factors = [names.field(element, "name")]
        else:
            references = Children(element, "FieldRef").some("FieldRef")
            factors = [read_expression(reference, names) for reference in references]
        for factor in factors:
            numeric(element, factor)
        coefficient = sign * xml.number(element, "coefficient")
        terms.append(Term(coefficient, factors, xml.number(element, "exponent", 1.0)))
    return terms


def _indicator(element: Element, field: Field, names: SymbolTable) -> Expression:
    try:
        return Fallback(compare(field, "equal", [xml.text(element, "value")], names), 0.0)
    except ValueError as error:
        raise refuse(element, str(error)) from None
