"""A category of the model's own, however it arrives, never falls into the catch-all."""

import pyarrow as pa
import pytest

from scorestream.errors import InvalidApplication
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


@pytest.mark.parametrize(
    ("category", "saved", "read"),
    [("propriété", "utf-8", "cp1252"), ("自有", "gbk", "cp1252"), ("très", "cp1252", "cp1250")],
)
def test_a_category_read_in_the_wrong_character_set_is_an_error(category, saved, read):
    model, garbled = card(category), category.encode(saved).decode(read)
    with pytest.raises(InvalidApplication, match="x is garbled by a wrong character set"):
        model.score({"x": garbled})
    scores = model.score_batch(pa.table({"x": [category, "château", garbled]}))
    assert (scores.score[:2].tolist(), list(scores.errors)) == ([10, 0], [2])
