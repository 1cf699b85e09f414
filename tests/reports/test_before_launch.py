"""Validation, fairness and backtests on a file, with a card that can be worked out by hand."""

import numpy as np
import pytest
from msgspec.structs import replace

from scorestream.errors import ScorestreamError
from scorestream.reports import ScoreCounts
from scorestream.reports.statistics.intervals import gini_estimate
from scorestream.reports.verdict import check_outcomes
from tests.support.cards import card, pmml, toml
from tests.support.report_commands import figures, invoke, table

BAD = ["--target", "status", "--bad", "bad"]
# The scores 530, 550, 570 and 590, at which the scale promises good odds of 2, 4, 8 and 16 to 1.
APPLICANTS = [(20_000, "rent"), (20_000, "own"), (50_000, "rent"), (50_000, "own")]
AS_PROMISED = [510, 306, 170, 90]
SIZE = 1530
SCALE = "[scaling]\nbase_score = 530\ngood_odds = '2:1'\npdo = 20\n"


def loans(bads, *more, size=SIZE):
    return [
        (*applicant, "bad" if row < count else "good", *more)
        for applicant, count in zip(APPLICANTS, bads, strict=True)
        for row in range(size)
    ]


def model_files(folder, cutoff=540):
    (folder / "card.pmml").write_bytes(pmml())
    (folder / f"{cutoff}.toml").write_text(toml(cutoff, SCALE))
    return [folder / "card.pmml", "--config", folder / f"{cutoff}.toml"]


def validation(folder, rows, *options, header="income,home,status", status=0):
    path = table(folder / "later.csv", header, rows)
    sample = table(folder / "sample.csv", "income,home", APPLICANTS * 200)
    model = [*model_files(folder), "--sample", sample]
    return figures("report", "validation", *model, path, *BAD, *options, status=status)


def levels(verdict):
    return {check["subject"]: check["level"] for check in verdict["checks"]}


def test_a_model_that_keeps_its_promises_passes(tmp_path):
    report = validation(tmp_path, loans(AS_PROMISED))
    assert levels(report["verdict"]) == dict.fromkeys(
        ["ranking", "calibration", "stability"], "pass"
    )
    whole = report["whole"]
    assert whole["calibration"]["value"] == pytest.approx(1)
    assert [band["expected_bads"] for band in whole["bands"]] == pytest.approx(AS_PROMISED)
    assert whole["gini"]["low"] < whole["gini"]["value"] < whole["gini"]["high"]


@pytest.mark.parametrize(
    ("rows", "failing"),
    [
        (loans(AS_PROMISED[::-1]), "ranking"),
        (loans([269] * 4), "ranking"),
        (loans([3 * bads for bads in AS_PROMISED]), "calibration"),
        (loans(AS_PROMISED) + loans(AS_PROMISED)[:SIZE] * 5, "stability"),
    ],
    ids=["backwards", "no ranking", "three times the bads", "another population"],
)
def test_any_one_failing_check_is_the_verdict(tmp_path, rows, failing):
    verdict = validation(tmp_path, rows, status=1)["verdict"]
    assert [subject for subject, level in levels(verdict).items() if level == "act"] == [failing]


def test_a_few_loans_are_never_a_pass(tmp_path):
    assert validation(tmp_path, loans([3, 2, 1, 1], size=10))["verdict"]["level"] != "pass"


def test_dates_become_periods_and_one_bad_period_fails_the_model(tmp_path, page):
    rows = loans(AS_PROMISED, "31/01/2026") * 3 + loans(AS_PROMISED[::-1], "01/02/2026")
    header = "income,home,status,issued"
    report = validation(tmp_path, rows, "--by", "issued", header=header, status=1)
    assert [(each["name"], each["verdict"]["level"]) for each in report["segments"]] == [
        ("2026-01", "pass"),
        ("2026-02", "act"),
    ]
    output = ["--by", "issued", "-o", tmp_path / "report.html"]
    validation(tmp_path, rows, *output, header=header, status=1)
    page.goto((tmp_path / "report.html").as_uri())
    assert "2026-02 (ranking)" in page.inner_text("p.bad")
    with pytest.raises(ScorestreamError, match="issued: the date may have its day or its month"):
        validation(tmp_path, loans(AS_PROMISED, "01/02/2026"), "--by", "issued", header=header)


def test_ginis_interval_covers_the_truth_95_times_in_100():
    random = np.random.default_rng(1)
    # Two normal distributions one deviation apart have an AUC of 0.76025.
    bad = np.arange(300) < 60
    estimates = [gini_estimate(ScoreCounts.of(random.normal(1.0 - bad), bad)) for _ in range(400)]
    assert 0.92 < np.mean([each.low < 2 * 0.76025 - 1 < each.high for each in estimates]) < 0.98


@pytest.mark.parametrize(("declines", "level"), [(140, "pass"), (200, "look"), (410, "act")])
def test_a_change_in_the_decline_rate_is_judged(declines, level):
    def tally(declined):
        return replace(
            card().empty_tally(), volume=1000, outcomes=[1000 - declined, 0, declined, 0]
        )

    assert check_outcomes(tally(130), tally(declines)).level == level


def test_dropping_the_characteristic_behind_a_gap_closes_it(tmp_path):
    # Only income approves. Half of each group own their home; 60% and 30% have a high income.
    rows = [
        (
            50_000 if row < high else 20_000,
            ["own", "rent"][row % 2],
            group,
            ["bad", "good"][row < high],
        )
        for group, high in (("north", 60), ("south", 30))
        for row in range(100)
    ]
    path = table(tmp_path / "loans.csv", "income,home,region,status", [*rows, (1, "own", "NA", "")])
    command = ["report", "fairness", *model_files(tmp_path), "--file", path, "--column", "region"]
    report = figures(*command, *BAD)
    assert [(g["name"], g["impact_ratio"]) for g in report["groups"]] == [
        ("north", 1),
        ("south", 0.5),
    ]
    without = [
        (e["characteristic"], e["impact_ratios"]["south"], e["gini"]) for e in report["without"]
    ]
    assert without == [(None, 0.5, 1), ("income", 1, pytest.approx(0)), ("home", 0.5, 1)]
    assert "Dropping a characteristic" in invoke(*command).stdout


def test_a_backtest_on_a_file_shows_the_bad_rate_of_those_swapped_out(tmp_path):
    (tmp_path / "live.pmml").write_bytes(pmml())
    path = table(tmp_path / "loans.csv", "income,home,status", loans(AS_PROMISED))
    command = ["model", "backtest", *model_files(tmp_path), "--against", tmp_path / "live.pmml"]
    groups = figures(*command, "--file", path, *BAD)["swap_groups"]
    assert [(g["name"], g["bads"], g["bad_rate"]) for g in groups if g["applications"]] == [
        ("Newly approved", 260, 260 / 3060),
        ("Approved by neither", 816, 816 / 3060),
    ]


def test_dropping_a_characteristic_approves_nobody_whom_a_rule_declines(tmp_path):
    groups = [(50_000, "own", 0, "M"), (50_000, "rent", 0, "M"), (20_000, "own", 0, "F")]
    rows = [*groups, (20_000, "own", 1, "F")] * 100
    path = table(tmp_path / "loans.csv", "income,home,bankrupt,sex", rows)
    card_file, option, config = model_files(tmp_path)
    rule = 'field = "bankrupt"\noperator = "equal"\nvalue = 1\noutcome = "decline"\ncode = "home"'
    config.write_text(f"{config.read_text()}\n[[policy.rules]]\n{rule}\n")
    options = ["--file", path, "--column", "sex", "--reference", "M"]

    report = figures("report", "fairness", card_file, option, config, *options)

    ratios = {each["characteristic"]: each["impact_ratios"]["F"] for each in report["without"]}
    assert ratios["income"] == 1
