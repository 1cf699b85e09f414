"""A category of the model's own, however it arrives, never falls into the catch-all."""

import pyarrow as pa
import pytest

from tests.support.pmml import ALWAYS, characteristic, model_of, pmml, scorecard, when


def card(category):
    attributes = (when("x", "equal", category), 10), (ALWAYS, 0)
    return model_of(pmml(scorecard(characteristic(*attributes)), x="string"))


@pytest.mark.parametrize("spelling", ["true", "True", "TRUE"])
def test_a_boolean_is_the_category_in_any_letter_case(spelling):
    model = card(spelling)
    assert [model.score({"x": value}).score for value in (True, False)] == [10, 0]
    assert model.score_records([{"x": True}, {"x": False}]).score.tolist() == [10, 0]
    assert model.score_batch(pa.table({"x": [True, False]})).score.tolist() == [10, 0]
    assert model.same_inputs({"x": True}, {"x": spelling})


def test_an_input_lists_the_texts_and_numbers_that_the_model_knows_for_it():
    housing = characteristic((when("x", "equal", "rent"), 10), (ALWAYS, 0))
    income = characteristic((when("y", "lessThan", 9), 1), (when("y", "lessThan", "INF"), 2))
    model = model_of(pmml(scorecard(housing, income), x="string", y="double"))
    assert [(item.categories, item.cuts) for item in model.inputs] == [(("rent",), ()), ((), (9,))]
