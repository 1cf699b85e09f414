"""Seeded random scorecards, and applications that sit on their edges.

`random_card(seed)` keeps to the standard, so any engine can score its PMML. `applications` gives
well-typed values, and with `messy=True` also those on which engines differ.
"""

import math
import random
from dataclasses import dataclass, field
from xml.sax.saxutils import quoteattr

CATEGORIES = ["own", "rent", "for free", "Other", "é", "007", "NA"]
COMPARISONS = ["equal", "notEqual", "lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual"]
MESSY = [
    "",
    " ",
    "abc",
    " RENT ",
    "12",
    " 2.5e1",
    "nan",
    "1_0",
    True,
    [1],
    {"a": 1},
    10**400,
    1e300,
    0.1,
]


@dataclass
class Field:
    name: str
    type: str
    values: list
    declarations: str = ""
    treatment: str = ""


@dataclass
class Card:
    pmml: bytes
    fields: list
    codes: list = field(default_factory=list)
    high_is_bad: bool = False


def random_card(seed):
    """Half of the cards are plain tables; the rest add formulas, derived and crossed fields."""
    rng = random.Random(seed)
    fields = [_field(rng, f"f{number}") for number in range(rng.randint(1, 6))]
    plain = rng.random() < 0.5
    numbers = [f for f in fields if f.type in ("double", "integer")]
    derived = [] if plain else [_derived(rng, f"d{i}", numbers) for i in range(len(numbers) > 0)]
    testable = fields + [f for f, _ in derived]
    count = rng.randint(1, 8)
    sharing = rng.choice(["none", "none", "by characteristic", "by attribute"])
    codes = [f"R{number}" for number in range(count if sharing == "none" else 3)]
    characteristics = []
    for number in range(count):
        tested = rng.sample(testable, 1 if plain else min(len(testable), rng.choice([1, 1, 2])))
        own_codes = codes if sharing == "by attribute" else []
        attributes = _attributes(rng, tested, [] if plain else numbers, own_codes)
        code = codes[number] if sharing == "none" else rng.choice(codes)
        characteristics.append(
            f'<Characteristic name="c{number}" reasonCode="{code}" '
            f'baselineScore="{_points(rng)}">{attributes}</Characteristic>'
        )
    high_is_bad = rng.random() < 0.3
    pmml = (
        '<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>'
        + "".join(
            f'<DataField name="{f.name}" dataType="{f.type}" optype="{_optype(f)}">'
            f"{f.declarations}</DataField>"
            for f in fields
        )
        + '<DataField name="score" dataType="double" optype="continuous"/></DataDictionary>'
        f'<Scorecard functionName="regression" initialScore="{_points(rng)}" '
        f'reasonCodeAlgorithm="{"pointsAbove" if high_is_bad else "pointsBelow"}"><MiningSchema>'
        + "".join(f'<MiningField name="{f.name}" {f.treatment}/>' for f in fields)
        + '<MiningField name="score" usageType="target"/></MiningSchema>'
        f"<LocalTransformations>{''.join(xml for _, xml in derived)}</LocalTransformations>"
        f"<Characteristics>{''.join(characteristics)}</Characteristics></Scorecard></PMML>"
    )
    return Card(pmml.encode(), fields, codes, high_is_bad)


def applications(card, count, seed, messy=False):
    rng = random.Random(seed)
    result = []
    for _ in range(count):
        features = {f.name: _value(rng, f) for f in card.fields}
        if messy and rng.random() < 0.3:
            name = rng.choice(card.fields).name
            value = features.pop(name)
            features |= rng.choice(
                [{}, {name.upper(): value}, {name: rng.choice(MESSY)}, {name: value, "extra": 1}]
            )
        result.append(features)
    return result


def _optype(item):
    return "categorical" if item.type in ("string", "boolean") else "continuous"


def _points(rng):
    return rng.choice([rng.randint(0, 5) * 10, rng.randint(-20, 60), rng.randint(0, 600) / 10])


def _field(rng, name):
    kind = rng.choice(["double", "double", "integer", "float", "string", "boolean"])
    if kind == "boolean":
        return Field(name, kind, [True, False])
    if kind == "string":
        item = Field(name, kind, rng.sample(CATEGORIES, rng.randint(2, 6)))
        choices = ["".join(f"<Value value={quoteattr(value)}/>" for value in item.values)]
    else:
        pool = range(-50, 100) if kind == "integer" else [n / 10 for n in range(-500, 1000)]
        item = Field(name, kind, sorted(rng.sample(pool, rng.choice([3, 5, 8, 40]))))
        low, high = item.values[0], item.values[-1]
        choices = [f'<Interval closure="closedOpen" leftMargin="{low}" rightMargin="{high}"/>']
        if rng.random() < 0.2:
            method = rng.choice(["asMissingValues", "asExtremeValues"])
            item.treatment = f'outliers="{method}" lowValue="{item.values[1]}" highValue="{high}" '
    choices.append(f'<Value value={_quoted(item.values[1])} property="missing"/>')
    item.declarations = rng.choice(["", "", *choices])
    replacement = _quoted(item.values[0])
    item.treatment += rng.choice(
        [
            "",
            'invalidValueTreatment="asIs"',
            'invalidValueTreatment="asMissing"',
            f'invalidValueTreatment="asMissing" missingValueReplacement={replacement}',
            f'invalidValueTreatment="asValue" invalidValueReplacement={replacement}',
        ]
    )
    return item


def _derived(rng, name, numbers):
    xml = (
        f'<DerivedField name="{name}" dataType="double" optype="continuous">'
        f"{_formula(rng, numbers, 2)}</DerivedField>"
    )
    return Field(name, "double", [-10, 0, 5, 20, 75.5]), xml


def _formula(rng, numbers, depth):
    if depth == 0 or rng.random() < 0.2:
        if rng.random() < 0.3:
            return f'<Constant dataType="double">{rng.randint(1, 40) / 4}</Constant>'
        fallback = rng.choice(["", 'mapMissingTo="1"'])
        return f'<FieldRef field="{rng.choice(numbers).name}" {fallback}/>'
    function = rng.choice(["+", "-", "*", "min", "max", "if"])
    a, b = (_formula(rng, numbers, depth - 1) for _ in range(2))
    if function == "if":
        a = f'<Apply function="lessThan">{a}<Constant dataType="double">10</Constant></Apply>{a}'
    return f'<Apply function="{function}">{a}{b}</Apply>'


def _attributes(rng, tested, numbers, codes):
    count = rng.randint(1, 6)
    predicates = [_predicate(rng, tested, 2) for _ in range(count)]
    if _optype(first := tested[0]) == "continuous" and rng.random() < 0.5:
        predicates = [_simple(first, rng.choice(COMPARISONS[2:4]), value) for value in first.values]
    attributes = []
    for predicate in predicates + ["<True/>"] * (rng.random() < 0.93):
        code = f'reasonCode="{rng.choice(codes)}"' if codes else ""
        if numbers and rng.random() < 0.1:
            predicate += f"<ComplexPartialScore>{_formula(rng, numbers, 2)}</ComplexPartialScore>"
        attributes.append(
            f'<Attribute partialScore="{_points(rng)}" {code}>{predicate}</Attribute>'
        )
    return "".join(attributes)


def _predicate(rng, tested, depth):
    item, draw = rng.choice(tested), rng.random()
    if depth and draw < 0.35:
        operator = rng.choice(["and", "and", "or", "xor", "surrogate"])
        operands = "".join(_predicate(rng, tested, depth - 1) for _ in range(rng.randint(2, 3)))
        return f'<CompoundPredicate booleanOperator="{operator}">{operands}</CompoundPredicate>'
    if draw < 0.5:
        operator = rng.choice(["isMissing", "isMissing", "isNotMissing"])
        return f'<SimplePredicate field="{item.name}" operator="{operator}"/>'
    if draw < 0.65 and item.type != "boolean":
        kind = {"string": "string", "integer": "int"}.get(item.type, "real")
        values = " ".join(
            f'"{v}"' if kind == "string" else str(v) for v in rng.sample(item.values, 2)
        )
        return (
            f'<SimpleSetPredicate field="{item.name}" booleanOperator="'
            f'{rng.choice(["isIn", "isNotIn"])}"><Array type="{kind}">{values}</Array>'
            "</SimpleSetPredicate>"
        )
    operators = COMPARISONS[:2] if _optype(item) == "categorical" else COMPARISONS
    return _simple(item, rng.choice(operators), rng.choice(item.values))


def _simple(item, operator, value):
    return f'<SimplePredicate field="{item.name}" operator="{operator}" value={_quoted(value)}/>'


def _quoted(value):
    return quoteattr(str(value).lower() if isinstance(value, bool) else str(value))


def _value(rng, item):
    value = rng.choice(item.values)
    if rng.random() < 0.1:
        return None
    if item.type == "string":
        return value if rng.random() < 0.9 else "unlisted"
    if item.type == "boolean":
        return value
    if item.type == "integer":
        return value + rng.choice([0, 0, -1, 1])
    beside = [math.nextafter(value, -math.inf), math.nextafter(value, math.inf)]
    return rng.choice([value, value, *beside, round(value), value + rng.uniform(-5, 5)])
