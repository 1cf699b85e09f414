"""Every compiled path gives what the plain evaluator gives, on random scorecards."""

import copy
import json
import math
import random
from unittest.mock import ANY

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from lxml import etree

from scorestream.errors import InvalidApplication
from scorestream.pmml.document import read_document
from scorestream.pmml.inputs import MISSING
from scorestream.scoring import OUTCOMES, Config, Reason, build
from scorestream.scoring.config import Policy, Rule
from scorestream.scoring.engine.formulas import Formulas
from tests.support.random_cards import applications, random_card


def random_config(card, seed):
    rng = random.Random(seed)
    rules = [
        Rule(
            field=f"flag{n}",
            operator="greaterThan",
            value=0,
            outcome=rng.choice(["refer", "decline"]),
            code=code,
        )
        for n, code in enumerate(rng.sample(["K1", "K2", "K3", "R0"], rng.choice([0, 0, 1, 3])))
    ]
    cut_off = {"decline_at_or_above" if card.high_is_bad else "decline_at_or_below": 100.0}
    return Config(
        policy=Policy(**cut_off, notices=False, max_reasons=rng.choice([1, 2, 4]), rules=rules),
        reasons={code: f"low {code}" for code in card.codes},
        missing_reasons={code: f"no {code}" for code in card.codes if rng.random() < 0.15},
    )


def expression_values(document, records):
    """For each application, the value of every predicate and formula, each on its own."""
    attributes = [a for item in document.model.characteristics for a in item.attributes]
    expressions = [e for a in attributes for e in (a.predicate, a.formula) if e]
    formulas = Formulas(expressions, document.names.strings)
    lines = formulas.evaluate(formulas.read_records(records), {})
    return [dict(zip(expressions, values, strict=True)) for values in lines.T.tolist()]


def plain_decision(document, config, features, values):
    """One value, one predicate and one addition at a time, with no table."""
    features = {name.lower(): value for name, value in features.items()}
    readings = {field: field.read(features.get(field.name)) for field in document.inputs}
    if any(r.error for r in readings.values()) or not any(f.name in features for f in readings):
        return None
    absent = {
        f.name
        for f, r in readings.items()
        if r.state == MISSING or (r.state and f.treatment.invalid == "asMissing")
    }
    card, costs, known = document.model, {}, set()
    total, sign = card.initial, 1 if card.algorithm == "pointsBelow" else -1
    for characteristic in card.characteristics:
        attribute = next((a for a in characteristic.attributes if values[a.predicate] == 1), None)
        if attribute is None:
            return None
        points = values[attribute.formula] if attribute.formula else attribute.points
        total += points
        cost = sign * (characteristic.baseline - points)
        costs[attribute.code] = costs.get(attribute.code, 0) + cost
        is_for_missing = getattr(attribute.predicate, "operator", "") == "isMissing"
        is_missing = is_for_missing or (characteristic.inputs and characteristic.inputs <= absent)
        if cost > 0 and not is_missing:
            known.add(attribute.code)
    if not math.isfinite(total):
        return None
    if abs(total) < 9e9 and abs(total - round(total, 6)) <= 1e-14 * (abs(total) + 1e4):
        total = round(total, 6)
    fired = [rule for rule in config.policy.rules if features[rule.field] > 0]
    fired.sort(key=lambda rule: rule.outcome != "decline")
    reasons = [Reason(rule.code, config.reasons.get(rule.code), None) for rule in fired]
    is_thin = 2 * len(absent & card.inputs) >= len(card.inputs) > 0
    if is_thin and all(rule.outcome != "decline" for rule in fired):
        reasons.append(Reason("missing_information", ANY, None))
    count = max(config.policy.max_reasons, len(reasons))
    for code, cost in sorted(costs.items(), key=lambda item: -round(min(item[1], 1e290), 9)):
        if round(cost, 9) > 0 and all(rule.code != code for rule in fired):
            text = config.reasons[code] if code in known else config.missing_reasons.get(code)
            reasons.append(
                Reason(
                    code,
                    text or f"Information was missing, so we could not assess: low {code}",
                    pytest.approx(min(cost, 1e290), abs=1e-9, rel=1e-12),
                )
            )
    by_score = "refer" if is_thin else "decline" if sign * (total - 100) <= 0 else "approve"
    outcome = max([by_score, *(rule.outcome for rule in fired)], key=OUTCOMES.index)
    return total, outcome, reasons[:count]


def essence(result):
    if isinstance(result, InvalidApplication):
        return None
    return result.score, result.outcome, result.reasons


def one(model, features):
    try:
        return model.score(features)
    except InvalidApplication as error:
        return error


def with_flags(records, seed):
    rng = random.Random(seed)
    return [{**r, **{f"flag{n}": int(rng.random() < 0.3) for n in range(3)}} for r in records]


@pytest.mark.parametrize("seed", range(150))
@np.errstate(all="ignore")
def test_all_paths_agree_with_the_plain_evaluator(seed):
    card = random_card(seed)
    config = random_config(card, seed)
    model, document = build(card.pmml, config), read_document(card.pmml)
    tidy = with_flags(applications(card, 30, seed), seed)
    records = tidy + with_flags(applications(card, 40, seed + 1, messy=True), seed)
    expected = [
        plain_decision(document, config, *pair)
        for pair in zip(records, expression_values(document, records), strict=True)
    ]

    assert [essence(one(model, features)) for features in records] == expected
    scores = model.score_records(records)
    assert list(map(essence, model.results(scores))) == expected
    typed = pa.Table.from_pylist(tidy)
    text = pa.table({name: typed[name].cast(pa.string()) for name in typed.column_names})
    for table in (typed, text):
        assert list(map(essence, model.results(model.score_batch(table)))) == expected[:30]

    for result, members in zip(model.results(scores), model.encode(scores), strict=True):
        if not isinstance(result, InvalidApplication):
            assert json.loads(b"{" + members + b"}") == msgspec.to_builtins(result)


def segmented(card, seed):
    """The card's own conditions choose between copies of it whose points differ."""
    rng, root = random.Random(seed), etree.fromstring(card.pmml)
    whole = root.find("{*}Scorecard")
    space = whole.tag.removesuffix("Scorecard")
    model = etree.SubElement(root, f"{space}MiningModel", functionName="regression")
    model.extend([whole.find("{*}MiningSchema"), whole.find("{*}LocalTransformations")])
    method = etree.SubElement(model, f"{space}Segmentation", multipleModelMethod="selectFirst")
    root.remove(whole)
    conditions = [attribute[0] for attribute in whole.iter("{*}Attribute")]
    for condition in rng.choices(conditions, k=4):
        part = copy.deepcopy(whole)
        part.insert(0, schema := etree.Element(f"{space}MiningSchema"))
        for field in card.fields:
            etree.SubElement(schema, f"{space}MiningField", name=field.name)
        for attribute in part.iterfind(".//*[@partialScore]"):
            attribute.set("partialScore", str(rng.randint(-20, 40)))
        etree.SubElement(method, f"{space}Segment").extend([copy.deepcopy(condition), part])
    return etree.tostring(root)


@pytest.mark.parametrize("seed", range(40))
def test_one_application_gets_the_segment_and_the_reasons_that_it_gets_in_a_batch(seed):
    card = random_card(seed)
    model = build(segmented(card, seed), random_config(card, seed))
    records = applications(card, 20, seed) + applications(card, 20, seed + 1, messy=True)
    records = with_flags(records, seed)
    expected = list(map(essence, model.results(model.score_records(records))))
    assert [essence(one(model, features)) for features in records] == expected


def test_a_row_scores_the_same_in_any_batch():
    card = random_card(3)
    model = build(card.pmml)
    records = applications(card, 101, seed=1, messy=True)
    alone = [model.encode(model.score_records([features]))[0] for features in records]
    assert len(set(alone)) > 3
    assert model.encode(model.score_records(records * 200)) == alone * 200
