"""A card as a PMML 4.4 Scorecard. Its verification records are made up: no real loan is in it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from lxml import etree
from lxml.builder import ElementMaker  # type: ignore[import-not-found]

from scorestream.errors import ScorestreamError
from scorestream.pmml.xml import Element
from scorestream.training.card.points import BinPoints, LinePoints, Points, PointsCard
from scorestream.training.data.bins import MISSING, OTHER, Groups, Ranges, number_text, value_text
from scorestream.training.data.columns import CategoryColumn, Column, NumberColumn, PastLoans

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
E: Any = ElementMaker(namespace=_NAMESPACE, nsmap={None: _NAMESPACE})
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# What readers of an Array do not all unquote alike.
_AWKWARD_IN_ARRAY = re.compile(r'["\\\t\r\n]')
_REASONS = 4
_UNSEEN = "(a category never seen)"
_USUAL_NEGATIVE_CODES = (*range(-1, -10, -1), *range(-96, -100, -1), *range(-996, -1000, -1))


def to_pmml(card: PointsCard, missing_words: Mapping[str, Sequence[str]]) -> bytes:
    """Each field's `missing_words` stood for missing in training, and so they will in scoring."""
    _refuse_control_characters(card)
    names = list(card.characteristics)
    score = _unused("score", names)
    fields = [_field(name, c, missing_words[name]) for name, c in card.characteristics.items()]
    fields.append(E.DataField(name=score, optype="continuous", dataType="double"))
    scorecard = E.Scorecard(
        E.MiningSchema(
            *(_mining_field(name, points) for name, points in card.characteristics.items()),
            E.MiningField(name=score, usageType="target"),
        ),
        *([_outputs(names)] if names else []),
        E.Characteristics(*_characteristics(card)),
        *([_verification(card, score)] if names else []),
        functionName="regression",
        initialScore=number_text(card.base_points),
        useReasonCodes="true" if names else "false",
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="mean",
    )
    document = E.PMML(
        E.Header(E.Application(name="scorestream")),
        E.DataDictionary(*fields, numberOfFields=str(len(fields))),
        scorecard,
        version="4.4",
    )
    return etree.tostring(document, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def made_up_loans(card: PointsCard) -> PastLoans:
    """Return loans with both sides of every cut, every group, any other and missing among them."""
    probes = {name: _probes(points) for name, points in card.characteristics.items()}
    rows = max(map(len, probes.values()), default=0) + 1
    columns: dict[str, Column] = {}
    for position, (name, values) in enumerate(probes.items()):
        # Missing comes after the last value. Each column starts at another, so no row is empty.
        order = (position + np.arange(rows)) % (len(values) + 1)
        if _is_text(card.characteristics[name]):
            codes = np.where(order < len(values), order, -1)
            columns[name] = CategoryColumn(codes, list(map(str, values)))
        else:
            columns[name] = NumberColumn(np.array([*values, math.nan], float)[order])
    return PastLoans(columns, np.zeros(rows), np.ones(rows), binary=False)


def _probes(points: Points) -> list[str | float]:
    if isinstance(points, LinePoints):
        return [-1.0, 0.0, 1.0, float(f"{points.variable.mean:.2g}")]
    bins = points.bins
    if isinstance(bins, Groups):
        listed = [value for group in bins.groups for value in group]
        unseen = _UNSEEN if _is_text(points) else 2 * max(map(float, listed)) ** 2 + 1
        return [*(group[0] for group in bins.groups), unseen]
    above = [float(f"{cut + max(abs(cut), 1) * 1e-6:.12g}") for cut in bins.cuts]
    return [*bins.cuts, *(above or [0.5]), *bins.special, -0.5]


def _is_text(points: Points) -> bool:
    if isinstance(points, LinePoints) or isinstance(points.bins, Ranges):
        return False
    return all(isinstance(group[0], str) for group in points.bins.groups)


def _least_value(points: Points) -> float | None:
    """Return the number below which a value counts as missing: 0, or a negative special code."""
    if isinstance(points, LinePoints):
        return 0.0 if points.variable.never_negative else None
    if isinstance(points.bins, Ranges) and points.bins.never_negative:
        return min([0.0, *points.bins.special])
    return None


def _refuse_control_characters(card: PointsCard) -> None:
    for name, points in card.characteristics.items():
        labels = points.bins.labels() if isinstance(points, BinPoints) else []
        if _NOT_XML.search("".join([name, *labels])):
            raise ScorestreamError(
                f"{name!r} or one of its categories has a control character, which PMML cannot "
                "hold; clean the column, or leave it out with --exclude"
            )


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in map(str.casefold, taken):
        name = f"card_{name}"
    return name


def _field(name: str, points: Points, missing_words: Sequence[str]) -> Element:
    bins = points.bins if isinstance(points, BinPoints) else None
    missing = list(missing_words)
    if isinstance(bins, Ranges) and (least := _least_value(points)):
        # PMML can make all numbers below one bound missing, but those above it only one by one.
        missing += [str(n) for n in _USUAL_NEGATIVE_CODES if n > least and n not in bins.special]
    field: Element = E.DataField(
        *(E.Value(value=word, property="missing") for word in missing),
        name=name,
        optype="categorical" if isinstance(bins, Groups) else "continuous",
        dataType="string" if _is_text(points) else "double",
    )
    return field


def _mining_field(name: str, points: Points) -> Element:
    field: Element = E.MiningField(name=name)
    if (least := _least_value(points)) is not None:
        field.set("outliers", "asMissingValues")
        field.set("lowValue", number_text(least))
    return field


def _outputs(names: Sequence[str]) -> Element:
    kind = {"feature": "reasonCode", "dataType": "string", "optype": "categorical"}
    ranks = map(str, range(1, min(_REASONS, len(names)) + 1))
    output: Element = E.Output(
        *(E.OutputField(name=_unused(f"reason_code_{n}", names), rank=n, **kind) for n in ranks)
    )
    return output


def _characteristics(card: PointsCard) -> Iterator[Element]:
    for name, points in card.characteristics.items():
        attributes = _line(name, points) if isinstance(points, LinePoints) else _table(name, points)
        baseline = number_text(points.baseline)
        yield E.Characteristic(*attributes, name=name, reasonCode=name, baselineScore=baseline)
    if not card.characteristics:  # The standard asks for at least one.
        yield E.Characteristic(E.Attribute(E("True"), partialScore="0"), name="everyone")


def _table(name: str, points: BinPoints) -> Iterator[Element]:
    """The first true attribute wins, so special values come before the ranges that hold them."""
    bins = points.bins
    tests = [(MISSING, E.SimplePredicate(field=name, operator="isMissing"))]
    if isinstance(bins, Ranges):
        special = enumerate(bins.special, bins.ordinary)
        tests += [(index, _compare(name, "equal", value)) for index, value in special]
        ranges = [_range(name, bins.cuts, index) for index in range(bins.ordinary)]
        if _least_value(points):
            tests.append((MISSING, _compare(name, "lessThan", 0)))
            if bins.cuts:
                ranges[0] = _joined("and", [_compare(name, "greaterOrEqual", 0), ranges[0]])
        tests += enumerate(ranges)
    else:
        tests += [(index, _among(name, group)) for index, group in enumerate(bins.groups)]
        tests.append((OTHER, E("True")))
    for index, test in tests:
        yield E.Attribute(test, partialScore=number_text(points.points[index]))


def _line(name: str, points: LinePoints) -> Iterator[Element]:
    mean = E.Constant(number_text(points.variable.mean), dataType="double")
    slope = E.Constant(number_text(points.slope), dataType="double")
    formula = E.Apply(slope, E.Apply(E.FieldRef(field=name), mean, function="-"), function="*")
    yield E.Attribute(E.SimplePredicate(field=name, operator="isMissing"), partialScore="0")
    yield E.Attribute(E("True"), E.ComplexPartialScore(formula))


def _compare(name: str, operator: str, value: str | float) -> Element:
    test: Element = E.SimplePredicate(field=name, operator=operator, value=value_text(value))
    return test


def _joined(operator: str, tests: Sequence[Element]) -> Element:
    return tests[0] if len(tests) == 1 else E.CompoundPredicate(*tests, booleanOperator=operator)


def _range(name: str, cuts: Sequence[float], index: int) -> Element:
    sides = [_compare(name, "greaterThan", cut) for cut in cuts[max(index - 1, 0) : index]]
    sides += [_compare(name, "lessOrEqual", cut) for cut in cuts[index : index + 1]]
    return _joined("and", sides or [E.SimplePredicate(field=name, operator="isNotMissing")])


def _among(name: str, group: Sequence[str | float]) -> Element:
    if len(group) == 1 or any(not isinstance(v, str) or _AWKWARD_IN_ARRAY.search(v) for v in group):
        return _joined("or", [_compare(name, "equal", value) for value in group])
    array = E.Array(" ".join(f'"{value}"' for value in group), n=str(len(group)), type="string")
    test: Element = E.SimpleSetPredicate(array, field=name, booleanOperator="isIn")
    return test


def _verification(card: PointsCard, score: str) -> Element:
    loans = made_up_loans(card)
    cells = loans.to_arrow().to_pydict()
    cells[score] = card.score(loans).tolist()
    columns = [f"column{position}" for position in range(1, len(cells) + 1)]
    fields = (
        E.VerificationField(field=name, column=column, precision="1E-9", zeroThreshold="1E-9")
        for name, column in zip(cells, columns, strict=True)
    )
    rows = [
        E.row(*(E(c, value_text(v)) for c, v in zip(columns, row, strict=True) if v is not None))
        for row in zip(*cells.values(), strict=True)
    ]
    verification: Element = E.ModelVerification(
        E.VerificationFields(*fields),
        E.InlineTable(*rows),
        recordCount=str(len(rows)),
        fieldCount=str(len(columns)),
    )
    return verification
