"""Every compiled path gives what the plain evaluator gives, on random scorecards."""

import copy
import json
import math
import random

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from lxml import etree

from scorestream.errors import InvalidApplication
from scorestream.pmml.document import read_document
from scorestream.pmml.evaluation import EvaluationContext
from scorestream.pmml.inputs import MISSING
from scorestream.pmml.values import Strings
from scorestream.scoring import Config, Reason, build
from scorestream.scoring.config import Policy, Rule
from tests.support.random_cards import applications, random_card


def random_config(card, seed):
    rng = random.Random(seed)
    rules = [
        Rule(f"flag{n}", "greaterThan", rng.choice(["refer", "decline"]), code, 0)
        for n, code in enumerate(rng.sample(["K1", "K2", "K3", "R0"], rng.choice([0, 0, 1, 3])))
    ]
    cut_off = {"decline_at_or_above" if card.high_is_bad else "decline_at_or_below": 100.0}
    return Config(
        policy=Policy(**cut_off, notices=False, max_reasons=rng.choice([1, 2, 4]), rules=rules),
        reasons={code: f"low {code}" for code in card.codes},
        missing_reasons={code: f"no {code}" for code in card.codes if rng.random() < 0.15},
    )


def plain_decision(document, config, features):
    """One value, one predicate and one addition at a time, with no table."""
    features = {name.lower(): value for name, value in features.items()}
    readings = {field: field.read(features.get(field.name)) for field in document.inputs}
    if any(r.error for r in readings.values()) or not any(f.name in features for f in readings):
        return None
    strings = Strings(document.names.strings)
    scope = EvaluationContext(
        1, strings, {f: np.array([strings.code(r.value)]) for f, r in readings.items()}
    )
    absent = {f.name for f, r in readings.items() if r.value is None or r.state == MISSING}
    card, costs, known = document.model, {}, set()
    total, sign = card.initial, 1 if card.algorithm == "pointsBelow" else -1
    for characteristic in card.characteristics:
        if (position := characteristic.match(scope)[0]) < 0:
            return None
        attribute = characteristic.attributes[position]
        points = (
            attribute.formula.evaluate(scope, True)[0] if attribute.formula else attribute.points
        )
        total += points
        cost = sign * (characteristic.baseline - points)
        costs[attribute.code] = costs.get(attribute.code, 0) + cost
        if cost > 0 and not characteristic.inputs <= absent:
            known.add(attribute.code)
    if scope.errors() or not math.isfinite(total):
        return None
    fired = [rule for rule in config.policy.rules if features[rule.field] > 0]
    fired.sort(key=lambda rule: rule.outcome != "decline")
    reasons = [Reason(rule.code, config.reasons.get(rule.code), None) for rule in fired]
    for code, cost in sorted(costs.items(), key=lambda item: -round(min(item[1], 1e290), 9)):
        if round(cost, 9) > 0 and all(rule.code != code for rule in fired):
            text = config.reasons[code] if code in known else config.missing_reasons.get(code)
            reasons.append(
                Reason(
                    code,
                    text or config.reasons[code],
                    pytest.approx(min(cost, 1e290), abs=1e-9, rel=1e-12),
                )
            )
    declined = sign * (total - 100) <= 0
    outcome = "decline" if declined else fired[0].outcome if fired else "approve"
    return total, outcome, reasons[: max(config.policy.max_reasons, len(fired))]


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
    expected = [plain_decision(document, config, features) for features in records]

    assert [essence(one(model, features)) for features in records] == expected
    scores = model.score_records(records)
    assert list(map(essence, model.results(scores))) == expected
    typed = pa.Table.from_pylist(tidy)
    text = pa.table({name: typed[name].cast(pa.string()) for name in typed.column_names})
    for table in (typed, text):
        assert list(map(essence, model.results(model.score_batch(table)))) == expected[:30]

    for result, members in zip(
        model.results(scores), model.encode(scores).to_pylist(), strict=True
    ):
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
    alone = [model.encode(model.score_records([features]))[0].as_py() for features in records]
    assert len(set(alone)) > 3
    assert model.encode(model.score_records(records * 200)).to_pylist() == alone * 200
