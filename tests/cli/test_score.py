import csv
import gc
import gzip
import io
import json
import signal
import stat
import subprocess
import sys
import time

import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from benchmarks import workload
from scorestream.errors import ScorestreamError
from scorestream.scoring import load
from scorestream.tables import read_table, write_table
from scorestream_cli.main import scorestream
from tests.support import ROOT, cards, environment, run, shared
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

    def garbage_of_a_batch():
        gc.collect()
        model.score_batch(applicants, outputs=True)
        return gc.collect()

    # A cycle of ours would show every time. Other threads' garbage shows only now and then.
    assert any(garbage_of_a_batch() == 0 for _ in range(5))


def case_scores(name, table="rows.csv", *options):
    """Each row's score, or its error, under the model of one of the small cases."""
    folder = ROOT / "tests" / "data" / "cases" / name
    arguments = ["score", folder / "model.pmml", folder / table, "--format=jsonl", *options]
    result = CliRunner().invoke(scorestream, [*map(str, arguments)], catch_exceptions=False)
    found = map(json.loads, result.stdout.splitlines())
    return [line["error"]["message"] if "error" in line else line["score"] for line in found]


def test_a_code_that_pandas_wrote_as_a_float_is_its_category():
    assert case_scores("code-written-as-float") == [570, 550, 555, 570]


def test_markers_among_numbers_are_missing():
    assert case_scores("r-na-in-number") == [535] * 5


def test_padded_totals_and_headings_are_errors_in_their_place():
    total, heading = "is a row of totals", "is a heading or a note, not an applicant"
    assert case_scores("padded-footer-scored") == [
        540,
        f"line 3 {total}",
        f"line 4 {total}",
        505,
        f"line 6 {heading}",
        540,
    ]


def test_a_percentage_is_its_number():
    assert case_scores("percent-sign", "loans.csv")[:2] == [540, 505]


def save_card(save, *attributes, **fields):
    save(pmml(scorecard(characteristic(*attributes)), **fields).decode(), "model.pmml")
    return save("", "model.toml").parent


def test_a_percentage_is_refused_where_the_model_expects_a_fraction(save):
    card = save_card(save, (when("x", "lessThan", 0.5), 10), (ALWAYS, 30))
    percentage, fraction = lines(save("x\n25%\n0.25\n"), card=card)
    assert "the model expects a fraction" in percentage["error"]["message"]
    assert fraction["score"] == 10


def test_na_in_text_is_a_null_unless_it_is_a_category(save):
    table = save("x\nNA\nnone\n")
    missing = (when("x", "isMissing"), 1)
    card = save_card(save, missing, (when("x", "equal", "EU"), 2), (ALWAYS, 3), x="string")
    assert [line["score"] for line in lines(table, card=card)] == [1, 3]
    assert "NA in x was read as missing" in score(table, card=card).stderr
    assert [line["score"] for line in lines(table, "--missing", "", card=card)] == [3, 3]
    assert [line["score"] for line in lines(table, "--missing", "None", card=card)] == [1, 1]
    card = save_card(save, missing, (when("x", "equal", "NA"), 2), (ALWAYS, 3), x="string")
    assert [line["score"] for line in lines(table, card=card)] == [2, 3]


def test_an_unknown_category_under_a_guessed_code_page_is_no_catch_all(save, tmp_path):
    card = save_card(save, (when("x", "equal", "Łódź"), 2), (ALWAYS, 3), x="string")
    table = tmp_path / "t.csv"
    table.write_bytes("x\nLisbon\nKraków\n".encode("cp1250"))
    plain, accented = lines(table, card=card)
    assert plain["score"] == 3
    assert "may be garbled; give --charset" in accented["error"]["message"]
    assert [line["score"] for line in lines(table, "--charset", "cp1250", card=card)] == [3, 3]


def test_parquet_results_have_their_types(save, tmp_path):
    score(save(f"{HEADER}A,{BEST}C,1\n"), "--output", tmp_path / "out.parquet")
    written = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert written["score"].to_pylist() == [620.0, None]
    assert written["outcome"].to_pylist() == ["approve", None]


@pytest.mark.parametrize(("stop", "name"), [(signal.SIGTERM, "o.xlsx"), (signal.SIGINT, "o.csv")])
def test_a_stopped_run_leaves_no_applicant_in_any_file(save, tmp_path, stop, name):
    table = save(HEADER + f"A,{BEST}" * 1_000_000)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "scorestream_cli", "score", CARD / "model.pmml", table]
    with subprocess.Popen(
        [*command, "-o", scratch / name],
        env=environment({"TMPDIR": str(scratch)}),
        # A shell starts a background job with Ctrl-C ignored, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(
            path.is_file() and path.stat().st_size for path in scratch.rglob("*")
        ):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode == 128 + stop
    assert list(scratch.iterdir()) == []


def test_only_the_chosen_results_are_written_and_errors_still_show(save):
    table = save(f"{HEADER}A,84000,12.5,96,mortgage,0\n")
    output = score(table, "--only", "score", "--only", "reason_1").stdout
    assert output == "application_id,score,reason_1,error\nA,615,housing,\n"
    with pytest.raises(ScorestreamError, match="no result points; there are score, raw_score"):
        score(table, "--only", "points")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_the_offer_and_the_other_cards_are_in_every_format(save, tmp_path, suffix):
    model = cards.lending_policy()
    for name, content in model.files().items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    table = save(",".join(cards.APPROVED) + "\n" + ",".join(map(str, cards.APPROVED.values())))
    score(table, "--output", tmp_path / f"out.{suffix}", card=tmp_path)
    (written,) = next(read_table(tmp_path / f"out.{suffix}").rows()).records()
    expected = model.score(cards.APPROVED)
    if suffix == "jsonl":
        found = written["offer"]["limit"], written["cards"]["fraud"]["score"]
    else:
        found = float(written["offer_limit"]), float(written["fraud_score"])
    assert found == (expected.offer["limit"], expected.cards["fraud"].score)


def test_it_says_whether_the_result_is_an_output_field(save, tmp_path):
    case = ROOT / "tests" / "data" / "cases" / "calibration-in-output"
    assert "and not the Output field pd_calibrated" in score(case / "rows.csv", card=case).stderr
    save((case / "model.pmml").read_text(), "model.pmml")
    save((case / "model.toml").read_text() + 'output_field = "pd_calibrated"\n', "model.toml")
    assert [line["score"] for line in lines(case / "rows.csv", card=tmp_path)] == [577, 554]
    assert "from the Output field pd_calibrated" in score(case / "rows.csv", card=tmp_path).stderr
