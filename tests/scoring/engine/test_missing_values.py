"""Thin data is referred, and a reason says when a value was missing or a special code."""

import numpy as np
import pyarrow as pa
import pytest
from msgspec.structs import replace

from scorestream.scoring import Definition, Model
from tests.support.pmml import ALWAYS, characteristic, model_of, pmml, scorecard, when

FULL = dict.fromkeys("abcd", 1)


def card(sample=None, rules=(), optional=(), **settings):
    """10 points for each value from 0, and none for any other. A score of 30 or less declines."""
    bands = [
        characteristic((when(name, "greaterOrEqual", 0), 10), (ALWAYS, 0), code=name, baseline=10)
        for name in FULL
    ]
    document = pmml(scorecard(*bands), **dict.fromkeys([*FULL, "unused"], "double"))
    policy = {"decline_at_or_below": 30, "rules": list(rules), "optional_inputs": list(optional)}
    reasons = {name: f"Low {name}" for name in [*FULL, "ko"]}
    return model_of(document, sample, policy=policy, reasons=reasons, **settings)


def as_format_1(model):
    return Model(Definition.of(model.definition.pmml, replace(model.config, format=1)))


def decide(model, **changes):
    application = FULL | changes
    result = model.score(application)
    assert model.results(model.score_records([application])) == [result]
    return result.outcome, [reason.code for reason in result.reasons]


def test_half_of_the_inputs_missing_is_referred_and_not_declined():
    assert decide(card(), a=None) == ("decline", ["a"])
    assert decide(card(), a=None, b=None) == ("refer", ["missing_information", "a", "b"])
    assert decide(as_format_1(card()), a=None, b=None) == ("decline", ["a", "b"])


def test_an_input_that_the_sample_never_lacked_is_needed_unless_it_is_optional():
    sample = pa.Table.from_pylist([FULL, FULL | {"a": None}])
    assert decide(card(sample), a=None)[0] == "decline"
    assert decide(card(sample), b=None)[0] == "refer"
    assert decide(card(sample, optional=["B"]), b=None)[0] == "decline"


@pytest.mark.parametrize(("full_rows", "outcome"), [(99, "decline"), (100, "refer")])
def test_thin_data_is_scored_if_it_is_a_hundredth_of_the_sample(full_rows, outcome):
    sample = pa.Table.from_pylist([FULL] * full_rows + [FULL | {"a": None, "b": None}])
    assert decide(card(sample), a=None, b=None)[0] == outcome


def test_a_knock_out_still_declines_thin_data():
    rule = {"field": "c", "operator": "greaterThan", "value": 5, "outcome": "decline", "code": "ko"}
    assert decide(card(rules=[rule]), a=None, b=None, c=9) == ("decline", ["ko", "a", "b"])


def test_a_missing_value_and_a_special_code_have_their_own_wording():
    model = card(fields={"special_codes": {"a": [-8]}}, special_reasons={"a": "No file for a"})
    texts = [model.score(FULL | {"a": value}).reasons[0].text for value in (-1, -8, None)]
    assert texts == [
        "Low a",
        "No file for a",
        "Information was missing, so we could not assess: Low a",
    ]
    assert as_format_1(card()).score(FULL | {"a": None}).reasons[0].text == "Low a"


def categories(*listed):
    attributes = [(when("x", "equal", text), points) for points, text in enumerate(listed, 1)]
    bands = characteristic((when("x", "isMissing"), -1), *attributes, (ALWAYS, 0))
    return model_of(pmml(scorecard(bands), x="string"))


def scores(model, values):
    alone = [model.score({"x": value}).score for value in values]
    assert model.score_batch(pa.table({"x": values})).score.tolist() == alone
    return alone


def test_blank_text_is_missing_unless_the_model_lists_it():
    assert scores(categories("own"), ["", " ", "other"]) == [-1, -1, 0]
    assert scores(categories(""), ["", " "]) == [1, 1]
    assert scores(as_format_1(categories("own")), [""]) == [0]


def test_a_code_is_the_same_with_or_without_a_point_and_zeros():
    assert scores(categories("1", "2.0"), ["1.0", "1.00", "2", "01", "1.5"]) == [1, 1, 2, 0, 0]
    assert scores(as_format_1(categories("1")), ["1.0"]) == [0]


def test_a_32_bit_float_is_its_shortest_decimal():
    model = model_of(pmml(scorecard(characteristic((when("x", "lessThan", 20.3), 1), (ALWAYS, 2)))))
    assert scores(model, list(np.array([20.3, 20.2], np.float32))) == [2, 1]
