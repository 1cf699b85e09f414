"""The RegressionModel element: linear, or logistic with two classes."""

from collections.abc import Sequence

import numpy as np

from scorestream.pmml import xml
from scorestream.pmml.evaluation import EvaluationContext, Needed, Trace
from scorestream.pmml.expression_parser import numeric, read_expression
from scorestream.pmml.expressions import Expression, Field
from scorestream.pmml.functions import Fallback
from scorestream.pmml.models.base import Predictor
from scorestream.pmml.predicates import compare
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.values import Column, singles
from scorestream.pmml.xml import Children, Element, refuse

_PREDICTORS = ("NumericPredictor", "CategoricalPredictor", "PredictorTerm")


class Term(Expression):
    """A coefficient times a product of values, none of which may be missing."""

    def __init__(self, coefficient: float, factors: Sequence[Expression], exponent: float) -> None:
        super().__init__("double", *factors)
        self.coefficient, self.factors, self.exponent = coefficient, factors, exponent

    def evaluate(self, scope: EvaluationContext, needed: Needed) -> Column:
        product = self.factors[0].evaluate(scope, needed)
        for factor in self.factors[1:]:
            product = product * factor.evaluate(scope, needed)
        return self.coefficient * (product if self.exponent == 1 else product**self.exponent)

    def outcomes(self) -> set[float] | None:
        if len(self.factors) > 1 or self.exponent != 1:
            return None
        values = {0.0, 1.0} if self.factors[0].type == "boolean" else self.factors[0].outcomes()
        return None if values is None else {self.coefficient * value for value in values}


class Regression(Predictor):
    """An intercept plus terms, through the logistic function if `logistic`."""

    def __init__(self, element: Element, tables: Sequence[Element], names: SymbolTable) -> None:
        super().__init__(element)
        method = xml.choice(element, "normalizationMethod", ("none", "logit", "softmax"), "none")
        self.logistic = method != "none"
        if element.get("functionName") == "classification":
            self.classes = tuple(xml.text(table, "targetCategory") for table in tables)
            if len(tables) != 2 or len(set(self.classes)) != 2:
                raise refuse(element, "only classification into two classes is implemented")
        elif len(tables) != 1:
            raise refuse(element, "a regression has one RegressionTable")
        self.intercept = xml.number(tables[0], "intercept")
        self.terms = _read_terms(tables[0], names, 1)
        if self.classes and method == "softmax":
            self.intercept -= xml.number(tables[1], "intercept")
            self.terms += _read_terms(tables[1], names, -1)
        elif self.classes and not self.terms and xml.contents(tables[1]):
            raise refuse(tables[1], "with two classes only the first table counts, and it is empty")
        names.progress.columns += len(self.terms)
        self.inputs = frozenset().union(*(term.inputs for term in self.terms))

    def combine(self, scope: EvaluationContext) -> Column:
        points = np.empty((len(self.terms), scope.size))
        total = scope.constant(0.0)
        for line, term in enumerate(self.terms):
            points[line] = term.evaluate(scope, True)
            total += points[line]
        if not np.isfinite(total).all():
            for term, values in zip(self.terms, points, strict=True):
                subject = ", ".join(sorted(term.inputs))
                problem = f"the model has no value for {subject}, which may be missing"
                scope.fail(np.isnan(values), term.fault("missing_value", problem))
                problem = f"the model's term for {subject} is not finite"
                scope.fail(np.isinf(values), term.fault("invalid_result", problem))
        scope.traces[self] = Trace(scope.rows, points)
        return total + self.intercept

    def finish(self, total: Column) -> Column:
        values = 1 / (1 + np.exp(-total)) if self.logistic else total
        return super().finish(singles(values) if self.single else values)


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
