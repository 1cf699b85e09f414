"""Each points table goes from import to a letter, with no edit but its wording and cut-offs."""

import json
import re

import pytest

from scorestream.scoring import load
from tests.support import ROOT
from tests.support.office import Office

TABLES = ROOT / "tests" / "data" / "points-tables"
WORDINGS = ["Level of income", "Length of employment", "Type of residence", "Recent late payments"]


def fill_in(template, cut_off):
    """Do what the comments in an imported model.toml ask."""
    text = template.replace("# [policy]", "[policy]").replace("# [reasons]", "[reasons]")
    text = text.replace("# decline_at_or_below =", f"decline_at_or_below = {cut_off}")
    wordings = iter(WORDINGS)
    return re.sub(r'(?m)^# (.+) = ""$', lambda line: f'{line[1]} = "{next(wordings)}"', text)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in TABLES.glob("*/cases.jsonl")))
def test_from_a_points_table_to_a_letter(name, tmp_path):
    folder = TABLES / name
    options = (folder / "options").read_text().split() if (folder / "options").exists() else []
    cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    complete = [
        case for case in cases if "error" not in case and None not in case["input"].values()
    ]
    worst = min(complete, key=lambda case: case["raw_score"])
    office = Office(tmp_path)

    office("model import", next(folder.glob("table.*")), "--out", "card", *options)
    settings = tmp_path / "card" / "model.toml"
    settings.write_text(fill_in(settings.read_text(), worst["raw_score"] + 0.01))
    office("model register loan card/model.pmml --config card/model.toml")
    office("model approve loan@1 --reason Validated")
    office("model deploy loan@1 --reason Launch")
    office.decide(
        {"event_id": "e", "application_id": "A1", "model": "loan", "features": worst["input"]}
    )

    assert office.sql("SELECT score, outcome FROM audit_log") == [
        (pytest.approx(worst["raw_score"]), "decline")
    ]
    first_reason = load(tmp_path / "card" / "model.pmml", settings).score(worst["input"]).reasons[0]
    assert first_reason.text in office("notice issue A1").stdout
