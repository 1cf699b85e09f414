"""The files that training leaves, read back by our engine, by JPMML-Evaluator and by a browser."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from scorestream.scoring import check, load
from tests.support.loans import applicants, counted, fit, score

LOANS = applicants()
AWKWARD = ['say "hi"', "back\\slash\\", "two words", "<b>&amp;</b>", "住房"]


def awkward_loans():
    rng = np.random.default_rng(3)
    kind = np.where(
        rng.random(len(LOANS)) < 0.05 + 0.3 * LOANS.bad, "plain", rng.choice(AWKWARD, len(LOANS))
    )
    columns = {"years": "score", "debt": '<img src=x onerror="document.title=1">'}
    return LOANS.assign(kind=kind, years=LOANS.years.where(LOANS.index % 20 > 0, -9)).rename(
        columns=columns
    )


def saved(trained, folder):
    trained.save(folder)
    return load(folder / "model.pmml", folder / "model.toml")


@pytest.mark.parametrize("options", [{}, {"encoding": "woe"}, {"decimals": 2}])
def test_printed_points_add_up_to_the_saved_models_score(tmp_path, options):
    trained = fit(LOANS, **options)
    model, report = saved(trained, tmp_path), json.loads((tmp_path / "report.json").read_text())
    rules = json.loads((tmp_path / "bins.json").read_text())
    total = np.full(len(LOANS), report["base_points"])
    for variable in report["variables"]:
        cells, rule = LOANS[variable["name"]], rules[variable["name"]]
        if "cuts" in rule:
            index = np.where(cells.isna(), -1, np.digitize(cells, rule["cuts"], right=True))
        else:
            index = cells.map({v: i for i, group in enumerate(rule["groups"]) for v in group})
        total += np.array([row["points"] for row in variable["bins"]])[index]
    assert (model.score_frame(LOANS)["score"] == total.round(6)).all()
    assert (total == total.round()).all() == ("decimals" not in options)
    assert model.definition.digest == trained.model.definition.digest
    assert not [finding for finding in check(model) if finding.severity == "error"]


def test_scale_turns_log_odds_into_points_around_the_mean_score():
    trained = fit(
        counted({"a": (500, 10), "b": (1000, 10)}),
        bins={"x": {"groups": [["a"], ["b"]]}},
        scale={"scaledValue": 800, "odds": 50, "pdo": 25},
        decimals=4,
    )
    assert [score(trained, x="a"), score(trained, x="b")] == pytest.approx([800, 825], abs=1e-3)
    assert trained.summary.base_points == pytest.approx((510 * 800 + 1010 * 825) / 1520, abs=1e-3)


def test_reasons_are_measured_from_the_mean():
    trained = fit(counted({"a": (150, 150), "b": (90, 10)}))
    low, high = score(trained, x="a"), score(trained, x="b")
    (reason,) = trained.model.score({"x": "a"}).reasons
    # The mean is a quarter of a point above the 0 of the bin for missing, which is only rounding.
    assert (reason.code, reason.points) == ("x", (high - low) / 4 - 0.25)


def test_the_reference_distribution_is_saved_and_follows_the_weights(tmp_path):
    loans = counted({"a": (10, 10), "b": (18, 2)}).assign(times=lambda x: 5 - 4 * x.bad)
    reference = saved(fit(loans, weight="times", weight_kind="count"), tmp_path).reference
    assert reference.volume == 152
    assert sorted(reference.characteristics[0]) == [0, 0, 60, 92]


def test_bins_json_gives_the_same_card_again(tmp_path):
    first = fit(LOANS)
    first.save(tmp_path)
    again = fit(LOANS, bins=json.loads((tmp_path / "bins.json").read_text()))
    assert again.model.definition.digest == first.model.definition.digest


def test_an_edited_model_toml_is_never_overwritten(tmp_path):
    trained = fit(LOANS)
    assert (trained.save(tmp_path), trained.save(tmp_path)) == (None, None)
    settings = tmp_path / "model.toml"
    edited = settings.read_text().replace('# "debt" = ""', '"debt" = "Level of debt"')
    settings.write_text(edited)
    assert trained.save(tmp_path).read_text() == edited != settings.read_text()


JPMML = """
import json, sys, jpmml_evaluator
for line in sys.stdin:
    path, rows = json.loads(line)
    evaluator = jpmml_evaluator.make_evaluator(path).verify()
    print(json.dumps([evaluator.evaluate(row) for row in rows]))
"""


def test_jpmml_verifies_the_cards_and_scores_them_alike(tmp_path):
    loans = awkward_loans()
    variants = [
        {},
        {"encoding": "none"},
        {"loss": "linear", "encoding": "woe"},
        {"bins": {"score": {"groups": [[-9], [18, 19, 20]]}}},
    ]
    rows = json.loads(loans.drop(columns="bad")[:60].to_json(orient="records"))
    models = [saved(fit(loans, **each), tmp_path / str(n)) for n, each in enumerate(variants)]
    jobs = (json.dumps([str(tmp_path / str(n) / "model.pmml"), rows]) for n in range(len(models)))
    command = [sys.executable, "-c", JPMML]
    java = subprocess.run(command, input="\n".join(jobs), capture_output=True, text=True)
    assert java.returncode == 0, java.stderr
    for model, line in zip(models, java.stdout.splitlines(), strict=True):
        theirs, ours = pd.DataFrame(json.loads(line)), model.score_frame(pd.DataFrame(rows))
        assert theirs["card_score"].to_numpy() == pytest.approx(ours["raw_score"].to_numpy())
        worded = ours["reason_1"].notna()
        assert list(theirs["reason_code_1"][worded]) == list(ours["reason_1"][worded])


def test_the_report_shows_everything_and_keeps_text_as_text(tmp_path, page):
    loans = awkward_loans()
    constraint = {"name": "home", "<": [[0, 1]]}
    options = {"selection": {"max_step": 9}, "constraints": constraint, "optimizer": "newton"}
    fit(loans[:2000], loans[2000:], **options).save(tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body").lower()
    wanted = [
        "Stepwise selection",
        "Test set: score bands",
        "Test WOE",
        "Test contribution",
        "Gini",
        "Test set: ROC and calibration",
        "Correlation of points",
        "SHA-256",
    ]
    wanted += ["IGNORED by newton: w[0] <= w[1]", "<b>&amp;</b>", "<img src=x"]
    assert [phrase for phrase in wanted if phrase.lower() not in text] == []
    assert page.locator("h2").first.inner_text() == "Scorecard"
    assert page.locator("img").count() == 0
    assert page.locator("svg").count() >= 16
