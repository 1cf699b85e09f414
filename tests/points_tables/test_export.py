import math
import sqlite3
from contextlib import closing

import duckdb
import openpyxl
import psycopg
import pytest

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.points_tables.importing import import_table
from scorestream.points_tables.sql import write_sql
from scorestream.points_tables.sql_text import sql_name
from scorestream.points_tables.workbook import write_workbook
from scorestream.scoring import build, load
from scorestream.tables import read_table
from tests.support import ROOT
from tests.support.cards import lending_policy
from tests.support.pmml import ALWAYS, characteristic, linear, model_of, pmml, scorecard, when
from tests.support.random_cards import applications, random_card

EXAMPLE = ROOT / "examples" / "application"
COLUMN_TYPES = {"string": "TEXT", "boolean": "BOOLEAN"}


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def warehouse(request):
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_database").url
        connection, mark = psycopg.connect(url, autocommit=True), "%s"
    else:
        connection, mark = (
            {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:"),
            "?",
        )

    def decide(model, rows, types):
        columns = "".join(f", {sql_name(name)} {kind}" for name, kind in types.items())
        connection.execute("DROP TABLE IF EXISTS applications")
        connection.execute(f"CREATE TABLE applications (application_id INTEGER{columns})")
        marks = ", ".join([f"({', '.join([mark] * (len(types) + 1))})"] * len(rows))
        values = [v for n, row in enumerate(rows) for v in (n, *map(row.get, types))]
        connection.execute(f"INSERT INTO applications VALUES {marks}", values)
        return list(map(from_sql, sorted(connection.execute(write_sql(model)).fetchall())))

    with closing(connection):
        yield decide


def from_sql(row):
    _, score, grade, outcome, *reasons, error = row
    given = [pair for pair in zip(reasons[::2], reasons[1::2], strict=True) if pair[0]]
    return "error" if error else (score, grade, outcome, given)


def decisions(model, rows):
    return [
        "error"
        if isinstance(result, InvalidApplication)
        else (
            result.score,
            result.grade,
            result.outcome,
            [(r.code, r.points) for r in result.reasons or ()],
        )
        for result in model.results(model.score_records(rows))
    ]


def imported_again(model, folder, edit=None, sample=None):
    path = folder / "card.xlsx"
    path.write_bytes(write_workbook(model, "card")[0])
    if edit:
        book = openpyxl.load_workbook(path)
        edit(book["Points"])
        book.save(path)
    card = import_table(path)
    (folder / "model.pmml").write_bytes(card.pmml)
    (folder / "model.toml").write_text(card.config_toml)
    return load(folder / "model.pmml", folder / "model.toml", sample)


def example():
    model = load(EXAMPLE / "model.pmml", EXAMPLE / "model.toml", EXAMPLE / "applicants.csv")
    (rows,) = read_table(EXAMPLE / "applicants.csv").rows(inputs=model.inputs)
    return model, [
        row | {"housing": home} for row in rows.records() for home in (row["housing"], None)
    ]


def random_tables(seeds):
    """Yield those of the random cards that are points tables, each with applications."""
    for seed in seeds:
        card = random_card(seed)
        if b"ComplexPartialScore" in card.pmml or b"<DerivedField" in card.pmml:
            continue
        side = "above" if card.high_is_bad else "below"
        first = card.fields[0]
        rules = [
            {"field": first.name, "operator": "isMissing", "outcome": "refer", "code": "absent"},
            {
                "field": first.name,
                "operator": "equal",
                "value": first.values[0],
                "outcome": "decline",
                "code": "R0",
            },
        ]
        policy = {f"refer_at_or_{side}": 10, "rules": rules, "max_reasons": 1 + seed % 4}
        model = model_of(card.pmml, policy=policy, grades={"A": 20, "B": 0})
        try:
            write_sql(model)
        except ScorestreamError as error:
            if "exactly one input field" in str(error):
                continue
            raise
        yield card, model, applications(card, 40, seed)


def test_the_query_decides_the_example_as_the_engine_does(warehouse):
    model, rows = example()
    rows += [rows[0] | {"housing": " OWN "}, rows[0] | {"housing": ""}, {"housing": "own"}]
    types = {each.name: "DOUBLE PRECISION" if each.numeric else "TEXT" for each in model.inputs}
    assert warehouse(model, rows, types) == decisions(model, rows)


def test_the_query_decides_random_cards_as_the_engine_does(warehouse):
    compared = 0
    for card, model, rows in random_tables(range(60)):
        types = {f.name: COLUMN_TYPES.get(f.type, "DOUBLE PRECISION") for f in card.fields}
        expected = decisions(model, rows)
        assert warehouse(model, rows, types) == expected, card.pmml
        compared += sum(decision != "error" for decision in expected)
    assert compared > 300


def test_names_and_categories_stay_text_in_sql(warehouse, tmp_path):
    (tmp_path / "t.csv").write_text(
        'variable,bin,points\n"a""b --","O\'Neil%,%Été",5\n"a""b --",x\'); DROP TABLE t; --\\,9\n'
    )
    model = model_of(import_table(tmp_path / "t.csv").pmml)
    rows = [{'a"b --': text} for text in ["O'Neil", "ÉTÉ", "x'); DROP TABLE t; --\\", "else"]]
    found = warehouse(model, rows, {'a"b --': "TEXT"})
    assert [row[0] for row in found[:3]] == [5, 5, 9]
    assert found == decisions(model, rows)


@pytest.mark.parametrize("points", [(30.1, 30.2, 30.7), (30.3, 30.3, 30.4)])
def test_points_with_decimals_add_up_to_exactly_the_cut_off(warehouse, tmp_path, points):
    lines = (
        f"{name},low,{each}\n{name},high,50\n" for name, each in zip("abc", points, strict=True)
    )
    (tmp_path / "t.csv").write_text(f"variable,bin,points\nBase points,,500\n{''.join(lines)}")
    settings = {"policy": {"decline_at_or_below": 591}, "grades": {"A": 591, "B": 0}}
    model = model_of(import_table(tmp_path / "t.csv").pmml, **settings)
    rows = [dict.fromkeys("abc", "low")]

    found = warehouse(model, rows, dict.fromkeys("abc", "TEXT"))

    assert found[0][:3] == (591, "A", "decline")
    assert found == decisions(model, rows)
    assert model.score(rows[0]).raw_score != 591


def test_a_workbook_says_that_another_cards_files_must_be_copied(tmp_path):
    content, _ = write_workbook(lending_policy(), "policy")
    (tmp_path / "card.xlsx").write_bytes(content)
    assert "fraud/model.pmml" in " ".join(import_table(tmp_path / "card.xlsx").table.notes)


def test_infinity_does_not_land_in_the_top_bin(warehouse):
    model = model_of(pmml(scorecard(characteristic((when("x", "lessThan", 5), 1), (ALWAYS, 2)))))
    assert warehouse(model, [{"x": math.inf}], {"x": "DOUBLE PRECISION"}) == ["error"]


def test_what_a_table_cannot_say_is_refused():
    with pytest.raises(ScorestreamError, match="no points table, since its kind is: regression"):
        write_sql(model_of(pmml(linear(x=1))))
    with pytest.raises(ScorestreamError, match="no points table"):
        write_workbook(model_of(pmml(linear(x=1))), "card")
    card = pmml(scorecard(characteristic((when("x", "lessThan", 5), 1), (ALWAYS, 2))))
    with pytest.raises(ScorestreamError, match="not the plain sum of its points"):
        write_sql(model_of(card, scaling={"model_output": "log_odds"}))


def test_a_policy_that_the_query_would_leave_out_is_refused():
    with pytest.raises(ScorestreamError, match=r"cannot be written as SQL: it has \["):
        write_sql(lending_policy())
    card = pmml(scorecard(characteristic((when("x", "lessThan", 5), 1), (ALWAYS, 2))))
    rule = {"when": "x * 2 > 5", "outcome": "refer", "code": "double"}
    with pytest.raises(ScorestreamError, match="the rule double is a formula"):
        write_sql(model_of(card, policy={"rules": [rule]}))


def test_a_workbook_imports_again_as_the_same_card_with_its_policy(tmp_path):
    model, rows = example()
    again = imported_again(model, tmp_path, sample=EXAMPLE / "applicants.csv")
    assert again.results(again.score_records(rows)) == model.results(model.score_records(rows))
    assert again.config.policy == model.config.policy
    assert again.config.reasons == model.config.reasons


def test_random_cards_import_again_as_the_same(tmp_path):
    compared = 0
    for card, _, rows in random_tables(range(60)):
        model = model_of(card.pmml)
        if not write_workbook(model, "card")[1]:
            compared += 1
            again = imported_again(model, tmp_path)
            rows = [row for row in rows if decisions(model, [row]) != ["error"]]
            assert decisions(again, rows) == decisions(model, rows), card.pmml
    assert compared > 5


def test_a_baseline_at_the_best_bin_follows_its_changed_points(tmp_path):
    def take_ten_from_owners(sheet):
        (row,) = (row for row in sheet.iter_rows() if row[1].value == "own")
        row[2].value -= 10

    (tmp_path / "first.csv").write_text("variable,bin,points\nhome,own,40\nhome,rent,5\n")
    model = build(import_table(tmp_path / "first.csv").pmml)
    again = imported_again(model, tmp_path, take_ten_from_owners)
    assert not again.score({"home": "own"}).reasons
    assert [reason.points for reason in again.score({"home": "rent"}).reasons] == [30 - 5]


def test_a_point_changed_in_the_workbook_changes_the_score(tmp_path):
    def add_seven_to_owners(sheet):
        (row,) = (row for row in sheet.iter_rows() if row[1].value == "own")
        row[2].value += 7

    model, rows = example()
    owner = rows[0] | {"housing": "own"}
    again = imported_again(model, tmp_path, add_seven_to_owners)
    assert again.score(owner).score == model.score(owner).score + 7
