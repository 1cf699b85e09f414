"""What `model check` finds in rules, wording and fields."""

import json

import pyarrow as pa
import pytest
from click.testing import CliRunner

from scorestream.scoring import FailedCheck, check, require_registrable
from scorestream_cli.main import scorestream
from tests.support import cards
from tests.support.pmml import ALWAYS, characteristic, linear, model_of, pmml, scorecard, when

SCORE_IS_X = pmml(linear(x=1), x="double", y="double")
SAMPLE = pa.table({"x": [1, 2, 3, 4], "y": [1, 0, 1, 1], "flag": [0, 0, 1, None]})


def findings(model, severity):
    return [finding.code for finding in check(model) if finding.severity == severity]


def ruled(rule, sample=None, **settings):
    rule = {"when": rule} if isinstance(rule, str) else rule
    policy = {"rules": [rule | {"outcome": "refer", "code": "r"}]}
    return model_of(SCORE_IS_X, sample, policy=policy, **settings)


def field_rule(field):
    return {"field": field, "operator": "greaterThan", "value": 0}


@pytest.mark.parametrize(
    ("rule", "fired", "unknown"), [("x / y > 2", 2, 1), (field_rule("flag"), 1, 1)]
)
def test_each_rule_is_counted_on_the_sample(rule, fired, unknown):
    (count,) = ruled(rule, SAMPLE).config.reference.rules
    assert (count.fired, count.unknown) == (fired, unknown)


@pytest.mark.parametrize(
    ("rule", "sample", "errors", "warning"),
    [
        ("flagg > 0", SAMPLE, ["unknown_field"], None),
        (field_rule("flagg"), SAMPLE, ["unknown_field"], None),
        (field_rule("x / y"), SAMPLE, ["unknown_field"], None),
        (field_rule("x / y"), None, ["unknown_field"], None),
        (field_rule("x-ray"), None, [], None),
        ("flagg > 0", None, [], "unchecked_field"),
        ("x > 100", SAMPLE, [], "rule_never_fires"),
        ("flag > 0", SAMPLE, [], "rule_unknown"),
    ],
)
def test_a_rule_that_would_not_work_is_found(rule, sample, errors, warning):
    model = ruled(rule, sample)
    assert findings(model, "error") == errors
    assert [code for code in findings(model, "warning") if code != "no_wording"] == (
        [warning] if warning else []
    )


def test_the_command_shows_how_often_each_rule_fires(tmp_path):
    for path, content in cards.lending_policy().files().items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    (tmp_path / "past.csv").write_text(
        "Income;home;payment;amount\n60000;own;500;1\n60000;rent;2500,5;1\n0;own;5;1\n9000;own;5;1\n"
    )
    files = [f"{tmp_path}/model.pmml", "--config", f"{tmp_path}/model.toml"]
    command = ["model", "check", *files, "--sample", f"{tmp_path}/past.csv"]
    result = CliRunner().invoke(scorestream, command)
    assert result.exit_code == 0, result.output
    assert "affordability debt_ratio > 0.4 1 (25.0%) 1 (25.0%)" in " ".join(result.stdout.split())
    rules = json.loads(CliRunner().invoke(scorestream, [*command, "--json"]).stdout)["rules"]
    assert [(rule["code"], rule["fired"]) for rule in rules] == [("affordability", 1)]


@pytest.mark.parametrize(
    ("code", "text", "is_fit"),
    [
        ("income", "TODO", False),
        ("income", "tbd.", False),
        ("income", "Level of income (TODO: ask legal)", False),
        ("income", "...", False),
        ("income", "income", False),
        ("annual_inc", "Annual_Inc", False),
        ("annual_inc", "Low annual_inc", False),
        ("RC1", "RC1", False),
        ("dti", "DTI", False),
        ("income", "Did not achieve a qualifying score", False),
        ("income", "You did not meet our internal standards", False),
        ("income", "Score too low", False),
        ("bankruptcy", "Bankruptcy", True),
        ("annual_income", "Annual income", True),
        ("fico", "Credit bureau score is too low", True),
        ("income", "Todo el ingreso es variable", True),
        ("income", "Income does not meet our minimum of $15,000", True),
    ],
)
def test_wording_must_be_fit_to_send(code, text, is_fit):
    rule = field_rule("y") | {"outcome": "decline", "code": code}
    model = model_of(SCORE_IS_X, policy={"rules": [rule]}, reasons={code: text})
    assert findings(model, "error") == ([] if is_fit else ["unfit_wording"])


def test_a_formula_rule_and_an_offer_need_wording():
    model = cards.lending_policy(cards.LENDING_POLICY[cards.LENDING_POLICY.index("[grades]") :])
    with pytest.raises(FailedCheck, match="no wording for affordability, amount_requested"):
        require_registrable(model)


@pytest.mark.parametrize(
    "rule", [field_rule("receives_public_assistance"), "SEX == 'F' and x > 1", "missing(Religion)"]
)
def test_no_rule_may_read_a_protected_field(rule):
    assert findings(ruled(rule), "error") == ["protected_field"]


def test_a_misleading_name_can_be_declared_with_a_reason_that_the_checker_sees():
    model = ruled("race_count > 3", fields={"not_protected": {"race_count": "Retries of the form"}})
    assert findings(model, "error") == []
    assert any("Retries of the form" in finding.message for finding in check(model))


@pytest.mark.parametrize(("early", "errors"), [(5, ["age_rule"]), (15, [])])
@pytest.mark.parametrize("year", [50, 1950])
def test_a_year_of_birth_may_not_count_against_the_old(year, early, errors):
    bands = characteristic((when("YOB", "lessThan", year), early), (ALWAYS, 10))
    model = model_of(pmml(scorecard(bands), YOB="double"), policy={"refer_at_or_below": 7})
    assert findings(model, "error") == errors


@pytest.mark.parametrize(
    ("formula", "errors"),
    [
        ("age < 21 and x > 5", []),
        ("age > 70 and x > 5", ["age_rule"]),
        ("yob < 1950", ["age_rule"]),
    ],
)
def test_a_formula_may_not_turn_away_the_old(formula, errors):
    assert findings(ruled(formula), "error") == errors


@pytest.mark.parametrize(
    "settings",
    [
        {"policy": {"optional_inputs": ["z"]}},
        {"fields": {"fixed": ["z"]}},
        {"fields": {"special_codes": {"z": [98]}}},
    ],
)
def test_a_setting_that_names_no_input_is_an_error(settings):
    assert findings(model_of(SCORE_IS_X, **settings), "error") == ["unknown_field"]


def test_a_result_in_an_output_field_must_be_chosen():
    doubled = '<Apply function="*"><FieldRef field="own"/><Constant>2</Constant></Apply>'
    outputs = (
        '<Output><OutputField name="own" dataType="double" feature="predictedValue"/>'
        f'<OutputField name="final" dataType="double" feature="transformedValue">{doubled}'
        "</OutputField></Output>"
    )
    document = pmml(linear(extra=outputs, x=1))
    assert findings(model_of(document), "error") == ["output_field"]
    chosen = model_of(document, scaling={"output_field": "final"})
    assert (findings(chosen, "error"), chosen.score({"x": 4}).score) == ([], 8)
