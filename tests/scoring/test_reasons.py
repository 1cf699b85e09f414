"""Baselines, wording, and the reasons of models that are not scorecards."""

import json
import math

import pyarrow as pa
import pytest
from msgspec.structs import replace

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import Definition, Model, Reason, check, load
from scorestream.scoring.config import to_config
from tests.support import shared
from tests.support.pmml import (
    ALWAYS,
    characteristic,
    linear,
    logistic,
    model_of,
    node,
    output,
    pmml,
    scorecard,
    segmented,
    tree,
    when,
)

ODDS = {"base_score": 300, "bad_odds": "1:10", "pdo": 30}
POINTS_PER_LOG_ODDS = 30 / math.log(2)
AGE_BANDS = [(when("age", "isMissing"), -1)] + [
    (when("age", "lessOrEqual", top), points)
    for top, points in [(18, -3), (29, 0), (39, 12), (200, 18)]
]
AGE_CARD = pmml(scorecard(characteristic(*AGE_BANDS)), age="integer")
AGES = pa.table({"age": [None] * 5 + [17] * 14 + [25] * 22 + [35] * 34 + [50] * 25})


def costs(model, **features):
    return {reason.code: reason.points for reason in model.score(features).reasons}


def test_a_card_without_codes_has_no_reasons_until_it_has_baselines():
    assert model_of(AGE_CARD, AGES).score({"age": 25}).reasons is None


@pytest.mark.parametrize(
    ("baselines", "expected"),
    [
        ({"method": "max"}, 18),
        ({"method": "min"}, -3),
        ({"method": "mean"}, 8.11),
        ({"method": "neutral", "values": {"AGE": 7}}, 7),
        # The 30 nearest above 0, with their ties, are the 34 who scored 12.
        ({"method": "cutoff"}, 12),
    ],
)
def test_baseline_methods(baselines, expected):
    model = model_of(AGE_CARD, AGES, baselines=baselines, policy={"decline_at_or_below": 0})
    assert model.characteristics[0].baseline == expected


def test_where_a_high_score_is_bad_the_reasons_are_the_points_gained():
    settings = {"baselines": {"method": "cutoff"}, "policy": {"decline_at_or_above": 15}}
    assert costs(model_of(AGE_CARD, AGES, **settings), age=50) == {"age": 6}


@pytest.mark.parametrize(
    ("sample", "baselines", "message"),
    [
        (None, {"method": "mean"}, "no baseline for age; give a --sample"),
        (None, {"values": {"agee": 1}}, "agee is none of age"),
        (AGES, {"method": "cutoff"}, "needs a cut-off"),
        (pa.table({"age": ["old"]}), {"method": "mean"}, "no row .* age must be a whole number"),
        (pa.table({"years": [1]}), {"method": "mean"}, "no column for age"),
    ],
)
def test_baselines_that_cannot_be_had_are_refused(sample, baselines, message):
    with pytest.raises(ScorestreamError, match=message):
        model_of(AGE_CARD, sample, baselines=baselines)


def test_a_missing_value_has_its_own_wording_in_each_language():
    model = model_of(
        AGE_CARD,
        baselines={"method": "max"},
        reasons={"age": "Age"},
        missing_reasons={"age": "Age not given"},
        languages={"es": {"reasons": {"age": "Edad"}}},
    )
    assert model.score({"age": None}).reasons == [Reason("age", "Age not given", 19)]
    known, unknown = model.score_records([{"age": 20}, {"age": None}]).reasons[:, 0]
    assert [model.wording(known, language) for language in ("es_MX", "fr", None)] == [
        "Edad",
        "Age",
        "Age",
    ]
    assert model.wording(unknown, "es") == "Age not given"


def test_a_decline_that_nothing_explains_is_an_error():
    card = scorecard(characteristic((ALWAYS, 5), code="A", baseline=5.0000000003))
    model = model_of(pmml(card), policy={"decline_at_or_below": 5}, reasons={"A": "Why"})
    with pytest.raises(InvalidApplication, match="nothing in the application cost points"):
        model.score({"x": 1})


@pytest.mark.parametrize(
    ("bad_class", "pdo", "field", "log_odds"),
    [("1", 30, "x", 2), ("1", -30, "x", 2), ("0", 30, "y", 6)],
)
def test_a_regression_blames_the_terms_that_raise_the_odds(bad_class, pdo, field, log_odds):
    sample = pa.table({"x": [0, 2], "y": [1, 3]})
    scaling = {**ODDS, "pdo": pdo, "bad_class": bad_class}
    model = model_of(pmml(logistic(x=1, y=-2), x="double", y="double"), sample, scaling=scaling)
    assert costs(model, x=3, y=5) == {field: pytest.approx(log_odds * POINTS_PER_LOG_ODDS)}


def test_a_tree_gives_shapley_values_and_one_of_format_1_credits_its_path():
    on_y = node(when("y", "lessThan", 1), 4), node(ALWAYS, 8)
    root = node(ALWAYS, 0, node(when("x", "lessThan", 1), 0), node(ALWAYS, 0, *on_y))
    sample = pa.table({"x": [0, 0, 1, 1], "y": [0, 0, 0, 1]})
    model = model_of(
        pmml(tree(root), x="double", y="double"), sample, scaling={"model_output": "log_odds"}
    )
    # The mean is 3 at the root, 6 once x is known, 4 once y is known, and 8 once both are.
    assert costs(model, x=1, y=1) == {"x": (3 + 4) / 2, "y": (1 + 2) / 2}
    stored = Model(Definition.of(model.definition.pmml, replace(model.config, format=1)))
    assert costs(stored, x=1, y=1) == {"x": 3, "y": 2}


def test_a_probability_from_upstream_is_measured_in_log_odds():
    scaling = {"model_output": "probability", **ODDS}
    model = model_of(pmml(linear(x=1)), pa.table({"x": [1 / 11]}), scaling=scaling)
    assert costs(model, x=2 / 12) == {"x": pytest.approx(30)}


@pytest.mark.parametrize(
    "name", ["ensemble-xgboost", "regression-optbinning-woe", "regression-sklearn2pmml-logit"]
)
def test_contributions_add_up_to_the_distance_from_the_mean_log_odds(name, tmp_path):
    folder = shared(f"pmml/corpus/{name}")
    cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    cases = [case for case in cases if "raw_score" in case]
    inputs = [case["input"] for case in cases]
    (tmp_path / "sample.jsonl").write_text("\n".join(map(json.dumps, inputs)))
    sampled = load(folder / "model.pmml", folder / "model.toml", tmp_path / "sample.jsonl")
    (tmp_path / "model.toml").write_text(sampled.config_toml())
    model = Model(load(folder / "model.pmml", tmp_path / "model.toml").definition)
    assert model.definition == sampled.definition

    log_odds = [math.log(case["raw_score"] / (1 - case["raw_score"])) for case in cases]
    origins = [
        own - sum(each.shortfall for each in explained.characteristics) / POINTS_PER_LOG_ODDS
        for explained, own in zip(map(model.explain, inputs[:40]), log_odds, strict=False)
    ]
    # XGBoost's mean counts each row for its hessian. tests/peers holds that to XGBoost's own.
    mean = origins[0] if name == "ensemble-xgboost" else sum(log_odds) / len(log_odds)
    assert origins == pytest.approx([mean] * 40, abs=1e-5)
    assert {sum(counts) for counts in model.reference.characteristics} == {len(cases)}


def test_a_scorecard_keeps_its_reasons_through_a_calibration():
    card = scorecard(characteristic(*AGE_BANDS), extra=output("points"))
    steps = (ALWAYS, card), (ALWAYS, logistic(points=-0.1))
    document = pmml(segmented("modelChain", *steps, function="classification"), age="integer")
    model = model_of(document, scaling={"bad_class": "1", **ODDS}, baselines={"method": "max"})
    assert costs(model, age=35) == {"age": pytest.approx(0.6)}


def test_no_reasons_are_made_up_for_a_model_that_is_not_a_sum():
    models = (ALWAYS, logistic(x=1)), (ALWAYS, logistic(x=-3))
    document = pmml(segmented("average", *models, function="classification"))
    settings = {"scaling": {"bad_class": "1"}, "policy": {"decline_at_or_above": 0.5}}
    model = model_of(document, pa.table({"x": [1]}), **settings)
    assert model.score({"x": 0}).reasons is None
    assert [f.code for f in check(model) if f.severity == "error"] == ["no_reasons"]


@pytest.mark.parametrize(
    "scale",
    [
        {"base_score": 600, "good_odds": "50:1", "pdo": 20},
        {"method": "linear", "best_score": 600, "worst_score": 300},
    ],
)
def test_the_max_baseline_is_the_best_applicant_on_either_scale(tmp_path, scale):
    (tmp_path / "model.pmml").write_bytes(pmml(logistic(x=1)))
    config = to_config({"scaling": {"bad_class": "1", **scale}, "baselines": {"method": "max"}})
    model = load(tmp_path / "model.pmml", config, pa.table({"x": [-1, 0, 1]}))
    assert [len(model.score({"x": x}).reasons) for x in (-1, 0, 1)] == [0, 1, 1]
