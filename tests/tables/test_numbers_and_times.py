from datetime import UTC, datetime

import pytest

from scorestream.errors import ScorestreamError
from scorestream.tables import parse_time, read_table


@pytest.fixture
def numbers(tmp_path):
    def numbers(cells, separator, **options):
        path = tmp_path / "t.csv"
        path.write_text(f"id{separator}n\n" + "".join(f'x{separator}"{c}"\n' for c in cells))
        (rows,) = read_table(path, **options).rows(["n"], numeric=["n"])
        return [
            rows.faults[at].code if at in rows.faults else record["n"]
            for at, record in enumerate(rows.records())
        ]

    return numbers


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("-1.234,5", -1234.5),
        ("1,234.5", 1234.5),
        ("12,34,567", 1234567),
        ("1\u00a0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("35 000", 35000),
        ("1,5E+03", 1500),
        ("\uff11\uff12.5", 12.5),
        ("\u22123", -3),
        ("1,2,3", "1,2,3"),
        ("12 5", "12 5"),
        ("1e999", "1e999"),
        ("NA", None),
        (".", None),
        ("\\N", None),
        ("null", None),
        ("83.7%", 83.7),
        ("-12,5 %", -12.5),
        ("$60,000.00", 60000),
        ("-$5", -5),
        ("$-5", -5),
        ("($1,200.50)", -1200.5),
        ("1.234,50 €", 1234.5),
        ("5%%", "5%%"),
        ("$", "$"),
    ],
)
def test_a_number_with_one_reading_has_it_in_any_file(numbers, separator, cell, number):
    assert numbers([cell], separator) == [number]
    assert numbers([cell, "0.5"], separator)[0] == number
    assert numbers([cell, "0,5"], separator)[0] == number


@pytest.mark.parametrize(
    ("cells", "separator", "first"),
    [
        (["1.234"], ",", 1.234),
        (["1.234", "0,5"], ",", "ambiguous_number"),
        (["1.234", "0,5", "0.5"], ",", 1.234),
        (["1,234", "0.5"], ",", 1234),
        (["$60,000"], ",", 60000),
        (["60.000 €"], ";", "ambiguous_number"),
        (["1,234"], ",", "ambiguous_number"),
        (["1.234", "0,5"], ";", 1234),
        (["1,234", "0,5"], ";", 1.234),
        (["1.234.567"], ";", 1234567),
        (["1.234.567", "1,234.5"], ",", "1.234.567"),
        (["1.234", "0.5"], ";", 1.234),
        (["1.234", "7"], ";", "ambiguous_number"),
        (["1,234", "0.5", "0,5"], ";", "ambiguous_number"),
    ],
)
def test_a_mark_before_three_digits_is_never_guessed(numbers, cells, separator, first):
    assert numbers(cells, separator)[0] == first


def test_a_column_has_one_unit(numbers):
    assert numbers(["$5", "7", "€5", "5%"], ",") == [5, 7, "invalid_value", "invalid_value"]


@pytest.mark.parametrize(("mark", "read"), [(",", [1234, 1.234]), (".", [1.234, 1234])])
def test_the_decimal_mark_can_be_given(numbers, mark, read):
    assert numbers(["1.234", "1,234"], ";", decimal=mark) == read


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31",
        "20270131",
        "2027/1/31",
        "31/01/2027",
        "1/31/2027",
        "31.01.2027",
        " 31 jan 2027",
        "31-Jan-27",
        "31JAN2027",
        "Sunday, January 31st, 2027",
        "2027年1月31日",
    ],
)
def test_a_date_is_read_as_people_type_it(text):
    assert parse_time(text) == datetime(2027, 1, 31, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31T14:30:00Z",
        "2027-01-31 15:30+01:00",
        "2027-01-31 14:30 UTC",
        "1/31/2027 2:30 PM",
        "31 Jan 2027, 09:30:00 -0500",
    ],
)
def test_a_time_is_in_utc_unless_it_says_otherwise(text):
    assert parse_time(text) == datetime(2027, 1, 31, 14, 30, tzinfo=UTC)


def test_a_date_with_two_readings_is_refused():
    with pytest.raises(ScorestreamError, match="day or its month first"):
        parse_time("01/02/2027")
    assert parse_time("01/02/2027", day_first=True).month == 2
    assert parse_time("01/02/2027", day_first=False).month == 1


@pytest.mark.parametrize("text", ["", "soon", "01/02/03", "2027-02-30", "2027-01-31 25:00"])
def test_anything_else_is_not_a_date(text):
    with pytest.raises(ScorestreamError, match=r"^not a"):
        parse_time(text)
