"""Every model of the outside test data, through the command, from JSON Lines and from CSV."""

import csv
import json

import pytest
from click.testing import CliRunner

from scorestream.errors import ScorestreamError
from scorestream.scoring import load
from scorestream_cli.main import scorestream
from tests.pmml.test_dates_and_text import applying
from tests.support import DATA, shared_folders

CORPUS = shared_folders("pmml/*/*/model.pmml")
EDGES = [json.loads(line) for line in (DATA / "edge-cases.jsonl").read_text().splitlines()]


def score(model, table, *options):
    arguments = ["score", str(model), str(table), "--format", "jsonl", *map(str, options)]
    result = CliRunner().invoke(scorestream, arguments, catch_exceptions=False)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == any("error" in line for line in lines)
    return lines


def as_json_lines(folder, cases):
    path = folder / "cases.jsonl"
    path.write_text("".join(json.dumps(case["input"]) + "\n" for case in cases))
    return path


def as_csv(folder, cases):
    names = dict.fromkeys(name for case in cases for name in case["input"])
    with (folder / "cases.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["application_id", *names])
        writer.writeheader()
        writer.writerows({"application_id": n} | case["input"] for n, case in enumerate(cases))
    return folder / "cases.csv"


def assert_answers(lines, cases, tolerance=1e-9):
    for line, case in zip(lines, cases, strict=True):
        assert ("error" in line) == ("error" in case), (line, case)
        if "raw_score" in case:
            assert line["raw_score"] == pytest.approx(case["raw_score"], abs=tolerance), case
        if "reasons" in case:
            reasons = [[reason["code"], reason["points"]] for reason in line["reasons"] or []]
            assert reasons == [pytest.approx(r, abs=1e-9) for r in (case["reasons"] or [])[:4]]
        for name, value in case.get("outputs", {}).items():
            assert line["outputs"][name] == pytest.approx(value, abs=tolerance), case


@pytest.mark.parametrize("save", [as_json_lines, as_csv])
@pytest.mark.parametrize("folder", CORPUS)
def test_a_model_from_another_tool_gives_its_answers(folder, save, tmp_path):
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]
    if save is as_csv:
        # A table cannot tell empty text from a missing value, or a row of them from no features.
        cases = [case for case in cases if case["input"] and "" not in case["input"].values()]
    options = ["--config", folder / "model.toml"] if (folder / "model.toml").exists() else []
    lines = score(folder / "model.pmml", save(tmp_path, cases), *options)
    assert_answers(lines, cases, 1e-5 if folder.name.startswith("ensemble") else 1e-9)


@pytest.mark.parametrize("edge", EDGES, ids=lambda edge: edge["name"])
def test_an_edge_case_gives_its_answers_or_is_refused(edge, tmp_path):
    model = tmp_path / "model.pmml"
    model.write_text(edge["pmml"])
    table = as_json_lines(tmp_path, edge.get("cases", []))
    if edge.get("refused"):
        with pytest.raises(ScorestreamError):
            score(model, table)
    else:
        assert_answers(score(model, table), edge["cases"])


@pytest.mark.parametrize(
    ("name", "output_field", "member", "expected"),
    [
        ("date-field", None, "raw_score", [0.36008390326226586]),
        ("replace-function", None, "raw_score", [0.3452465393936808]),
        ("code-written-as-float", None, "score", [570, 550, 555, 570]),
        ("calibration-in-output", "pd_calibrated", "score", [577, 554]),
        ("points-in-output", "score", "score", [679.4859646201869, 575]),
    ],
)
def test_a_case_gives_its_answers_by_the_command_and_row_by_row(
    name, output_field, member, expected, tmp_path
):
    folder = DATA / "cases" / name
    given = folder / "model.toml"
    settings = given.read_text() if given.exists() else "[scaling]\n"
    config = tmp_path / "model.toml"
    config.write_text(settings + (f'output_field = "{output_field}"' if output_field else ""))
    lines = score(folder / "model.pmml", folder / "rows.csv", "--config", config)
    assert [line[member] for line in lines] == pytest.approx(expected)
    model = load(folder / "model.pmml", config)
    rows = list(csv.DictReader((folder / "rows.csv").read_text().splitlines()))
    for results in (map(model.score, rows), model.results(model.score_records(rows))):
        assert [getattr(result, member) for result in results] == pytest.approx(expected)


def test_margins_are_refused_as_probabilities():
    folder = DATA / "cases" / "spark-svm-margin"
    with pytest.raises(ScorestreamError, match="margins and not probabilities"):
        score(folder / "model.pmml", folder / "rows.csv", "--config", folder / "model.toml")


def test_an_older_boosted_model_has_reasons_by_the_command_and_row_by_row():
    folder = DATA / "cases" / "older-gbm-no-reasons"
    pmml, config, table = (folder / name for name in ("model.pmml", "model.toml", "rows.csv"))
    expected = [[], [], ["debt"], ["debt"]]
    lines = score(pmml, table, "--config", config, "--sample", table)
    assert [[reason["code"] for reason in line["reasons"]] for line in lines] == expected
    model = load(pmml, config, table)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    for results in (map(model.score, rows), model.results(model.score_records(rows))):
        assert [[reason.code for reason in result.reasons] for result in results] == expected


def test_a_file_may_spell_a_date_input_in_any_way_that_cannot_be_mistaken(tmp_path):
    model = tmp_path / "model.pmml"
    model.write_bytes(applying("dateDaysSinceYear", 2020, x="date").definition.pmml)
    readable = ["2020-03-01", "1 Mar 2020", "01.03.2020", "01MAR2020", "March 1, 2020 23:30-05:00"]
    cases = [{"input": {"x": text}} for text in [*readable, "01/03/2020", "01-Mar-65"]]
    *lines, ambiguous, no_century = score(model, as_csv(tmp_path, cases))
    assert [line["score"] for line in lines] == [31 + 29] * len(readable)
    assert "its day or its month first" in ambiguous["error"]["message"]
    assert no_century["error"]["code"] == "invalid_value"
