import csv
import io

import pytest
from click.testing import CliRunner

from scorestream.scoring import check, load
from scorestream_cli.main import scorestream
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
COMMANDS = {
    line.split()[3].split("/")[0]: line.split()[1:]
    for line in (EXAMPLES / "README.md").read_text().splitlines()
    if line.startswith("scorestream ")
}
# Each applicant's score, outcome and first reason.
DECISIONS = {
    "application": [
        (400 + 60 + 70 + 50 + 40, "approve", ""),
        (400 + 15 + 45 + 35 + 20, "refer", "annual_income"),
        (400 + 15 + 5 + 10 + 20, "decline", "debt_to_income"),
        (400 + 60 + 70 + 50 + 35, "decline", "bankruptcy"),
    ],
    "behaviour": [
        (500 + 90 + 110 + 50, "approve", ""),
        (500 + 60 + 45 + 30, "refer", "late_payments_12m"),
        (500 + 0 + 0 + 30, "decline", "late_payments_12m"),
    ],
    "collection": [
        (5 + 0 + 0, "approve", ""),
        (25 + 15 + 10, "refer", "days_past_due"),
        (50 + 30 + 20, "decline", "days_past_due"),
    ],
    # Log-odds of -5, -1 and 2.
    "fraud": [
        (7, "approve", ""),
        (269, "refer", "email_age_days"),
        (881, "decline", "applications_from_device"),
    ],
    "policy": [
        (620, "approve", ""),
        (620, "counteroffer", "amount_requested"),
        (620, "decline", "affordability"),
        (620, "decline", "applications_from_device"),
        (620, "refer", "affordability"),
    ],
}


@pytest.mark.parametrize("card", DECISIONS)
def test_the_readme_command_gives_these_decisions(card, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    result = CliRunner().invoke(scorestream, COMMANDS[card], catch_exceptions=False)
    rows = csv.DictReader(io.StringIO(result.stdout))
    decisions = [(float(row["score"]), row["outcome"], row["reason_1"]) for row in rows]
    assert (result.exit_code, decisions) == (0, DECISIONS[card])


@pytest.mark.parametrize("card", sorted(DECISIONS.keys() - {"policy"}))
def test_model_check_finds_nothing_in_the_card(card):
    folder = EXAMPLES / card
    sample = next(folder.glob("sample.csv"), None)
    findings = check(load(folder / "model.pmml", folder / "model.toml", sample))
    assert [str(finding) for finding in findings] == []
