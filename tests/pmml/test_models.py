"""Regressions, trees and segmentations."""

import math

import pytest

from tests.support.pmml import (
    ALWAYS,
    characteristic,
    linear,
    logistic,
    model_of,
    node,
    output,
    pmml,
    raw,
    scorecard,
    segmented,
    tree,
    when,
)

NEGATIVE, LARGE = when("x", "lessThan", 0), when("x", "greaterThan", 10)


def test_regression_terms():
    terms = (
        '<NumericPredictor name="x" coefficient="2" exponent="2"/>'
        '<CategoricalPredictor name="s" value="own" coefficient="100"/>'
        '<PredictorTerm coefficient="10"><FieldRef field="x"/><FieldRef field="y"/></PredictorTerm>'
    )
    regression = linear(1).replace("</RegressionTable>", terms + "</RegressionTable>")
    model = model_of(pmml(regression, x="double", y="double", s="string"))
    assert raw(model, x=3, y=1, s="own") == 1 + 18 + 100 + 30
    assert raw(model, x=3, y=1, s=None) == 1 + 18 + 30
    assert raw(model, x=3, y=None, s="own") == "missing_value"


@pytest.mark.parametrize(("bad_class", "expected"), [("1", 0.75), (0, 0.25), ("0.0", 0.25)])
def test_the_raw_score_is_the_probability_of_the_bad_class(bad_class, expected):
    model = model_of(pmml(logistic(x=1)), scaling={"bad_class": bad_class})
    assert raw(model, x=math.log(3)) == pytest.approx(expected)


def test_only_a_valid_value_is_an_outlier():
    valid = '<Interval closure="closedClosed" leftMargin="0" rightMargin="100"/>'
    treatment = b'invalidValueTreatment="asIs" outliers="asExtremeValues" highValue="10"'
    document = pmml(linear(x=1), declared={"x": valid})
    model = model_of(document.replace(b'Field name="x"/>', b'Field name="x" %b/>' % treatment))
    assert [raw(model, x=x) for x in (50, 500)] == [10, 500]


def test_softmax_weighs_both_tables():
    both_tables = (
        logistic(x=1)
        .replace("logit", "softmax")
        .replace('"0" targetCategory="0"', '"1" targetCategory="0"')
    )
    assert raw(model_of(pmml(both_tables)), x=1) == 0.5


@pytest.mark.parametrize(
    ("options", "between", "missing"),
    [
        ("", "invalid_result", "invalid_result"),
        ('noTrueChildStrategy="returnLastPrediction"', 5, 5),
        ('missingValueStrategy="lastPrediction"', "invalid_result", 5),
        ('missingValueStrategy="defaultChild"', "invalid_result", 2),
        (
            'missingValueStrategy="nullPrediction" noTrueChildStrategy="returnLastPrediction"',
            5,
            "invalid_result",
        ),
    ],
)
def test_tree_strategies(options, between, missing):
    children = node(when("x", "lessOrEqual", 0), 1), node(LARGE, 2, options='id="large"')
    model = model_of(
        pmml(tree(node(ALWAYS, 5, *children, options='defaultChild="large"'), options))
    )
    assert [raw(model, x=x) for x in (0, 10, 10.5, None)] == [1, between, 2, missing]


@pytest.mark.parametrize(
    ("method", "of_both", "of_one"),
    [
        ("selectFirst", 10, 50),
        ("modelChain", 50, 50),
        ("sum", 60, 50),
        ("weightedSum", 80, 50),
        ("average", 30, 50),
        ("weightedAverage", 20, 50),
    ],
)
def test_segments_are_combined(method, of_both, of_one):
    segments = (LARGE, linear(10), 3), (when("x", "greaterThan", 0), linear(50), 1)
    model = model_of(pmml(segmented(method, *segments)))
    assert [raw(model, x=x) for x in (11, 1, -1)] == [of_both, of_one, "no_matching_segment"]


def test_a_segment_fails_only_its_own_rows():
    inner = segmented("selectFirst", (LARGE, linear(y=1)), (ALWAYS, linear(7)))
    outer = segmented("selectFirst", (NEGATIVE, linear(-1)), (ALWAYS, inner))
    model = model_of(pmml(outer, x="double", y="double"))
    scores = model.score_records([{"x": -5}, {"x": 11, "y": 3}, {"x": 11}, {"x": 1}])
    assert scores.score[[0, 1, 3]].tolist() == [-1, 3, 7]
    assert {row: error.field for row, error in scores.errors.items()} == {2: "y"}


def test_a_chain_passes_on_the_output_of_whichever_segment_ran():
    first = (NEGATIVE, linear(1, output("p"))), (LARGE, linear(2, output("p")))
    model = model_of(pmml(segmented("modelChain", *first, (ALWAYS, linear(p=100)))))
    assert [raw(model, x=x) for x in (-1, 11, 5)] == [100, 200, "missing_value"]


def test_a_nested_schema_replaces_missing_values_but_does_not_validate_again():
    schema = '<MiningSchema><MiningField name="x" missingValueReplacement="4"/></MiningSchema>'
    chain = segmented("sum", (ALWAYS, linear(x=1).replace("SCHEMA", schema)))
    assert raw(model_of(pmml(chain)), x=None) == 4


def test_reasons_come_from_the_segment_that_scored():
    def card(code):
        return scorecard(
            characteristic((when("y", "lessThan", 1), 0), (ALWAYS, 9), code=code, baseline=9)
        )

    cards = segmented("selectFirst", (NEGATIVE, card("thin")), (ALWAYS, card("thick")))
    model = model_of(pmml(cards, x="double", y="double"))
    scores = model.score_records([{"x": -1, "y": 0}, {"x": 1, "y": 0}, {"x": 1, "y": 2}])
    assert [[r.code for r in result.reasons] for result in model.results(scores)] == [
        ["thin"],
        ["thick"],
        [],
    ]
    assert model.tally(scores).characteristics == [[1, 0], [1, 1]]


def test_an_undefined_output_is_null_and_changes_no_decision():
    model = model_of(pmml(linear(x=1, extra=output("whole", options='dataType="integer"'))))
    scores = model.score_records([{"x": 2}, {"x": 2.5}], outputs=True)
    assert (scores.outputs["whole"].to_pylist(), scores.errors) == ([2, None], {})
