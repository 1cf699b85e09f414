import csv
import gc
import gzip
import io
import json
import stat

import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from benchmarks import workload
from scorestream.errors import ScorestreamError
from scorestream.scoring import load
from scorestream.tables import read_table, write_table
from scorestream_cli.main import scorestream
from tests.support import ROOT, run, shared
from tests.support.pmml import ALWAYS, characteristic, pmml, scorecard, when

CARD = ROOT / "examples" / "application"
HEADER = "application_id,annual_income,debt_to_income,months_employed,housing,bankruptcies\n"
BEST = "84000,12.5,96,own,0\n"


def score(table, *options, card=CARD):
    arguments = ["score", card / "model.pmml", table, "--config", card / "model.toml", *options]
    return CliRunner().invoke(scorestream, [*map(str, arguments)], catch_exceptions=False)


def lines(table, *options, card=CARD):
    output = score(table, "--format", "jsonl", *options, card=card).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def save(tmp_path):
    def save(content, name="applicants.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


def test_a_line_holds_the_id_the_decision_and_the_outputs(save):
    assert lines(save(HEADER + "007,84000,12.5,96,mortgage,0\n")) == [
        {
            "application_id": "007",
            "score": 615,
            "raw_score": 615,
            "bad_probability": pytest.approx(1 / (1 + 20 * 2 ** (55 / 30)), abs=1e-4),
            "grade": "A",
            "outcome": "approve",
            "reasons": [{"code": "housing", "text": "Type of residence", "points": 5}],
            "outputs": {},
        }
    ]


def test_every_format_gives_the_same_results(tmp_path):
    typed = pyarrow.csv.read_csv(CARD / "applicants.csv")
    pyarrow.parquet.write_table(typed, tmp_path / "in.parquet")
    for name in ["in.xlsx", "in.jsonl"]:
        with write_table(tmp_path / name, typed.column_names) as writer:
            writer.write_batch(typed.to_batches()[0])
    german = (CARD / "applicants.csv").read_text().replace(",", ";").replace(".", ",")
    (tmp_path / "in.txt").write_text("Anträge\n\n" + german.upper(), "utf-16")
    for table in tmp_path.iterdir():
        assert lines(table) == lines(CARD / "applicants.csv"), table
        assert score(table).stdout == score(CARD / "applicants.csv").stdout, table


def test_a_bad_row_is_reported_in_its_place_without_its_values(save):
    table = save(f"{HEADER}A,{BEST}B,secret,1,1,own,0\n\nC,secret\nD,{BEST}")
    result = score(table, "--format", "jsonl")
    first, invalid, ragged, last = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, first["score"], last["score"]) == (1, 620, 620)
    assert set(invalid) == {"application_id", "error"}
    assert invalid["error"].items() >= {"field": "annual_income", "line": 3}.items()
    assert ragged["error"].items() >= {"code": "invalid_row", "line": 5}.items()
    assert "Scored 2 of 4 rows; 2 in error" in result.stderr
    assert "secret" not in result.output


def test_a_row_that_cannot_be_read_gets_no_score_in_csv(save):
    output = score(save(f"{HEADER}A,{BEST}C,1\n")).stdout
    good, ragged = csv.DictReader(io.StringIO(output))
    assert (good["score"], good["error"]) == ("620", "")
    assert [name for name, cell in ragged.items() if cell] == ["error"]


def test_an_ambiguous_number_is_an_error_until_the_mark_is_given(save):
    table = save(HEADER.replace(",", ";") + "A;84.000;12;96;own;0\n")
    assert "--decimal" in lines(table)[0]["error"]["message"]
    assert lines(table, "--decimal", "comma")[0]["score"] == 620
    assert lines(table, "--decimal", "point")[0]["score"] == 620 - 45


def test_a_table_without_a_used_column_is_refused_and_writes_nothing(save, tmp_path):
    table = save(HEADER.replace("housing", "home") + f"A,{BEST}")
    with pytest.raises(ScorestreamError, match="has no column housing"):
        score(table, "--output", tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == [table]


def test_a_key_that_no_line_has_is_missing_and_is_pointed_out(save):
    result = score(save('{"annual_income": 84000, "bankruptcies": 0}\n', "in.jsonl"))
    assert result.exit_code == 0
    assert "no line has debt_to_income, housing, months_employed" in result.stderr


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl"])
def test_the_name_of_the_output_chooses_its_format(name, tmp_path):
    result = score(CARD / "applicants.csv", "--output", tmp_path / name, "--keep", "housing")
    written = read_table(tmp_path / name).read(["housing", "score"]).to_pylist()
    assert (result.stdout, written[0]) == ("", {"housing": "own", "score": "620"})
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


def test_sample_rows_that_cannot_be_scored_are_pointed_out(save):
    sample = save(f"{HEADER}A,{BEST}B,plenty,12.5,96,own,0\n", "past.csv")
    result = score(CARD / "applicants.csv", "--sample", sample)
    assert "the sample: 1 of its 2 rows could not be scored" in result.stderr


def test_a_card_without_inputs_scores_every_row(save, tmp_path):
    card = scorecard(characteristic((ALWAYS, 500))).replace("SCHEMA", "<MiningSchema/>")
    save(pmml(card).decode(), "model.pmml")
    save("", "model.toml")
    table = save("a,b\n1,2\n3,4\n")
    assert [line["score"] for line in lines(table, card=tmp_path)] == [500, 500]
    assert score(table, card=tmp_path).stdout.count("500,500") == 2


def test_declines_without_a_reason_are_pointed_out(save, tmp_path):
    points = characteristic((when("x", "lessThan", 5), 10), (ALWAYS, 30), code="X", baseline=30)
    save(pmml(scorecard(points)).decode(), "model.pmml")
    save("[policy]\ndecline_at_or_below = 30\n", "model.toml")
    result = score(save("x\n1\n9\n8\nplenty\n"), card=tmp_path)
    assert "declines without a reason: 2;" in result.stderr
    assert "without a reason" not in score(CARD / "applicants.csv").stderr


def test_an_id_cannot_become_a_formula(save):
    output = score(save(f"{HEADER}=cmd(),{BEST}")).stdout
    assert next(csv.DictReader(io.StringIO(output)))["application_id"] == "'=cmd()"


def test_the_output_may_not_replace_the_input(save):
    table = save(HEADER)
    with pytest.raises(ScorestreamError, match="which is an input"):
        score(table, "--output", table)


def test_a_table_without_rows_gives_a_header(save):
    result = score(save(HEADER))
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 1)


def test_the_real_command_gives_the_expected_decisions_on_real_loans():
    club = shared("lending-club")
    options = ["--config", club / "model.toml", "--sample", club / "applications.csv"]
    result = run(
        "score", club / "model.pmml", club / "applications.csv", *options, "--format=jsonl"
    )
    with gzip.open(club / "expected.jsonl.gz") as file:
        expected = [json.loads(line) for line in file]
    for line, wanted in zip(map(json.loads, result.stdout.splitlines()), expected, strict=True):
        assert line["application_id"] == wanted["application_id"]
        assert line["score"] == pytest.approx(wanted["score"], abs=1e-6)
        assert line["outcome"] == wanted["outcome"]
        assert [reason["code"] for reason in line["reasons"]] == wanted["reasons"]


def test_a_scored_batch_is_freed_without_waiting_for_the_collector(tmp_path):
    model = load(*workload.write_scorecard(tmp_path))
    applicants = workload.applicants(10)
    model.score_batch(applicants, outputs=True)
    gc.collect()
    model.score_batch(applicants, outputs=True)
    assert gc.collect() == 0
