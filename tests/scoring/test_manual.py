"""The examples of the manual's pages on models, policy and Python."""

import csv
import io
import re
import tomllib

import pytest
from click.testing import CliRunner

from scorestream.scoring import amend, build, load
from scorestream.scoring.config import read_config, to_config
from scorestream_cli.main import scorestream
from tests.support import ROOT, cards

EXAMPLES = ROOT / "examples"
APPLICATION_CARD = EXAMPLES / "application/model.pmml"


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_first_policy_is_the_example_and_decides_as_the_table_says(monkeypatch):
    shown = tomllib.loads(blocks("policy.md", "toml")[0])
    example = tomllib.loads((EXAMPLES / "policy/model.toml").read_text())
    assert shown == {section: example[section] for section in shown}
    monkeypatch.chdir(EXAMPLES)
    commands = blocks("policy.md", "sh")[0].splitlines()
    checked, scored = (CliRunner().invoke(scorestream, line.split()[1:]) for line in commands)
    assert (checked.exit_code, scored.exit_code) == (0, 0)
    columns = "application_id", "outcome", "reason_1", "offer_limit"
    rows = [[row[name] for name in columns] for row in csv.DictReader(io.StringIO(scored.stdout))]
    table = re.findall(r"^\| P\d.*", page("policy.md"), re.MULTILINE)
    assert rows == [[cell.strip() for cell in line.split("|")[1:5]] for line in table]


def test_the_rules_and_values_work():
    rules, values = blocks("policy.md", "toml")[1:]
    model = build(APPLICATION_CARD.read_bytes(), to_config(tomllib.loads(values + rules)))
    features = {"annual_income": 60_000, "months_employed": 2, "housing": "rent", "term": 60}
    explanation = model.explain(features | {"Monthly debts": 2100, "bankruptcies": 1})
    assert [rule.code for rule in explanation.rules] == ["bankruptcy", "new_job"]
    assert (explanation.values["debt_ratio"], explanation.values["stretched"]) == (0.42, True)


def test_each_amendment_makes_another_version():
    model = load(APPLICATION_CARD, EXAMPLES / "policy/model.toml")
    settings = re.findall(r"^\| `([a-z_.]+=[^`]*)`", page("policy.md"), re.MULTILINE)
    assert len({amend(model, [setting]).definition.digest for setting in settings}) == 4


@pytest.mark.parametrize("text", blocks("models.md", "toml"))
def test_the_settings_are_valid(text, tmp_path):
    (tmp_path / "model.toml").write_text(text)
    assert read_config(tmp_path / "model.toml").reasons


def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "card.pmml").write_bytes(cards.pmml(income="annual_inc"))
    (tmp_path / "model.toml").write_text(cards.toml())
    for name in ("past.csv", "applicants.csv"):
        (tmp_path / name).write_text("annual_inc,home\n20000,own\n50000,\n")
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert capsys.readouterr().out == "570.0 approve ['home']\ninvalid_value annual_inc\n"
    assert names["scored"]["score"].tolist() == [550, 570]
