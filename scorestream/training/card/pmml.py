"""A card as a PMML 4.4 Scorecard."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lxml import etree
from lxml.builder import ElementMaker  # type: ignore[import-not-found]

from scorestream.errors import ScorestreamError
from scorestream.training.card.points import BinPoints, Card, LinePoints
from scorestream.training.card.verification import is_text, made_up_loans, to_arrow
from scorestream.training.data.bins import MISSING, OTHER, Groups, Ranges, number_text, value_text

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
E: Any = ElementMaker(namespace=_NAMESPACE, nsmap={None: _NAMESPACE})
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# What readers of an Array do not all unquote alike.
_AWKWARD_IN_ARRAY = re.compile(r'["\\\t\r\n]')
_REASONS = 4

Element = Any


def to_pmml(card: Card, missing_words: Sequence[str]) -> bytes:
    """`missing_words` stood for missing numbers in training, and so they will in scoring."""
    _refuse_control_characters(card)
    names = list(card.characteristics)
    score = _unused("score", names)
    fields = [_field(name, c, missing_words) for name, c in card.characteristics.items()]
    fields.append(E.DataField(name=score, optype="continuous", dataType="double"))
    scorecard = E.Scorecard(
        E.MiningSchema(
            *(E.MiningField(name=name) for name in names),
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


def _refuse_control_characters(card: Card) -> None:
    for name, characteristic in card.characteristics.items():
        labels = characteristic.bins.labels() if isinstance(characteristic, BinPoints) else []
        if _NOT_XML.search("".join([name, *labels])):
            raise ScorestreamError(
                f"{name!r} or one of its categories has a control character, which PMML cannot "
                "hold; clean the column, or leave it out with --exclude"
            )


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in map(str.casefold, taken):
        name = f"card_{name}"
    return name


def _field(name: str, points: BinPoints | LinePoints, missing_words: Sequence[str]) -> Element:
    if is_text(points):
        return E.DataField(name=name, optype="categorical", dataType="string")
    grouped = isinstance(points, BinPoints) and isinstance(points.bins, Groups)
    values = (E.Value(value=word, property="missing") for word in missing_words)
    optype = "categorical" if grouped else "continuous"
    return E.DataField(*values, name=name, optype=optype, dataType="double")


def _outputs(names: Sequence[str]) -> Element:
    kind = {"feature": "reasonCode", "dataType": "string", "optype": "categorical"}
    ranks = map(str, range(1, min(_REASONS, len(names)) + 1))
    return E.Output(
        *(E.OutputField(name=_unused(f"reason_code_{n}", names), rank=n, **kind) for n in ranks)
    )


def _characteristics(card: Card) -> Iterator[Element]:
    for name, points in card.characteristics.items():
        attributes = _line(name, points) if isinstance(points, LinePoints) else _table(name, points)
        baseline = number_text(points.baseline)
        yield E.Characteristic(*attributes, name=name, reasonCode=name, baselineScore=baseline)
    if not card.characteristics:  # The standard asks for at least one.
        yield E.Characteristic(E.Attribute(E("True"), partialScore="0"), name="everyone")


def _table(name: str, characteristic: BinPoints) -> Iterator[Element]:
    """The first true attribute wins, so special values come before the ranges that hold them."""
    bins = characteristic.bins
    tests = {MISSING: E.SimplePredicate(field=name, operator="isMissing")}
    if isinstance(bins, Ranges):
        for index, value in enumerate(bins.special, bins.ordinary):
            tests[index] = _compare(name, "equal", value)
        tests |= {index: _range(name, bins.cuts, index) for index in range(bins.ordinary)}
    else:
        tests |= {index: _among(name, group) for index, group in enumerate(bins.groups)}
        tests[OTHER] = E("True")
    for index, test in tests.items():
        yield E.Attribute(test, partialScore=number_text(characteristic.points[index]))


def _line(name: str, characteristic: LinePoints) -> Iterator[Element]:
    mean, slope = (
        E.Constant(number_text(value), dataType="double")
        for value in (characteristic.mean, characteristic.slope)
    )
    points = E.Apply(slope, E.Apply(E.FieldRef(field=name), mean, function="-"), function="*")
    yield E.Attribute(E.SimplePredicate(field=name, operator="isMissing"), partialScore="0")
    yield E.Attribute(E("True"), E.ComplexPartialScore(points))


def _compare(name: str, operator: str, value: str | float) -> Element:
    return E.SimplePredicate(field=name, operator=operator, value=value_text(value))


def _range(name: str, cuts: Sequence[float], index: int) -> Element:
    sides = [_compare(name, "greaterThan", cut) for cut in cuts[max(index - 1, 0) : index]]
    sides += [_compare(name, "lessOrEqual", cut) for cut in cuts[index : index + 1]]
    if len(sides) == 2:
        return E.CompoundPredicate(*sides, booleanOperator="and")
    return sides[0] if sides else E.SimplePredicate(field=name, operator="isNotMissing")


def _among(name: str, group: Sequence[str | float]) -> Element:
    if len(group) == 1:
        return _compare(name, "equal", group[0])
    if any(not isinstance(value, str) or _AWKWARD_IN_ARRAY.search(value) for value in group):
        return E.CompoundPredicate(
            *(_compare(name, "equal", v) for v in group), booleanOperator="or"
        )
    array = E.Array(" ".join(f'"{value}"' for value in group), n=str(len(group)), type="string")
    return E.SimpleSetPredicate(array, field=name, booleanOperator="isIn")


def _verification(card: Card, score: str) -> Element:
    loans = made_up_loans(card)
    cells = to_arrow(loans, list(card.characteristics)).to_pydict()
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
    return E.ModelVerification(
        E.VerificationFields(*fields),
        E.InlineTable(*rows),
        recordCount=str(len(rows)),
        fieldCount=str(len(columns)),
    )
