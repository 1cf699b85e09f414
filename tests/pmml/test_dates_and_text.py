"""Date fields, and the functions of dates and patterns."""

from datetime import date, datetime

import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from scorestream.scoring import check
from tests.support.pmml import ALWAYS, characteristic, linear, model_of, pmml, raw, scorecard, when


def applying(function, *constants, x="string", then=None):
    arguments = "".join(f"<Constant>{constant}</Constant>" for constant in constants)
    call = f'<Apply function="{function}"><FieldRef field="x"/>{arguments}</Apply>'
    call = f'<Apply function="{then}">{call}</Apply>' if then else call
    field = f'<DerivedField name="v" dataType="double">{call}</DerivedField>'
    return model_of(pmml(linear(v=1), field, x=x))


@pytest.mark.parametrize(
    "received",
    [
        "2021-03-01",
        " 2021/03/01",
        "2021-03-01 00:00:00",
        date(2021, 3, 1),
        datetime.fromisoformat("2021-03-01"),
    ],
)
def test_a_date_is_read_in_any_form_that_cannot_be_mistaken(received):
    model = applying("dateDaysSinceYear", 2020, x="date")
    days = 366 + 31 + 28
    assert raw(model, x=received) == days
    assert model.score_batch(pa.table({"x": [received]})).score.tolist() == [days]
    assert model.same_inputs({"x": received}, {"x": "2021-03-01"})


@pytest.mark.parametrize("received", ["01/03/2021", "2021-02-30", 18687, True])
def test_any_other_is_invalid(received):
    assert raw(applying("dateDaysSinceYear", 2020, x="date"), x=received) == "invalid_value"


@pytest.mark.parametrize(
    ("function", "constants", "data_type", "received", "expected"),
    [
        ("dateDaysSinceYear", [1960], "dateTime", "1959-12-31T23:00:00", -1),
        ("dateDaysSinceYear", [1961], "dateDaysSince[1960]", 370, 4),
        ("dateSecondsSinceYear", [2020], "dateTime", "2020-01-02T00:00:03", 86_403),
        ("dateSecondsSinceMidnight", [], "dateTime", "2020-01-02T01:00:03", 3603),
        ("dateSecondsSinceMidnight", [], "time", "01:00:03", 3603),
        ("formatDatetime", ["%m"], "date", "2020-07-02", 7),
        ("+", [1], "dateDaysSince[1970]", "1970-01-03", 3),
        ("matches", ["ar?y"], "string", "January", 1),
        ("matches", ["^ary"], "string", "January", 0),
        ("replace", [" ", ""], "string", "1 200", 1200),
        ("replace", [r"(\d+)\D+(\d+)", "$2.$1"], "string", "5 of 12", 12.5),
        ("replace", ["0", "7"], "string", "100", 177),
    ],
)
def test_functions(function, constants, data_type, received, expected):
    assert raw(applying(function, *constants, x=data_type), x=received) == expected


def test_a_scorecard_bins_dates():
    bands = (when("x", "lessThan", "2020-01-01"), 10), (ALWAYS, 3)
    model = model_of(pmml(scorecard(characteristic(*bands)), x="date"))
    assert [raw(model, x=x) for x in ("2019-12-31", "2020-01-01")] == [10, 3]
    assert model.explain({"x": date(2019, 1, 2)}).characteristics[0].value == "2019-01-02"
    assert check(model) == []


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert raw(applying("matches", "^(a+)+$"), x="a" * 5000 + "b") == 0


def test_text_past_the_limit_is_an_error():
    assert raw(applying("matches", "a"), x="a" * 10_001) == "invalid_result"
    growing = applying("replace", "a", "b" * 100, then="stringLength")
    assert [raw(growing, x="a" * n) for n in (100, 101)] == [10_000, "invalid_result"]


def test_a_pattern_that_we_cannot_bound_is_refused_at_load():
    with pytest.raises(ScorestreamError, match=r"Apply at line 3: .* without look-around"):
        applying("matches", r"(a)\1")
    with pytest.raises(ScorestreamError, match="must name a group"):
        applying("replace", "a", "$1")


def test_many_different_texts_each_get_their_own_answer():
    texts = [f"{n % 500} months" for n in range(1500)]
    scores = applying("replace", " months", "").score_batch(pa.table({"x": texts}))
    assert scores.score.tolist() == [n % 500 for n in range(1500)]
