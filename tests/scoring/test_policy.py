"""Cut-offs, grades and knock-out rules."""

import pytest

from scorestream.errors import InvalidApplication, ScorestreamError
from tests.support.pmml import ALWAYS, characteristic, linear, model_of, pmml, scorecard, when

SCORE_IS_X = pmml(linear(x=1))
CARD = pmml(
    scorecard(characteristic((when("x", "lessThan", 5), 0), (ALWAYS, 10), code="low", baseline=10)),
    x="double",
    home="string",
    declared={"home": '<Value value="Own"/><Value value="None"/>'},
)


def rule(field, operator, value=None, outcome="decline", code=None):
    return {
        "field": field,
        "operator": operator,
        "value": value,
        "outcome": outcome,
        "code": code or field,
    }


def decide(model, **features):
    result = model.score(features)
    assert [result] == model.results(model.score_records([features]))
    return result.outcome, [(reason.code, reason.points) for reason in result.reasons]


@pytest.mark.parametrize(("side", "sign"), [("below", 1), ("above", -1)])
def test_a_cut_off_includes_its_own_score(side, sign):
    policy = {f"decline_at_or_{side}": sign * 440, f"refer_at_or_{side}": sign * 470}
    model = model_of(SCORE_IS_X, policy=policy)
    outcomes = [model.score({"x": sign * x}).outcome for x in (440, 440.01, 470, 470.01)]
    assert outcomes == ["decline", "refer", "refer", "approve"]


def test_a_grade_begins_at_its_lowest_score():
    model = model_of(SCORE_IS_X, grades={"B": 520, "A": 600})
    assert [model.score({"x": x}).grade for x in (600, 599.9, 520, 519)] == ["A", "B", "B", None]


def test_a_fired_rule_decides_and_comes_first():
    model = model_of(CARD, policy={"rules": [rule("bankruptcies", "greaterThan", 0)]})
    assert decide(model, x=1, bankruptcies=1) == ("decline", [("bankruptcies", None), ("low", 10)])
    assert decide(model, x=1, bankruptcies=None) == ("approve", [("low", 10)])
    assert model.stored_fields == ("x", "home", "bankruptcies")
    with pytest.raises(InvalidApplication, match="bankruptcies must be a number"):
        model.score({"x": 1, "bankruptcies": "two"})


def test_every_fired_rule_is_disclosed_declines_first():
    rules = [rule("id", "isMissing", outcome="refer"), rule("home", "isIn", ["none"])]
    model = model_of(CARD, policy={"rules": rules, "max_reasons": 1})
    assert decide(model, x=1, home="NONE") == ("decline", [("home", None), ("id", None)])
    assert decide(model, x=1, home="Own", id="") == ("refer", [("id", None)])
    assert decide(model, x=1, home="Own", id=1.5) == ("approve", [("low", 10)])


def test_a_referral_rule_does_not_lift_a_decline():
    policy = {"decline_at_or_below": 0, "rules": [rule("flag", "equal", True, "refer")]}
    assert decide(model_of(CARD, policy=policy), x=1, flag="yes")[0] == "decline"


def test_a_rule_sees_the_value_that_the_model_replaces():
    capped = CARD.replace(
        b'Field name="x"/>', b'Field name="x" outliers="asExtremeValues" highValue="9"/>'
    )
    model = model_of(capped, policy={"rules": [rule("x", "greaterThan", 100)]})
    assert decide(model, x=500) == ("decline", [("x", None)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": {"decline_at_or_below": 1, "refer_at_or_above": 2}}, "not both"),
        ({"policy": {"decline_at_or_below": 5, "refer_at_or_below": 2}}, "among the declines"),
        ({"policy": {"rules": [rule("x", "lessThan")]}}, r"rule 1 \(x\): lessThan needs one value"),
        ({"policy": {"rules": [rule("x", "lessThan", "few")]}}, "not of the type double"),
        ({"grades": {"A": 1, "B": 1}}, "same lowest score"),
    ],
)
def test_a_policy_that_makes_no_sense_is_refused(settings, message):
    with pytest.raises(ScorestreamError, match=message):
        model_of(CARD, **settings)
