"""The language of `[values]` and `when`."""

import pyarrow as pa
import pytest

from scorestream.errors import InvalidApplication, ScorestreamError
from tests.support.pmml import linear, model_of, pmml

DOUBLED = (
    '<DerivedField name="twice" dataType="double" optype="continuous">'
    '<Apply function="*"><FieldRef field="x"/><Constant>2</Constant></Apply>'
    "</DerivedField>"
)
SCORE_IS_X = pmml(
    linear(x=1),
    DOUBLED,
    declared={"home": '<Value value="Own"/><Value value="Rent"/>'},
    x="double",
    n="integer",
    m="integer",
    single="float",
    home="string",
)
GRADES = {"A": 600, "B": 0}


def ruled(when, **settings):
    rule = {"when": when, "outcome": "decline", "code": "r"}
    return model_of(SCORE_IS_X, policy={"rules": [rule]}, grades=GRADES, **settings)


@pytest.mark.parametrize(
    ("formula", "features", "expected"),
    [
        ("n / m", {"n": 7, "m": 2}, 3.5),
        ("7 / 2 - -1 + 2 ** 3", {}, 12.5),
        ("n / m", {"n": 7, "m": 0}, None),
        ("n / m", {"n": 0, "m": 0}, None),
        ("n + m", {"n": 7}, None),
        ("min(n, m, 5)", {"n": 7, "m": 6}, 5),
        ("min(n, m, 5)", {"n": 7}, None),
        ("max(n, m)", {"m": 7}, None),
        ("a / (b / 12) > 0.3", {"a": 1300, "b": 52_000}, False),
        ("a / (b / 12) > 0.3", {"a": 1300.01, "b": 52_000}, True),
        ("0.35 * a >= b", {"a": 82_000, "b": 28_700}, True),
        ("0.35 * a >= b", {"a": 82_000_000, "b": 28_700_000}, True),
        ("a + b == 0.3 and a + b in [0.3]", {"a": 0.1, "b": 0.2}, True),
        ("a > 0.3", {"a": 0.1 + 0.2}, True),
        ("0.35 * a", {"a": 82_000}, 28_700),
        ("300 / (a - b - c)", {"a": 1500.30, "b": 1000.10, "c": 500.20}, None),
        ("a / b > 1 / 3 or a / b < 1 / 3", {"a": 2628.40, "b": 7885.20}, False),
        ("a - b < 500.10", {"a": 4_500_500.10, "b": 4_500_000}, False),
        ("a * 1e-12 * 1e12", {"a": 3}, 3),
        ("min(35000, 25000, max(0,12 * a))", {"a": 3000}, 25_000),
        ("a / 3 * 3 == a", {"a": 1}, True),
        ("floor(0.35 * a)", {"a": 82_000}, 28_700),
        ("round(a * 0.015, 2)", {"a": 1001}, 15.02),
        ("round(a)", {"a": 2.5}, 3),
        ("round(a, 1)", {"a": 2.25}, 2.3),
        ("round(a, -2)", {"a": 21_049}, 21_000),
        ("floor(a) / ceil(abs(-a))", {"a": 1.5}, 0.5),
        ("single * 100", {"single": 0.4}, 40),
        ("0 if missing(a) else a", {}, 0),
        ("0 if missing(a) else a", {"a": "12"}, 12),
        ("'high' if score > 5 else 'low'", {}, "high"),
        ("twice + score", {}, 30),
        ("grade", {}, "B"),
        ('field("Net income") + age.years', {" net INCOME": 1, "age.years": 2}, 3),
        ('field("score")', {"score": 3}, 3),
        ("1 < n <= 3", {"n": 3}, True),
        ("n\N{NO-BREAK SPACE}> 2", {"n": 3}, True),
        ("3 > n", {"n": 3}, False),
        ("home == 'own'", {"home": "OWN "}, True),
        ("city not in ['Paris', 'Rome']", {"city": "rome"}, False),
        ("city not in ['Paris', 'Rome']", {"city": ""}, None),
        ("term in (36, 60)", {"term": 60.0}, True),
        ("billing == shipping", {"billing": "NY", "shipping": "NJ"}, False),
        ("not flag or other == true", {"flag": "yes", "other": False}, False),
        ("n > 1 and m > 1", {"n": 0}, False),
        ("n > 1 and m > 1", {"n": 2}, None),
        ("n > 1 or m > 1", {"n": 2}, True),
        ("not n > 1", {}, None),
        ("missing(passport)", {"passport": "X1"}, False),
        ("n > 1 and\n  m > 1  # both", {"n": 2, "m": 2}, True),
    ],
)
def test_what_a_formula_means(formula, features, expected):
    model = model_of(SCORE_IS_X, values={"v": formula}, grades=GRADES)
    assert model.explain({"x": 10, **features}).values == {"v": expected}


def test_values_read_each_other_in_any_order():
    model = model_of(SCORE_IS_X, values={"a": "z * 2", "z": "x + most", "most": 1})
    assert model.explain({"x": 10}).values == {"most": 1, "z": 11, "a": 22}


def test_a_rule_that_cannot_be_evaluated_refers_and_says_so():
    model = ruled("debt / income > 0.4", reasons={"r": "Debts relative to income"})
    rows = [{"x": 1, "debt": 5, "income": income} for income in (10, 100, 0, None)]
    results = model.results(model.score_records(rows))
    assert [result.outcome for result in results] == ["decline", "approve", "refer", "refer"]
    assert results == model.results(model.score_batch(pa.Table.from_pylist(rows)))
    assert results[3].reasons[0].text == (
        "Information was missing, so we could not assess: Debts relative to income"
    )
    (rule,) = model.explain(rows[3]).rules
    assert (rule.value, rule.outcome, rule.unknown) == ({"debt": 5, "income": None}, "refer", True)
    assert model.explain(rows[3]).missing[-1] == "income"


def test_a_value_of_the_wrong_type_is_an_error_and_no_decision():
    with pytest.raises(InvalidApplication, match="debt must be a number"):
        ruled("debt > 1").score({"x": 1, "debt": "lots"})


@pytest.mark.parametrize("values", [{}, {"v": "x"}])
def test_a_field_rule_reads_a_derived_field_and_passes_over_a_missing_value(values):
    rules = [
        {
            "field": "twice",
            "operator": "greaterThan",
            "value": 10,
            "outcome": "decline",
            "code": "a",
        },
        {"field": "n", "operator": "equal", "value": 1, "outcome": "refer", "code": "b"},
    ]
    model = model_of(SCORE_IS_X, policy={"rules": rules}, values=values)
    assert [model.score({"x": x}).outcome for x in (5, 6)] == ["approve", "decline"]
    assert "twice" not in model.stored_fields


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("x = 1", "is not a formula.*Compare with =="),
        ("x > 1 AND n > 1", "in lower case"),
        ("x + 1", "is not true or false"),
        ("home + 1 > 2", "home is text, not a number"),
        ("x == 'high'", "not of the type double"),
        ("a > 1 or a == 'x'", "a is used both as a number and as text"),
        ("x == home", "not of one type"),
        ("grade == 'Z'", 'grade is never "Z", only A, B'),
        ("x is None", r"write missing\(x\)"),
        ("x in [n]", "needs a list of values"),
        ("min(x) > 1", "min is given the wrong arguments"),
        ("open('f') > 1", "there is no function open"),
        ("home.lower() == 'a'", "is not allowed"),
        ("[a for a in x]", "is not allowed"),
        ("x > 1e999", "too large"),
        ("x > 1) or (n > 1", "is not a formula"),
        ("-" * 3000 + "x > 1", "nested more than 50 deep"),
        ("x + " * 2000 + "x > 1", "longer than 4,000"),
    ],
)
def test_a_wrong_formula_is_refused_with_its_place(when, message):
    with pytest.raises(ScorestreamError, match=rf"model.toml rule 1 \(r\): .*{message}"):
        ruled(when)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"a": "b", "b": "a + 1"}, "go in a circle"),
        ({"X": "1"}, "has that name"),
        ({"score": "1"}, "has that name"),
        ({f"v{n}": f"v{n + 1} * v{n + 1}" for n in range(200)}, "over 150 steps deep"),
    ],
)
def test_wrong_values_are_refused(values, message):
    with pytest.raises(ScorestreamError, match=message):
        model_of(SCORE_IS_X, values=values)


def test_a_value_is_computed_once_however_often_it_is_read():
    values = {f"v{n}": f"(v{n + 1} + v{n + 1}) / 2" for n in range(16)} | {"v16": "x"}
    assert model_of(SCORE_IS_X, values=values).explain({"x": 3}).values["v0"] == 3


def test_a_rule_on_a_derived_field_sees_the_decimal():
    share = DOUBLED.replace("<Constant>2<", "<Constant>0.35<")
    rule = {"field": "twice", "operator": "lessThan", "value": 28_700}
    policy = {"rules": [rule | {"outcome": "decline", "code": "r"}]}
    model = model_of(pmml(linear(x=1), share, x="double"), policy=policy)
    assert [model.score({"x": x}).outcome for x in (81_999, 82_000)] == ["decline", "approve"]


def offering(**terms):
    return model_of(SCORE_IS_X, offer={"requested": "amount", "code": "amount", **terms})


def test_asking_for_exactly_the_limit_is_approved():
    model = offering(limit="min(35000, 0.35 * income)")
    for income in range(20_000, 100_001, 1000):
        limit = income * 35 // 100
        result = model.score({"x": 10, "income": income, "amount": limit})
        assert (result.outcome, result.offer) == ("approve", {"limit": limit})


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"limit": "min(35,000, 0.25 * income)"}, "no comma"),
        ({"limit": "min(35000, 0,25 * income)"}, "no comma"),
        ({"limit": "min(cap, 0,25 * income)"}, "no comma"),
        ({"limit": 500, "Limit": 1000}, "Limit differs from limit only in letter case"),
        ({"limit": 500, "APR": 9, "apr": 8}, "only in letter case"),
    ],
)
def test_a_slip_that_would_change_the_offer_is_refused(terms, cause):
    with pytest.raises(ScorestreamError, match=cause):
        offering(**terms)
