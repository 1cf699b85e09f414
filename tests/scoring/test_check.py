"""`model check`."""

import json

import pyarrow as pa
import pytest
from click.testing import CliRunner

from scorestream.errors import ScorestreamError
from scorestream.scoring import check, load, protected_hint
from scorestream_cli.main import scorestream
from tests.support import run, shared
from tests.support.pmml import (
    ALWAYS,
    both,
    characteristic,
    linear,
    model_of,
    pmml,
    scorecard,
    segmented,
    when,
)

MISSING = when("x", "isMissing"), 0
CARD = pmml(scorecard(characteristic((when("x", "lessThan", 5), 10), (ALWAYS, 30))))


def found(model, code, severity=None, **options):
    findings = [f for f in check(model, **options) if f.code == code]
    assert severity is None or {f.severity for f in findings} <= {severity}
    return [finding.message for finding in findings]


def errors(model, **options):
    return [finding.code for finding in check(model, **options) if finding.severity == "error"]


def card(*attributes, kind="double", declared=""):
    return model_of(pmml(scorecard(characteristic(*attributes)), x=kind, declared={"x": declared}))


def test_a_gap_is_named_and_only_holds_values_that_can_occur():
    bands = MISSING, (when("x", "lessOrEqual", 18), 1), (when("x", "greaterOrEqual", 19), 2)
    assert found(card(*bands), "gap") == ["a gap: no attribute matches x > 18 and < 19"]
    assert check(card(*bands, kind="integer")) == []
    adults = '<Interval closure="closedOpen" leftMargin="19"/>'
    assert found(card(MISSING, bands[2], declared=adults), "gap") == []


def test_gaps_among_categories_and_for_missing_values():
    own = when("x", "equal", "own"), 1
    assert found(card(own, kind="string"), "gap") == [
        "a gap: no attribute matches x of any other value, when missing"
    ]


def test_a_segment_need_not_cover_what_it_never_sees():
    young = when("x", "lessThan", 25)
    model = model_of(pmml(segmented("selectFirst", (young, scorecard(characteristic((young, 1)))))))
    assert found(model, "gap") == ["a gap: no segment takes x >= 25, when missing"]


def test_overlaps_are_found_but_special_codes_and_catch_alls_are_none():
    special, low = (when("x", "equal", -9), 0), (when("x", "lessThan", 30), 1)
    middle = both(when("x", "greaterOrEqual", 20), when("x", "lessThan", 50)), 2
    model = card(special, low, middle, (ALWAYS, 3))
    assert found(model, "overlap") == ["attributes overlap for x >= 20 and < 30"]


def test_the_special_codes_that_optbinning_shadows_are_found():
    model = load(shared("pmml/corpus/optbinning-pdo/model.pmml"))
    assert found(model, "unreachable") == [
        "the attribute (-7, -9) can never match: an earlier one takes its values"
    ]


def test_every_unedited_export_may_be_registered():
    paths = list(shared("pmml/corpus").glob("*/model.pmml"))
    assert len(paths) > 20
    failing = {path: codes for path in paths if (codes := errors(load(path)))}
    # Pega's exports have two results, and model.toml must say which one counts.
    assert all("pega" in path.parent.name for path in failing)
    for path, codes in failing.items():
        chosen = model_of(path.read_bytes(), scaling={"output_field": "Normalized Score"})
        assert (codes, errors(chosen)) == (["output_field"], [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["no_reasons"]),
        ({"baselines": {"method": "max"}}, ["no_wording"]),
        ({"baselines": {"method": "mean"}, "reasons": {"x": "X"}}, ["unexplained_decline"]),
        ({"baselines": {"method": "cutoff"}, "reasons": {"x": "X"}}, []),
        ({"policy": {"decline_at_or_below": 20, "notices": False}}, []),
        ({"policy": {"refer_at_or_below": 20}}, []),
    ],
)
def test_a_version_must_have_a_worded_reason_for_every_decline(settings, expected):
    sample = pa.table({"x": [1, 1, 9]})
    assert (
        errors(model_of(CARD, sample, **{"policy": {"decline_at_or_below": 20}, **settings}))
        == expected
    )


def test_a_rule_that_declines_needs_wording():
    rule = {"field": "y", "operator": "isMissing", "outcome": "decline", "code": "no_y"}
    assert errors(model_of(CARD, policy={"rules": [rule]})) == ["no_wording"]


def test_a_cut_off_on_another_scale_is_pointed_out():
    model = model_of(CARD, policy={"refer_at_or_below": 440})
    assert found(model, "cut_off_out_of_range") == [
        "scores run from 10 to 30, so the cut-offs treat everyone alike"
    ]


@pytest.mark.parametrize(
    ("elderly", "sign", "breaks"), [(19, 1, True), (20, 1, False), (19, -1, True), (21, -1, False)]
)
def test_the_elderly_get_at_least_the_best_younger_points(elderly, sign, breaks):
    bands = [(when("x", "lessThan", 30), 5), (when("x", "lessThan", 70), 20), (ALWAYS, elderly)]
    document = pmml(scorecard(characteristic(*((p, sign * points) for p, points in bands))))
    policy = {"refer_at_or_below" if sign > 0 else "refer_at_or_above": sign * 6}
    assert errors(model_of(document, fields={"age": "x"}, policy=policy)) == ["age_rule"] * breaks


def test_a_protected_field_is_an_error_if_declared_or_by_its_name():
    document = pmml(linear(applicantGender=1), applicantGender="double", race="double")
    assert errors(model_of(document, fields={"protected": ["applicantgender", "race"]})) == [
        "protected_field"
    ]
    assert len(found(model_of(document), "protected_field", "error")) == 1


def test_hints_go_by_whole_words():
    names = [
        "age.in.years",
        "Marital_Status",
        "mortgage",
        "account_age",
        "essex_branch",
        "trace_id",
    ]
    assert list(map(protected_hint, names)) == ["age", "marital status", None, None, None, None]


def test_verification_records_must_match():
    path = shared("pmml/corpus/regression-sklearn2pmml-logit/model.pmml")
    assert errors(load(path)) == []
    edited = model_of(path.read_bytes().replace(b'intercept="-0.6532284', b'intercept="-0.6532285'))
    assert found(edited, "verification", "error")[-1].startswith("5 of 5 rows differ")


def test_expected_scores_reveal_a_bin_closed_on_the_wrong_side(tmp_path):
    path = tmp_path / "expected.csv"
    path.write_text("application_id;X;Score\nA1;4,5;10\nA2;5;10\nA3;6;30\nA4;abc;30\nA5;6;\n")
    assert [(f.place, f.message) for f in check(model_of(CARD), path)] == [
        ("expected.csv line 3 (A2)", "expected score 10, got 30"),
        ("expected.csv line 5 (A4)", "it cannot be scored: x must be a number"),
        ("expected.csv", "2 of 4 rows differ from the modeller's results"),
    ]


@pytest.mark.parametrize(("expected", "fine"), [("0.33", True), ("0.34", False), ("0.3334", False)])
def test_expected_scores_may_be_rounded(tmp_path, expected, fine):
    (tmp_path / "e.csv").write_text(f"x,raw_score\n1,{expected}\n")
    assert (errors(model_of(pmml(linear(x=1 / 3))), expect=tmp_path / "e.csv") == []) == fine


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n", "named score"),
        ("x,score\n1,\n", "no row"),
        ("x,bad_probability\n1,0.1\n", r"only with \[scaling\]"),
    ],
)
def test_expectations_that_compare_nothing_are_refused(tmp_path, text, message):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(ScorestreamError, match=message):
        check(model_of(CARD), tmp_path / "e.csv")


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (when("x", "greaterOrEqual", 5), 0),
        (when("x", "lessThan", 9), 0),
        (when("x", "greaterThan", 5), 1),
        (when("x", "equal", -9), 1),
    ],
    ids=["no bin for missing", "no bin past 9", "a hole at 5", "a shadowed code"],
)
def test_a_hole_or_a_shadowed_attribute_is_a_finding_but_no_error(tmp_path, second, status):
    document = pmml(scorecard(characteristic((when("x", "lessThan", 5), 10), (second, 30))))
    (tmp_path / "card.pmml").write_bytes(document)
    result = CliRunner().invoke(scorestream, ["model", "check", str(tmp_path / "card.pmml")])
    assert (result.exit_code, "defect: " in result.stdout) == (status, bool(status))
    assert errors(model_of(document)) == []


def test_the_command_exits_by_the_worst_finding(tmp_path):
    (tmp_path / "card.pmml").write_bytes(CARD)
    assert "10 to 30" in run("model", "check", "card.pmml", cwd=tmp_path).stdout
    (tmp_path / "model.toml").write_text("[policy]\ndecline_at_or_below = 20\n")
    result = run(
        "model", "check", "card.pmml", "--config", "model.toml", "--json", cwd=tmp_path, status=1
    )
    assert [finding["code"] for finding in json.loads(result.stdout)["findings"]] == ["no_reasons"]
    assert "not well-formed" in run("model", "check", "model.toml", cwd=tmp_path, status=2).stderr
