import json
import re
import subprocess
import sys

import pandas as pd

from scorestream.scoring import load
from tests.support import run, shared
from tests.support.estate import Estate
from tests.support.loans import BINS, applicants


def test_options_reach_the_fit_and_the_card_is_printed(tmp_path):
    applicants(800).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "bins.json").write_text(json.dumps(BINS), encoding="utf-8-sig")
    (tmp_path / "limits.json").write_text('{"name": "Home", "=": ["0:0.25"]}')
    options = "--target BAD --out card --test loans.csv --bins bins.json --constraints limits.json"
    scale = '{"scaledValue":800,"odds":50,"pdo":25}'
    result = run(
        "train", "loans.csv", *options.split(), "--exclude", "debt", "--scale", scale, cwd=tmp_path
    )
    report = json.loads((tmp_path / "card/report.json").read_text())
    assert (report["selected"], report["optimizer"]) == (["years", "home"], "sqp")
    assert re.search(r"home +own +[\d.]+% +9\n", result.stdout)  # 0.25 x 36.0674
    assert "Taking bad = 1 as bad" in result.stderr


def test_a_refusal_exits_2_and_writes_nothing(tmp_path):
    applicants(100).to_csv(tmp_path / "loans.csv", index=False)
    arguments = ["loans.csv", "--target", "bad", "--out", "card", "--selection", '{"steps": 2}']
    assert "unknown key steps" in run("train", *arguments, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "card").exists()


def test_without_scipy_the_command_says_what_to_install():
    code = "import sys; sys.modules['scipy'] = None; from scorestream_cli.main import main; main()"
    command = [sys.executable, "-c", code, "train", __file__, "--target", "y", "--out", "unused"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, ".[train]" in result.stderr) == (2, True)


def test_a_trained_card_is_registered_and_decides_through_the_worker(
    tmp_path, bootstrap_servers, prefix
):
    loans = shared("lending-club/applications.csv")
    estate = Estate(tmp_path, None, bootstrap_servers, prefix)
    estate.run("train", loans, "--target", "Class", "--out", "card")
    register = ["model", "register", "loan", "card/model.pmml", "--config", "card/model.toml"]
    estate.run(*register)
    settings = tmp_path / "card/model.toml"
    worded = re.sub(r'# "(\w+)" = ""', r'\1 = "Your record of borrowing"', settings.read_text())
    settings.write_text(worded + "[policy]\ndecline_at_or_below = 555\n")
    estate.run(*register)
    estate.run("model", "approve", "loan@2", "--reason", "Validated")
    estate.run("model", "deploy", "loan@2", "--reason", "Release")
    rows = pd.read_csv(loans)[:200]
    estate.send(
        {"event_id": name, "application_id": name, "model": "loan", "features": features}
        for name, features in rows.set_index("application_id").to_dict("index").items()
    )
    estate.drain()
    decisions = sorted(estate.read("decisions"), key=lambda decision: decision["application_id"])
    expected = load(tmp_path / "card/model.pmml").score_frame(rows)["score"]
    assert [decision["score"] for decision in decisions] == list(expected)
    declines = [decision for decision in decisions if decision["outcome"] == "decline"]
    assert len(declines) == (expected <= 555).sum() > 0
    assert all(decline["reasons"][0]["text"] == "Your record of borrowing" for decline in declines)
