import json

import pytest
from click.testing import CliRunner

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.points_tables.bin_labels import write_label
from scorestream.points_tables.importing import import_table
from scorestream.scoring import build, load
from scorestream.scoring.config import read_config
from scorestream_cli.model.points_tables import import_
from tests.support import ROOT

TABLES = ROOT / "tests" / "data" / "points-tables"
READABLE = sorted(path.parent.name for path in TABLES.glob("*/cases.jsonl"))


def run_import(name, out):
    folder = TABLES / name
    options = (folder / "options").read_text().split() if (folder / "options").exists() else []
    arguments = [str(next(folder.glob("table.*"))), "--out", str(out), *options]
    return CliRunner().invoke(import_, arguments, catch_exceptions=False)


@pytest.fixture
def imported(tmp_path):
    def imported(content, **options):
        (tmp_path / "card.csv").write_text(content)
        return import_table(tmp_path / "card.csv", **options)

    return imported


def understood(card):
    return {
        each.field: [write_label(bin.condition, each.kind) for bin in each.bins]
        for each in card.table.characteristics
    }


def table(*labels):
    return "variable,bin,points\n" + "".join(
        f'age,"{label}",{n}\n' for n, label in enumerate(labels)
    )


@pytest.mark.parametrize("name", READABLE)
def test_each_layout_scores_as_its_modeller_expects(name, tmp_path):
    run_import(name, tmp_path)
    model = load(tmp_path / "model.pmml", tmp_path / "model.toml")
    for case in map(json.loads, (TABLES / name / "cases.jsonl").read_text().splitlines()):
        if case.get("error"):
            with pytest.raises(InvalidApplication):
                model.score(case["input"])
        else:
            assert model.score(case["input"]).raw_score == pytest.approx(case["raw_score"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "refuse-ambiguous-edges",
            r"age: .* 25 is in both cell B2 \(18-25\) and cell B3.*--closed",
        ),
        ("refuse-overlap", r"income: bins overlap: from 1200 up to 1500 is in both cell B3"),
    ],
)
def test_a_table_in_doubt_is_refused_and_nothing_is_written(name, message, tmp_path):
    with pytest.raises(ScorestreamError, match=message):
        run_import(name, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_it_prints_what_it_understood_and_keeps_an_edited_file(tmp_path):
    result = run_import("optbinning", tmp_path)
    assert "1.5 to under 4.5" in result.stdout
    assert "permanent; civil servant" in result.stdout
    assert "cell C6 (Special) lists no codes" in result.stderr
    (tmp_path / "model.toml").write_text("# my cut-offs")
    with pytest.raises(ScorestreamError, match="exists with other content"):
        run_import("optbinning", tmp_path)


LEFT = ["under 22", "22 to under 30", "at least 30"]
RIGHT = ["22 or less", "over 22 to 30", "over 30"]


@pytest.mark.parametrize(
    ("labels", "meaning"),
    [
        (["[-Inf,22)", "[22,30)", "[30, Inf)"], LEFT),
        (["[ , 22)", "[22; 30[", "[30, ∞)"], LEFT),
        (["AGE< 22", "22<= AGE< 30", "30<= AGE"], LEFT),
        (["low -< 22", "22 -< 30", "30 - high"], LEFT),
        (["x < 22", "x >= 22 & x < 30", "x >= 30"], LEFT),
        (["... < 22 years", "22 <= ... < 30 years", "... >= 30 years"], LEFT),
        (["a. Under 22", "b. 22 to <30", "c. 30 and over"], LEFT),
        (["<22", "22\u201330", "≥30"], LEFT),
        (["(-inf, 22.0]", "(22.0, 30.0]", "(30.0, inf]"], RIGHT),
        (["low - 22", "22 <- 30", "30 <- high"], RIGHT),
        (["22 or less", "more than 22 up to 30", "over 30"], RIGHT),
        (["<= 22", "> 22 and <= 30", "> 30"], RIGHT),
        (["-10--5", "-4 - 0", "1+"], ["-10 to -5 inclusive", "-4 to 0 inclusive", "at least 1"]),
        (
            ["< $1,000", "$1,000 - $4,999", "5k+"],
            ["under 1000", "1000 to 4999 inclusive", "at least 5000"],
        ),
        (["[0, 1,000)", "[1,000, 2,500.5)"], ["0 to under 1000", "1000 to under 2500.5"]),
        (["[1,100)", "[100,250)"], ["1 to under 100", "100 to under 250"]),
        (["AGE< 22, _MISSING_", "22<= AGE"], ["under 22; missing", "at least 22"]),
        (
            ["<22 or missing", "22+", "Special: -9, -8"],
            ["under 22; missing", "at least 22", "exactly -9; exactly -8"],
        ),
        (["0", "1, 2", "3 or more"], ["exactly 0", "exactly 1; exactly 2", "at least 3"]),
        (["[1, 5]", "[7, 9]", "Special"], ['"1"; "5"', '"7"; "9"']),
        (["36 months", "60 months"], ['"36 months"', '"60 months"']),
        (["[-Inf,1e+05)", "2e+05%,%missing"], ["under 100000", "exactly 200000; missing"]),
        (["<A>\n['o'neil', 'own']\nLength: 2, dtype: str"], ['"o\'neil"; own']),
        (["01", "02", "else"], ['"01"', '"02"', "any other"]),
        (["OWN, RENT, _MISSING_, _UNKNOWN_", "none"], ["OWN; RENT; any other; missing", "none"]),
        (["own, mortgage", "rent"], ["own, mortgage; own; mortgage", "rent"]),
        (["rented, private", "rented, council"], ["rented, private", "rented, council"]),
        (["< 1 year%,%2 years", "10+ years"], ['"< 1 year"; "2 years"', '"10+ years"']),
        (["[own, free]", "['rent', nan]"], ["own; free", "rent; missing"]),
    ],
)
def test_labels_in_any_notation(imported, labels, meaning):
    assert understood(imported(table(*labels))) == {"age": meaning}


@pytest.mark.parametrize(
    "content",
    [
        "Characteristic,Group,Attribute,Scorecard Points\nage,1,age< 22,5\n,2,22<= age,9\n",
        "Card 7\n\nAge,Points\n<22,5\n>=22,9\n",
        "Attribute,Points\nAge,\n<22,5\n>=22,9\n",
        "Variable,Lower (inclusive),Upper (exclusive),Score\nage,-inf,22,5\nage,22,,9\n",
        "feature,score\nage:<22,5\nage:22+,9\n",
        "Merkmal;Klasse;Punkte\nage;< 22,0;5,0\nage;>= 22,0;9\n;Total;\n",
        '[{"variable": "age", "bin": "[-inf,22)", "points": 5},\n'
        ' {"variable": "age", "bin": "[22,inf)", "points": 9}]',
    ],
)
def test_other_layouts(imported, content):
    model = build(imported(content).pmml)
    assert [model.score({"age": age}).score for age in (21.5, 22)] == [5, 9]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("<=22", ">=22"), "22 is in both cell B2"),
        (table("<10", "<20", ">=20"), "bins overlap: from -inf up to 10"),
        (table("1-5", "3"), "3 is in both cell B3"),
        (table("<22", "22+", "No hit"), r"cell B4 \(No hit\) is not a range"),
        (table("30-22"), "ends below where it begins"),
        (table("own%,%rent", "rent"), "rent is in both"),
        (table("missing", "<5 or missing"), "a missing value is in both"),
        (table("['a', 'b', ..., 'z']"), "is cut short"),
        (table("<22", ""), "cell B3 is empty beside cell C3"),
        ("variable,bin,points\nage,<22,\n", "cell C2 should be a number of points"),
        ("variable;bin;points\nage;< 1.500;1\nage;>= 1.500;2\n", "give --decimal"),
        ("variable,bin,points\nage,1,5,10\n", "row 2 has more cells than the header"),
        ("variable,bin,woe\nage,<22,1\n", "no header has a column called Points"),
        ("variable,bin,points,score\nage,<22,1,2\n", "name one with --points"),
        ("Base score,600\n" + table("<22"), "may be points to add, or the anchor of a scale"),
        ('{"age": {"[0 ~ 5)": 1, "[0 ~ 5)": 2}}', "bins overlap"),
    ],
)
def test_nothing_is_guessed(imported, content, message):
    with pytest.raises(ScorestreamError, match=message):
        imported(content)


def test_pairs_may_begin_and_end_at_infinity(imported):
    card = imported(table("-inf,22", "22,inf"), closed="left")
    assert understood(card) == {"age": ["under 22", "at least 22"]}


def test_an_edge_that_neither_bin_claims_is_pointed_out_and_is_an_error(imported):
    card = imported(table("<4", "4,20", ">20"), closed="left")
    assert card.table.notes == ["age: 20 is in no bin, so it cannot be scored"]
    with pytest.raises(InvalidApplication):
        build(card.pmml).score({"age": 20})


def test_a_special_value_beats_its_range_and_is_declared(imported, tmp_path):
    card = imported(table("[-inf,22)", "[22,inf)%,%-999"))
    card.save(tmp_path)
    assert [build(card.pmml).score({"age": age}).score for age in (-999, -998, 22)] == [1, 0, 1]
    assert read_config(tmp_path / "model.toml").fields.special_codes == {"age": (-999,)}


def test_on_a_card_where_high_is_bad_the_most_points_are_the_reason(imported):
    model = build(imported(table("<22", ">=22"), high_is_bad=True).pmml)
    assert [len(model.score({"age": age}).reasons) for age in (21, 22)] == [0, 1]


def scores(card, *values):
    model = build(card.pmml)
    return [model.score({"age": value}).score for value in values]


def test_a_category_with_a_slash_keeps_its_points_within_a_list(imported):
    card = imported(table("_UNKNOWN_", "CHEQUE, VISA/MC", "VISA/AMEX, STORE, _MISSING_"))
    values = ["CHEQUE", "VISA/MC", "VISA/AMEX", "STORE", None, "VISA"]
    assert scores(card, *values) == [1, 1, 2, 2, 2, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["under 2 months", "2 months to under 3 years", "3 years+"], "months in cell B2"),
        (["None", "1-2", "3+"], r"cell B2 \(None\) may mean 0 or a missing value"),
        (["<1.500", "1.500-2.999", "3.000+"], "may separate thousands or decimals"),
        (["None", "> 0"], "may mean 0"),
        (["01 <= 5", "02 <= 10", "03 > 10"], "bins overlap"),
        (["<650", "650+", "No hit"], "cell B4 .* name it with --missing"),
    ],
)
def test_labels_that_could_be_misread_are_refused(imported, labels, message):
    with pytest.raises(ScorestreamError, match=message):
        imported(table(*labels))


def test_none_is_missing_where_zero_has_a_bin(imported):
    assert scores(imported(table("None", "0", "1+")), None, 0, 1) == [0, 1, 2]


def test_a_code_may_be_written_with_its_meaning(imported):
    card = imported(table("-1 (no record)", "0 thru 11", "12+", "999 = never"))
    assert scores(card, -1, 11, 12, 999) == [0, 1, 2, 3]


@pytest.mark.parametrize("labels", [("Up to £20", "£21 - £40"), ("0-20%", "21-40%")])
def test_money_and_percentages_keep_their_fractions(imported, labels):
    card = imported(table(*labels))
    assert scores(card, 12.5, 30.5) == [0, 1]
    assert any("between 20 and 21 is in no bin" in note for note in card.table.notes)


def test_rows_about_the_whole_card_are_no_bins(imported):
    card = imported(
        "Characteristic,Attribute,Points\nStarting score,All applicants,100\n"
        "home,own,20\n,rent,5\n,Max points,20\nMaximum score,,120\n"
    )
    assert understood(card) == {"home": ["own", "rent"]}
    assert card.table.base_points == 100


def test_a_column_of_operators_is_part_of_each_label(imported):
    card = imported(
        "Variable,Operator,Value,Points\nage,<,30,1\n〃,>=,30,2\n"
        "home,=,own,3\nhome,in,\"('rent', 'with parents')\",4\n"
    )
    assert understood(card) == {
        "age": ["under 30", "at least 30"],
        "home": ["own", "rent; with parents"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Variable,Operator,Value,Points\nhome,!=,rent,4\n", "says what is not in its bin"),
        (table("under 5 acres", "5 acres or more", "any other"), "cell B2 .* looks like a range"),
        ("Segment,Variable,Bin,Points\nnew,home,own,1\nold,age,<30,2\n", "several cards"),
        ("Variable,Weight,Bin,Score\nhome,30%,own,10\nage,70%,<30,10\n", "cell B2 .* is a weight"),
    ],
)
def test_a_table_that_is_no_plain_sum_of_bins_is_refused(imported, content, message):
    with pytest.raises(ScorestreamError, match=message):
        imported(content)


def test_the_best_real_value_is_no_reason_where_missing_earns_more(imported):
    model = build(imported(table("1+", "0", "Missing")).pmml)
    assert not model.score({"age": 0}).reasons
    assert [reason.points for reason in model.score({"age": 3}).reasons] == [1]


def test_letters_under_a_doubtful_guess_at_the_character_set_are_refused(tmp_path):
    path = tmp_path / "card.csv"
    path.write_bytes(table("аренда", "ипотека", "собственность").encode("cp1251"))
    with pytest.raises(ScorestreamError, match="may be garbled"):
        import_table(path)
    assert "аренда" in understood(import_table(path, charset="cp1251"))["age"]
