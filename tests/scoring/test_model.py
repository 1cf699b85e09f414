"""The Python API: inputs of every form, frames, explanations, tallies and stored versions."""

import json
import pickle
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import Model, Scores, Tally, build, load, read_config
from tests.support import shared
from tests.support.pmml import ALWAYS, characteristic, linear, model_of, pmml, raw, scorecard, when

CARD = pmml(
    scorecard(
        characteristic(
            (when("income", "isMissing"), 5), (when("income", "lessThan", 0.3), 10), (ALWAYS, 20)
        ),
        characteristic(
            (when("home", "equal", "own"), 200), (when("home", "equal", "7"), 300), (ALWAYS, 100)
        ),
    ),
    income="double",
    home="string",
    spare="integer",
)
SETTINGS = {
    "baselines": {"method": "max"},
    "policy": {"decline_at_or_below": 110, "optional_inputs": ["income", "home"]},
    "reasons": {"income": 'Income "level"', "home": "Housing\n\x7fé"},
    "audit": {"keep": ["channel", "Income"]},
}


@pytest.fixture(scope="module")
def model():
    return model_of(CARD, **SETTINGS)


def test_the_standards_example():
    model = load(shared("pmml/corpus/dmg-spec-44/model.pmml"))
    result = model.score({"department": "engineering", "age": "25", "income": "500"})
    assert (result.score, [reason.code for reason in result.reasons]) == (29, ["RC2", "RC1"])


@pytest.mark.parametrize(
    "value", [True, [1], {"a": 1}, 10**400, "1_0", "nan", float("inf"), "secret"]
)
def test_an_awkward_value_fails_its_own_row_and_is_not_quoted(model, value):
    scores = model.score_records([{"income": 1}, {"income": value}, {"INCOME ": "0.1"}])
    assert scores.score[[0, 2]].tolist() == [120, 110]
    assert {row: e.args for row, e in scores.errors.items()} == {
        1: ("invalid_value", "income", "income must be a number")
    }


def test_an_exact_name_wins_and_two_inexact_ones_are_ambiguous(model):
    assert raw(model, income=1, INCOME=0) == 120
    assert raw(model, Income=1, INCOME=0) == "ambiguous_field"
    assert model.score_records([{"Income": 1, "INCOME": 0}]).errors[0].code == "ambiguous_field"


def test_errors_keep_their_rows_in_a_long_batch(model):
    records = [{"income": 1}] * 40_000
    records[20_001], records[39_999] = {"other": 1}, {"spare": 1.5}
    scores = model.score_records(records)
    assert {row: e.code for row, e in scores.errors.items()} == {
        20_001: "no_features",
        39_999: "invalid_value",
    }
    assert list(scores.take([5, 39_999]).errors) == [1]


@pytest.mark.parametrize(
    "income",
    [
        pa.array([Decimal("0.30"), None]),
        pa.array([" 3e-1 ", ""], pa.string_view()),
        pa.array(["0.3", None]).dictionary_encode(),
        pa.array([0.3, float("nan")]),
        pa.chunked_array([[1], [None]], pa.uint8()),
    ],
)
def test_columns_of_any_type(model, income):
    assert model.score_batch(pa.table({"Income": income, "home": [7, None]})).score.tolist() == [
        320,
        105,
    ]


def test_a_table_needs_one_column_for_each_field_that_is_used(model):
    with pytest.raises(ScorestreamError, match="no column for home,"):
        model.score_batch(pa.table({"income": [1]}))
    with pytest.raises(ScorestreamError, match="two columns for home"):
        model.score_batch(pa.table({"income": [1], "Home": ["a"], "HOME": ["b"]}))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_a_frame_comes_back_as_the_same_kind(model, kind):
    frame = kind({"income": ["1", "x", None], "home": ["own", "own", "rent"]})
    scored = model.score_frame(frame)
    assert type(scored) is type(frame)
    columns = pa.table(scored).to_pydict()
    assert columns["outcome"] == ["approve", None, "decline"]
    assert columns["reason_2"] == [None, None, "income"]
    assert columns["error"] == [None, "income must be a number", None]


def test_pandas_keeps_its_index_and_may_mix_types(model):
    frame = pd.DataFrame(
        {"income": [0.1, "2", np.nan, True], "home": [7.0, np.nan, 7, 7], 5: object()}, list("abcd")
    )
    assert model.score_frame(frame)["score"].dropna().to_dict() == {"a": 310, "b": 120, "c": 305}


def test_a_row_of_a_pandas_frame_scores_as_it_does_in_the_frame(model):
    frame = pd.DataFrame({"income": [None, 2], "home": ["own", None]}).convert_dtypes()
    one_by_one = [model.score(dict(row)).score for _, row in frame.iterrows()]
    assert one_by_one == model.score_frame(frame)["score"].tolist()


def test_an_explanation_shows_bins_conversions_and_what_was_missing(model):
    explanation = model.explain({"Income": " ", "home": "OWN"})
    assert [
        (c.field, c.value, c.bin, c.points, c.baseline) for c in explanation.characteristics
    ] == [
        ("income", None, "missing", 5, 20),
        ("home", "own", "own", 200, 300),
    ]
    assert [(c.feature, c.received, c.used) for c in explanation.conversions] == [
        ("Income", " ", None),
        ("home", "OWN", "own"),
    ]
    assert explanation.missing == ["income", "spare"]
    with pytest.raises(InvalidApplication):
        model.explain({})


def test_stored_columns_encode_to_the_same_bytes(model):
    scores = model.score_records([{"income": 0}, {"income": 1, "home": 7}] * 60)
    stored = Scores(
        *(
            np.array(c[:2].tolist())
            for c in (scores.score, scores.raw_score, scores.bad_probability)
        ),
        *(np.array(c[:2].tolist()) for c in (scores.outcome, scores.grade)),
        scores.reasons[:2, :2].copy(),
        scores.reason_points[:2, :2].copy(),
    )
    encoded = model.encode(scores)
    assert model.encode(stored) == encoded[:2]
    assert (
        encoded[1] == b'"score":320,"raw_score":320.0,"bad_probability":null,'
        b'"grade":null,"outcome":"approve","reasons":[]'
    )
    assert json.loads(b"{%b}" % encoded[0])["reasons"][1]["text"] == 'Income "level"'


def test_tallies_count_and_add(model):
    scores = model.score_records([{"income": 0}, {"home": "own"}, {"income": "x"}])
    tally = model.tally(scores)
    assert (tally.volume, tally.errors, tally.outcomes, tally.score_sum) == (
        2,
        1,
        [1, 0, 1, 0],
        315,
    )
    assert tally.characteristics == [[1, 1, 0], [1, 0, 1]]
    assert (tally.missing, tally.invalid, tally.reasons) == ([1, 2, 3], [1, 0, 0], [1, 1, 1, 1])
    assert (
        model.tally(scores.take([0])) + model.tally(scores.take([1, 2])) + model.empty_tally()
        == tally
    )
    assert msgspec.json.decode(msgspec.json.encode(tally), type=Tally) == tally


def test_absurd_scores_leave_a_tally_that_json_can_hold():
    model = model_of(pmml(linear(x=1)))
    tally = model.tally(model.score_records([{"x": 8e307}] * 3))
    assert msgspec.json.decode(msgspec.json.encode(tally), type=Tally).volume == 3


def test_inputs_are_compared_by_meaning(model):
    assert model.same_inputs(
        {"income": 35000, "home": None}, {"INCOME": "35000.0", "channel": "web"}
    )
    assert not model.same_inputs({"income": 1}, {"income": True})
    assert not model.same_inputs({"income": 1}, {"income": 1, "spare": 0})


def test_stored_fields(model):
    assert model.stored_fields == ("income", "home", "spare", "channel")
    assert [model.stored_name(name) for name in (" Channel", "name")] == ["channel", None]


def test_a_version_is_rebuilt_from_its_definition_its_toml_or_a_pickle(tmp_path):
    rule = {"field": "a b", "operator": "isIn", "value": ["x"], "outcome": "refer", "code": "r"}
    settings = SETTINGS | {"about": {"next_review": "2028-01-31"}, "policy": {"rules": [rule] * 2}}
    model = model_of(CARD, pa.table({"income": [0, 1], "home": ["own", None]}), **settings)
    (tmp_path / "model.toml").write_text(model.config_toml())
    again = build(CARD, read_config(tmp_path / "model.toml"))
    for rebuilt in (again, Model(model.definition), pickle.loads(pickle.dumps(model))):
        assert rebuilt.definition.digest == model.definition.digest
    assert model_of(CARD, **settings).definition.digest != model.definition.digest


def test_an_exported_reference_outlives_a_new_policy_but_not_new_points():
    sampled = model_of(CARD, pa.table({"income": [0, 1], "home": ["own", None]}), **SETTINGS)
    settings = msgspec.to_builtins(sampled.config)
    rule = {"field": "flag", "operator": "equal", "value": 1, "outcome": "refer", "code": "r"}
    edited = model_of(CARD, **settings | {"policy": {"rules": [rule]}}).reference
    assert (edited.characteristics, edited.outcomes) == (
        sampled.reference.characteristics,
        [0, 0, 0, 0],
    )
    with pytest.raises(ScorestreamError, match="counted under another model"):
        model_of(CARD.replace(b'"300"', b'"301"'), **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[policy]\ndecline_at_or_bellow = 1",
            "unknown key decline_at_or_bellow in policy; did you mean decline_at_or_below",
        ),
        ("[policy]\ndecline_at_or_below = nan", "policy.decline_at_or_below must be a finite"),
        ('[scaling]\npdo = "20"', "expected float, got str in scaling.pdo"),
        ('[baselines]\nmethod = "average"', "unknown choice 'average' in baselines.method"),
        ('[reasons]\nincome = " "', "blank text in reasons"),
        ("[policy\n", "not valid TOML.*line 1"),
    ],
)
def test_a_faulty_model_toml_is_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(ScorestreamError, match=message):
        read_config(tmp_path / "model.toml")


@pytest.mark.parametrize("copies", [1, 50])
def test_a_version_without_reasons_has_null_unless_the_data_is_thin(copies):
    model = model_of(
        pmml(scorecard(characteristic((when("x", "lessThan", 5), 0), (ALWAYS, 9)))),
        policy={"refer_at_or_below": 1},
    )
    scores = model.score_records([{"x": 1}, {"x": None}] * copies)
    full, thin = model.results(scores)[:2]
    assert (full.reasons, thin.reasons[0].code) == (None, "missing_information")
    encoded = [msgspec.json.decode(b"{%b}" % row) for row in model.encode(scores)[:2]]
    assert encoded == msgspec.to_builtins([full, thin])
