"""The GeneralRegressionModel element, as R's glm, SPSS and KNIME write it, read as a regression."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scorestream.pmml import xml
from scorestream.pmml.classes import class_position, two_classes
from scorestream.pmml.expression_parser import numeric
from scorestream.pmml.expressions import Expression, Field, InputReference, MapValues
from scorestream.pmml.models.links import LINKS, PROBABILITY_LINKS
from scorestream.pmml.models.regression import Regression, Term
from scorestream.pmml.predicates import compare, read_array
from scorestream.pmml.symbols import SymbolTable
from scorestream.pmml.xml import Children, Element, refuse, unsupported

ELEMENTS = (
    *("ParameterList", "FactorList", "CovariateList", "PPMatrix", "ParamMatrix", "PCovMatrix"),
    *("EventValues", "BaseCumHazardTables"),
)
_MODEL_TYPES = {
    "regression": ("regression", "generalLinear", "generalizedLinear"),
    "classification": ("generalizedLinear", "multinomialLogistic", "ordinalMultinomial"),
}


class _Predictors(NamedTuple):
    """The Predictor elements of factors, which are categories, and the names of covariates."""

    factors: Mapping[str, Element]
    covariates: frozenset[str]


def read_general_regression(element: Element, body: Children, names: SymbolTable) -> Regression:
    """Return the regression that gives the number, or the probability of one of two classes."""
    function = xml.text(element, "functionName")
    model_type = xml.choice(element, "modelType", _MODEL_TYPES[function])
    if element.get("trialsVariable") or xml.number(element, "trialsValue", 1.0) != 1:
        raise unsupported(element, "a number of trials", "fit the model with one row for each loan")
    coefficients = Children(body.one("ParamMatrix"), "PCell").all("PCell")
    cells = Children(body.one("PPMatrix"), "PPCell").all("PPCell")
    classes: tuple[str, ...] = ()
    if function == "classification":
        classes = _classes(element, model_type, coefficients, names)
    cells_of: dict[str, list[Element]] = defaultdict(list)
    for cell in _of_first_class(cells, classes):
        cells_of[xml.text(cell, "parameterName")].append(cell)
    predictors = _Predictors(_listed(body, "FactorList"), frozenset(_listed(body, "CovariateList")))
    parameters = Children(body.one("ParameterList"), "Parameter").all("Parameter")
    declared = {xml.text(parameter, "name") for parameter in parameters}
    intercept = 0.0
    terms = []
    for coefficient in _of_first_class(coefficients, classes):
        beta = xml.number(coefficient, "beta")
        if (parameter := xml.text(coefficient, "parameterName")) not in declared:
            raise refuse(coefficient, f'the parameter "{parameter}" is not in the ParameterList')
        if parameter in cells_of:
            factors = [_factor(cell, predictors, names) for cell in cells_of[parameter]]
            terms.append(Term(beta, factors, 1.0))
        else:
            intercept += beta
    if model_type in ("generalizedLinear", "ordinalMultinomial"):
        if element.get("offsetVariable") is None:
            intercept += xml.number(element, "offsetValue", 0.0)
        else:
            numeric(element, offset := names.field(element, "offsetVariable"))
            terms.append(Term(1.0, [offset], 1.0))
    return Regression(element, intercept, terms, _link(element, model_type), classes)


def _link(element: Element, model_type: str) -> str:
    if model_type == "generalizedLinear":
        return xml.choice(element, "linkFunction", LINKS)
    if model_type == "ordinalMultinomial":
        return xml.choice(element, "cumulativeLink", PROBABILITY_LINKS)
    if model_type == "multinomialLogistic":
        return "logit"
    if (link := element.get("linkFunction", "identity")) != "identity":
        raise refuse(
            element,
            f'it names the link "{link}", which modelType="{model_type}" does not apply;'
            ' if it is a glm, write modelType="generalizedLinear"',
        )
    return "identity"


def _classes(
    element: Element, model_type: str, coefficients: Sequence[Element], names: SymbolTable
) -> tuple[str, ...]:
    """The class whose probability the coefficients give, and then the reference class."""
    modelled = [label for cell in coefficients if (label := cell.get("targetCategory")) is not None]
    stated = element.get("targetReferenceCategory")
    if len(names.classes) > 2:
        two_classes(element, (), names.classes)
    classes = two_classes(element, names.classes, [*modelled, *([stated] if stated else [])])
    if model_type == "ordinalMultinomial":
        return classes
    if stated is not None:
        return classes if class_position(classes, stated) == 1 else classes[::-1]
    positions = {class_position(classes, label) for label in modelled}
    if len(positions) != 1:
        raise refuse(element, "it does not say which class it models; add targetReferenceCategory")
    return classes if positions == {0} else classes[::-1]


def _of_first_class(cells: Sequence[Element], classes: Sequence[str]) -> list[Element]:
    return [
        cell
        for cell in cells
        if not classes or class_position(classes, cell.get("targetCategory", classes[0])) == 0
    ]


def _listed(body: Children, name: str) -> dict[str, Element]:
    listing = body.optional(name)
    predictors = [] if listing is None else Children(listing, "Predictor").all("Predictor")
    return {xml.text(predictor, "name"): predictor for predictor in predictors}


def _factor(cell: Element, predictors: _Predictors, names: SymbolTable) -> Expression:
    """What one PPCell multiplies its parameter by. It is missing if the field is."""
    field = names.field(cell, "predictorName")
    if field.name in predictors.covariates:
        numeric(cell, field)
        exponent = xml.number(cell, "value")
        return field if exponent == 1 else Term(1.0, [field], exponent)
    if field.name not in predictors.factors:
        raise refuse(cell, f'"{field.name}" is in neither the FactorList nor the CovariateList')
    coding = Children(predictors.factors[field.name], "Categories", "Matrix")
    try:
        if coding.all("Matrix"):
            return _contrast(cell, field, coding, names)
        return compare(field, "equal", [xml.text(cell, "value")], names)
    except ValueError as error:
        raise refuse(cell, str(error)) from None


def _contrast(cell: Element, field: Field, coding: Children, names: SymbolTable) -> Expression:
    """A contrast matrix has a row for the applicant's category, and a column for the cell's."""
    matrix = coding.one("Matrix")
    xml.choice(matrix, "kind", ("any",), "any")
    if (listed := coding.optional("Categories")) is not None:
        written = [xml.text(item, "value") for item in Children(listed, "Category").all("Category")]
        categories = [names.compared(field, text) for text in written]
    else:
        valid = field.origin.field.valid if isinstance(field.origin, InputReference) else {}
        categories = list(map(names.strings.code, valid))
    rows = [read_array(row) for row in Children(matrix, "Array").all("Array")]
    own = names.compared(field, xml.text(cell, "value"))
    column = categories.index(own) if own in categories else math.inf
    if len(rows) != len(categories) or any(len(row) <= column for row in rows):
        raise refuse(matrix, f'it does not fit the categories of "{field.name}"')
    table: dict[tuple[float, ...], float] = {
        (category,): float(row[int(column)]) for category, row in zip(categories, rows, strict=True)
    }
    return MapValues("double", [field], table, math.nan, math.nan)
