"""A points table as a standard PMML Scorecard."""

import math

from lxml import etree
from lxml.builder import ElementMaker  # type: ignore[import-not-found]

from scorestream.errors import ScorestreamError
from scorestream.pmml.xml import Element
from scorestream.points_tables.card import (
    BinCondition,
    PointsBin,
    PointsCharacteristic,
    PointsTable,
    Range,
    number_text,
)

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_TAG = ElementMaker(namespace=_NAMESPACE, nsmap={None: _NAMESPACE})
_DATA_TYPES = {"number": "double", "whole number": "integer", "text": "string"}


def write_pmml(table: PointsTable) -> bytes:
    """Return the PMML. A value that is in no bin matches no attribute, and so is an error."""
    fields: dict[str, list[PointsCharacteristic]] = {}
    for characteristic in table.characteristics:
        fields.setdefault(characteristic.field, []).append(characteristic)
    target = "score"
    while target in map(str.casefold, fields):
        target = f"total_{target}"
    gives_reasons = all(each.baseline is not None for each in table.characteristics)
    try:
        scorecard = _TAG.Scorecard(
            _TAG.MiningSchema(
                *(_TAG.MiningField(name=name) for name in fields),
                _TAG.MiningField(name=target, usageType="target"),
            ),
            _TAG.Characteristics(*map(_characteristic, table.characteristics)),
            functionName="regression",
            initialScore=number_text(table.base_points),
            useReasonCodes=str(gives_reasons).lower(),
            reasonCodeAlgorithm="pointsAbove" if table.high_is_bad else "pointsBelow",
        )
        dictionary = _TAG.DataDictionary(
            *(_data_field(name, users) for name, users in fields.items()),
            _TAG.DataField(name=target, optype="continuous", dataType="double"),
        )
    except ValueError:
        raise ScorestreamError("a name or a category holds a control character") from None
    header = _TAG.Header(_TAG.Application(name="scorestream"))
    document = _TAG.PMML(header, dictionary, scorecard, version="4.4")
    return etree.tostring(document, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def _data_field(name: str, users: list[PointsCharacteristic]) -> Element:
    kinds = {characteristic.kind for characteristic in users}
    if "text" in kinds and len(kinds) > 1:
        raise ScorestreamError(f"{name} has numbers in one characteristic and text in another")
    conditions = [bin.condition for characteristic in users for bin in characteristic.bins]
    words = dict.fromkeys(word for condition in conditions for word in condition.categories)
    if "text" not in kinds:
        values = [_TAG.Value(value=word, property="missing") for word in words]
    elif any(condition.any_other for condition in conditions):
        values = []
    else:
        values = [_TAG.Value(value=word) for word in words]
    element: Element = _TAG.DataField(
        *values,
        name=name,
        optype="categorical" if "text" in kinds else "continuous",
        dataType=_DATA_TYPES[max(kinds)],
    )
    return element


def _characteristic(characteristic: PointsCharacteristic) -> Element:
    """The first attribute that matches wins, so special values lead and `any other` comes last."""
    ranges = [span for bin in characteristic.bins for span in bin.condition.ranges]
    leading: list[Element] = []
    ordinary: list[Element] = []
    closing: list[Element] = []
    for bin in characteristic.bins:
        condition = bin.condition
        numbers = [_test(characteristic, "equal", number_text(n)) for n in condition.numbers]
        others = _other_tests(characteristic, condition)
        stands_apart = any(number in span for number in condition.numbers for span in ranges)
        if stands_apart and (condition.ranges or condition.any_other):
            leading.append(_attribute(bin, numbers))
            numbers = []
            stands_apart = False
        group = leading if stands_apart else closing if condition.any_other else ordinary
        group.append(_attribute(bin, numbers + others))
    element: Element = _TAG.Characteristic(*leading, *ordinary, *closing, name=characteristic.name)
    if characteristic.baseline is not None:
        element.set("baselineScore", number_text(characteristic.baseline))
    return element


def _other_tests(characteristic: PointsCharacteristic, condition: BinCondition) -> list[Element]:
    tests = [_range_test(characteristic, span) for span in condition.ranges]
    if characteristic.kind == "text":
        tests += [_test(characteristic, "equal", category) for category in condition.categories]
    if condition.missing:
        tests.append(_test(characteristic, "isMissing"))
    if condition.any_other:
        tests.append(_test(characteristic, "isNotMissing"))
    return tests


def _range_test(characteristic: PointsCharacteristic, span: Range) -> Element:
    tests = []
    if math.isfinite(span.low):
        operator = "greaterOrEqual" if span.includes_low else "greaterThan"
        tests.append(_test(characteristic, operator, number_text(span.low)))
    if math.isfinite(span.high):
        operator = "lessOrEqual" if span.includes_high else "lessThan"
        tests.append(_test(characteristic, operator, number_text(span.high)))
    return _joined("and", tests) if tests else _test(characteristic, "isNotMissing")


def _attribute(bin: PointsBin, tests: list[Element]) -> Element:
    element: Element = _TAG.Attribute(_joined("or", tests), partialScore=number_text(bin.points))
    if bin.code:
        element.set("reasonCode", bin.code)
    return element


def _test(characteristic: PointsCharacteristic, operator: str, value: str | None = None) -> Element:
    element: Element = _TAG.SimplePredicate(field=characteristic.field, operator=operator)
    if value is not None:
        element.set("value", value)
    return element


def _joined(operator: str, tests: list[Element]) -> Element:
    element: Element = (
        tests[0] if len(tests) == 1 else _TAG.CompoundPredicate(*tests, booleanOperator=operator)
    )
    return element
