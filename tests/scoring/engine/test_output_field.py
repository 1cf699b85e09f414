"""A result that lies in an Output field, and models whose result is not what it seems."""

import math

import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from scorestream.scoring import check
from tests.support import DATA
from tests.support.pmml import model_of

SCALE = {"bad_class": "1", "base_score": 600, "good_odds": "50:1", "pdo": 20}
SAMPLE = pa.table({"debt": [0, 20]})


def case(name):
    return (DATA / "cases" / name / "model.pmml").read_bytes()


def errors(model):
    return [finding.message for finding in check(model) if finding.severity == "error"]


def test_a_calibrated_probability_is_scaled_and_explained():
    scaling = {**SCALE, "output_field": "pd_calibrated"}
    model = model_of(case("calibration-in-output"), SAMPLE, scaling=scaling)
    assert [model.score({"debt": debt}).score for debt in (10, 50)] == [577, 554]
    (reason,) = model.score({"debt": 50}).reasons
    assert reason.points == pytest.approx(0.02 * (50 - 10) * 20 / math.log(2))
    assert errors(model) == []


def test_points_are_taken_as_they_are_and_their_reasons_are_in_points():
    model = model_of(case("points-in-output"), SAMPLE, scaling={"output_field": "score"})
    assert model.score({"debt": 10}).score == pytest.approx(679.4859646201869)
    result = model.score({"debt": 50})
    assert (result.score, result.reasons[0].points) == pytest.approx((575, 679.4859646201869 - 575))
    assert model.description.score_range == (300, 850)


def test_the_field_must_be_chosen_and_may_be_the_models_own_target():
    document = case("calibration-in-output")
    assert "pd_calibrated" in errors(model_of(document, scaling=SCALE))[0]
    own = model_of(document, scaling={**SCALE, "output_field": "bad"})
    assert (own.score({"debt": 10}).score, errors(own)) == (510, [])
    with pytest.raises(ScorestreamError, match=r"\(p1, pd_calibrated, bad\), and pd does not"):
        model_of(document, scaling={**SCALE, "output_field": "pd"})


def test_a_field_that_runs_against_the_settings_is_refused():
    with pytest.raises(ScorestreamError, match="p1 falls as the probability of bad_class rises"):
        model_of(
            case("points-in-output"), scaling={**SCALE, "bad_class": "0", "output_field": "p1"}
        )
    scaling = {"bad_class": "1", "output_field": "score"}
    with pytest.raises(ScorestreamError, match="good by bad_class and output_field"):
        model_of(case("points-in-output"), scaling=scaling, policy={"decline_at_or_above": 600})


def test_a_field_that_reads_inputs_too_gives_its_result_and_no_reasons():
    document = case("points-in-output").replace(
        b'<Constant dataType="double">850</Constant>', b'<FieldRef field="debt"/>'
    )
    result = model_of(document, SAMPLE, scaling={"output_field": "score"}).score({"debt": 50})
    assert (result.score, result.reasons) == (50 - 275, None)


def test_margins_are_not_taken_for_probabilities():
    with pytest.raises(ScorestreamError, match="margins and not probabilities"):
        model_of(case("spark-svm-margin"), scaling=SCALE)


def test_boosted_trees_whose_logistic_function_is_an_output_field_have_reasons():
    model = model_of(case("older-gbm-no-reasons"), pa.table({"debt": [10, 50]}), scaling=SCALE)
    assert model.score({"debt": 10}).reasons == []
    (reason,) = model.score({"debt": 50}).reasons
    # The log-odds are -2 and 1 in the sample.
    assert (reason.code, reason.points) == ("debt", pytest.approx(1.5 * 20 / math.log(2)))
