"""Scales, and which way a score runs."""

import math

import pytest
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition, Model
from tests.support.pmml import (
    ALWAYS,
    characteristic,
    linear,
    logistic,
    model_of,
    pmml,
    raw,
    scorecard,
)

PASS_THROUGH = pmml(linear(x=1))
ODDS = {"base_score": 300, "bad_odds": "1:10", "pdo": 30}
LINEAR = {"method": "linear", "best_score": 600, "worst_score": 300}


def scores(scaling, values, output="probability"):
    model = model_of(PASS_THROUGH, scaling={"model_output": output, **scaling})
    return [model.score({"x": value}).score for value in values]


@pytest.mark.parametrize("odds", [{"bad_odds": "1:10"}, {"good_odds": "10:1"}, {"good_odds": 10}])
def test_doubling_the_bad_odds_costs_the_pdo(odds):
    assert scores({"base_score": 300, "pdo": 30, **odds}, [1 / 21, 1 / 11, 2 / 12]) == [
        330,
        300,
        270,
    ]


def test_a_negative_pdo_makes_a_high_score_bad():
    assert scores({**ODDS, "pdo": -30}, [1 / 11, 2 / 12]) == [300, 330]


def test_log_odds_are_scaled_like_their_probability():
    assert scores(ODDS, [math.log(0.1), math.log(0.2)], "log_odds") == [300, 270]


def test_the_linear_scale_rounds_half_up():
    assert scores(LINEAR, [0, 0.005, 0.335, 1]) == [600, 599, 500, 300]


def test_certainty_is_finite_and_beyond_it_is_an_error():
    model = model_of(PASS_THROUGH, scaling={"model_output": "probability", **ODDS})
    reach = 30 / math.log(2) * math.log(1e15)
    assert scores(ODDS, [0, 1]) == [round(200.34 + reach), round(200.34 - reach)]
    assert [raw(model, x=x) for x in (0, 1.0001, -0.1)] == [0, "invalid_result", "invalid_result"]


def test_points_stay_as_they_are_and_gain_a_probability():
    result = model_of(PASS_THROUGH, scaling=ODDS).score({"x": 270.0})
    assert (result.score, result.bad_probability) == (270, pytest.approx(2 / 12))


def test_a_classifier_with_no_settings_does_not_guess_the_bad_class():
    result = model_of(pmml(logistic(x=1))).score({"x": 0})
    assert (result.score, result.bad_probability, result.outcome) == (0.5, None, None)


CODED = pmml(scorecard(characteristic((ALWAYS, 1), code="A", baseline=2)))


@pytest.mark.parametrize(
    ("document", "settings", "message"),
    [
        (PASS_THROUGH, {"scaling": {**ODDS, "good_odds": "10:1"}}, "exactly one"),
        (PASS_THROUGH, {"scaling": {**ODDS, "bad_odds": "1:0"}}, "two positive numbers"),
        (PASS_THROUGH, {"scaling": {**ODDS, **LINEAR}}, "takes no base_score"),
        (PASS_THROUGH, {"scaling": {"bad_class": "1"}}, "is for classifiers"),
        (pmml(logistic()), {"scaling": ODDS}, 'bad outcome: "1" or "0"'),
        (pmml(logistic()), {"policy": {"decline_at_or_above": 0.5}}, "needs bad_class"),
        (
            PASS_THROUGH,
            {"scaling": ODDS, "policy": {"decline_at_or_above": 1}},
            "good by the scale",
        ),
        (CODED, {"policy": {"decline_at_or_above": 1}}, "good by the reasonCodeAlgorithm"),
        (
            CODED,
            {"scaling": {"model_output": "log_odds", **ODDS}},
            "bad by the reasonCodeAlgorithm",
        ),
    ],
)
def test_a_scale_that_does_not_fit_is_refused(document, settings, message):
    with pytest.raises(ScorestreamError, match=message):
        model_of(document, **settings)


def test_points_add_as_decimals_except_in_a_version_of_the_first_release():
    card = pmml(scorecard(*(characteristic((ALWAYS, points)) for points in (0.1, 0.2))))
    model = model_of(card, policy={"decline_at_or_below": 0.3})
    stored = Model(Definition.of(card, replace(model.config, format=1)))

    new, old = (each.score({"x": 1}) for each in (model, stored))

    assert (new.score, new.outcome) == (0.3, "decline")
    assert (old.score, old.outcome) == (0.1 + 0.2, "approve")
