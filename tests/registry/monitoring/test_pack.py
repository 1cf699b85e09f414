"""Outcomes, the monitoring pack and the fairness report, over recorded decisions."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from scorestream.errors import ScorestreamError
from scorestream.reports import ScoreCounts, gini
from scorestream.reports.vintages import month_number, month_start
from scorestream_registry.audit.tally_totals import roll_tallies
from scorestream_registry.models.versions import VersionId
from scorestream_registry.monitoring import vintages
from scorestream_registry.monitoring.loan_outcomes import (
    LoanOutcome,
    forget_outcomes,
    record_outcomes,
)
from scorestream_registry.monitoring.pack import monitoring_pack
from scorestream_registry.monitoring.periods import Period
from tests.support.cards import APPROVED, application, card, lending_policy
from tests.support.monitored_lender import MODEL, applications, record, scorecard
from tests.support.report_commands import figures, invoke, table


def pack(estate, *options, status=0):
    env = estate.env("auditor")
    return figures("report", "monitoring", MODEL, *options, env=env, status=status)


def load_outcomes(estate, rows, *options, header="application_id,outcome", status=0):
    path = table(estate.folder / "outcomes.csv", header, rows)
    return figures("outcomes", path, *options, env=estate.env("worker"), status=status)


def roll(estate):
    with estate.transaction("worker") as connection:
        roll_tallies(connection)


def psis(report):
    return {each["name"]: each["psi"] for each in report["characteristics"]}


def test_a_moved_characteristic_is_a_finding_and_the_shifts_add_up(estate):
    estate.release(MODEL, scorecard(estate.folder))
    assert (
        "decided nothing"
        in invoke("report", "monitoring", MODEL, env=estate.env(), status=1).stderr
    )
    record(estate, applications(100, seed=1))
    assert pack(estate)["psi"] is None
    assert "too few" in invoke("report", "monitoring", MODEL, env=estate.env()).stdout
    record(estate, applications(900, seed=2))
    assert max(psis(pack(estate)).values()) < 0.1
    record(estate, applications(1000, seed=3, term="84_months"))
    report = pack(estate, status=1)
    assert [name for name, psi in psis(report).items() if psi >= 0.25] == ["term"]
    [(mean,)] = estate.sql("SELECT avg(score) FROM audit_log")
    shift = sum(each["points_shift"] for each in report["characteristics"])
    assert shift == pytest.approx(mean - report["baseline"]["mean_score"])
    roll(estate)
    assert pack(estate, status=1) == report


def test_a_period_is_exact_even_where_it_cuts_through_a_total(estate):
    estate.release(MODEL, scorecard(estate.folder, sample=False))
    record(estate, applications(700, seed=1), batch=100)
    change = datetime.now(UTC).isoformat()
    roll(estate)
    record(estate, applications(900, seed=2, term="84_months"), batch=100)
    assert pack(estate, "--to", change)["decisions"] == 700
    after = pack(estate, "--from", change, status=1)
    assert (after["decisions"], after["baseline"]["decisions"]) == (900, 700)
    [term] = [each for each in after["characteristics"] if each["name"] == "term"]
    assert [each["count"] for each in term["bins"]] == [0, 0, 900, 0]
    assert pack(estate, status=1)["baseline"]["source"] == "first half"


def test_performance_counts_each_loan_once_beside_the_challenger(estate, page):
    estate.release(MODEL, scorecard(estate.folder))
    estate.release(MODEL, scorecard(estate.folder, seed=1), role="challenger", percent=30)
    sent = applications(1000, seed=1)
    record(estate, sent)
    loans = estate.sql("SELECT application_id, version, score, bad_probability FROM audit_log")
    bad = {id: row % 20 < 60 * chance for row, (id, _, _, chance) in enumerate(loans)}
    record(estate, [each | {"event_id": f"again-{each['event_id']}"} for each in sent[:200]])
    load_outcomes(estate, [(id, "bad" if went else "good") for id, went in bad.items()])
    report = pack(estate, status=1)
    levels = {check["subject"]: check["level"] for check in report["verdict"]["checks"]}
    assert (levels["stability"], levels["calibration"]) == ("pass", "act")
    own = [loan for loan in loans if loan.version == 1]
    went_bad = [bad[loan.application_id] for loan in own]
    assert report["gini"] == gini(ScoreCounts.of([loan.score for loan in own], went_bad))
    expected = sum(loan.bad_probability for loan in own)
    assert report["calibration"] == pytest.approx(sum(went_bad) / expected)
    assert [(each["roles"], each["loans"]) for each in report["versions"]] == [
        ("champion", len(own)),
        ("challenger", 1000 - len(own)),
    ]
    assert pack(estate, "--matured-by", "2020-01-01")["gini"] is None
    command = ["report", "monitoring", MODEL]
    too_young = invoke(*command, "--matured-by", "2020-01-01", env=estate.env()).stdout
    assert f"{len(own)} loans have an outcome, but" in too_young
    invoke(*command, "-o", estate.folder / "pack.html", env=estate.env(), status=1)
    page.goto((estate.folder / "pack.html").as_uri())
    assert {"Performance", "Champion and challengers"} < set(page.locator("h2").all_inner_texts())


def test_outcomes_may_be_repeated_corrected_late_and_erased(estate):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, [each | {"application_id": "007"} for each in applications(1, seed=1)])
    dated = {"header": "application_id,outcome,observed_at"}
    for rows, count, stands in [
        ([("007", "good", "2025-03-31")] * 2, "recorded", False),
        ([("007", "bad", "01/09/2025"), ("007", "good", "30/06/2025")], "recorded", True),
        ([("007", "good", "2025-03-31")], "outdated", True),
        ([("007", "good", "")], "recorded", False),
    ]:
        counts = load_outcomes(estate, rows, **dated)
        assert {name: n for name, n in counts.items() if n} == {count: 1}
        assert estate.sql("SELECT bad FROM loan_outcomes") == [(stands,)]
    assert load_outcomes(estate, [("7", "bad")], status=1)["without_decision"] == 1
    with pytest.raises(ScorestreamError, match="line 3: observed_at is in the future"):
        load_outcomes(estate, [("007", "bad", ""), ("007", "bad", "2999-01-01")], **dated)
    with pytest.raises(ScorestreamError, match="--good"):
        load_outcomes(estate, [("007", "late"), ("8", "paid"), ("9", "current")], "--bad", "late")
    with estate.transaction("privacy") as connection:
        forget_outcomes(connection, ["007"])
    assert estate.count("loan_outcomes") == 0


def test_fairness_gives_the_ratio_and_the_characteristic_behind_it(estate):
    model = scorecard(estate.folder)
    estate.release(MODEL, model)
    pool = applications(200, seed=1)
    outcome = {model.score(each["features"]).outcome: each["features"] for each in pool}
    approved = outcome["approve"]
    sizes = {"north": (1440, 2000), "south": (270, 500), "tiny": (0, 29)}
    sent, labels = [], [("never scored", "north")]
    for group, (approvals, size) in sizes.items():
        for number in range(size):
            id = f"{group[0]}{number}"
            features = approved if number < approvals else outcome["decline"]
            sent.append(
                {"event_id": id, "application_id": id, "model": MODEL, "features": features}
            )
            labels.append((id, group.upper() if number == 7 else group))
    record(estate, sent, batch=5000)
    groups = table(estate.folder / "groups.csv", "Application ID,Region", labels)
    command = ["report", "fairness", MODEL, "--groups", groups]
    report = figures(*command, env=estate.env("auditor"))
    north, south = report["groups"]
    assert [south[key] for key in ("impact_ratio", "low", "high")] == pytest.approx(
        [0.75, 0.689, 0.817], abs=5e-4
    )
    gaps = [each["points"] for each in south["characteristics"]]
    assert gaps == sorted(gaps)
    assert sum(gaps) == pytest.approx(south["mean_score"] - north["mean_score"])
    assert (report["hidden_groups"], report["unmatched_labels"]) == (1, 1)
    printed = invoke(*command, env=estate.env("auditor")).stdout
    assert "0.75 times" in printed
    assert "tiny" not in printed


def test_the_latest_override_of_each_decision_counts_in_both_reports(estate):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, applications(200, seed=1))
    decided = estate.sql("SELECT application_id, outcome FROM audit_log ORDER BY outcome")
    first, second = [id for id, outcome in decided if outcome == "decline"][:2]
    for id, outcome in [(first, "approve"), (second, "approve"), (second, "decline")]:
        why = ["--reason", "Checked", *["--notice-reason", "Income"] * (outcome == "decline")]
        invoke("audit", "override", id, "--outcome", outcome, *why, env=estate.env("privacy"))
    assert pack(estate)["overrides"] == [
        {"model_outcome": "decline", "outcome": "approve", "count": 1},
        {"model_outcome": "decline", "outcome": "decline", "count": 1},
    ]
    labels = [(id, "approved" if outcome == "approve" else "rest") for id, outcome in decided]
    groups = table(estate.folder / "groups.csv", "application_id,group", labels)
    report = figures("report", "fairness", MODEL, "--groups", groups, env=estate.env("auditor"))
    rest = report["groups"][1]
    assert rest["impact_ratio"] == 0
    assert rest["impact_ratio_after_overrides"] == pytest.approx(1 / rest["applications"])


def test_fairness_covers_every_champion_of_the_period(estate):
    sent = []
    for seed in (0, 1):
        estate.release(MODEL, scorecard(estate.folder, seed=seed))
        sent += applications(100, seed=seed)
        record(estate, sent[-100:])
    labels = [(each["application_id"], "ab"[row % 2]) for row, each in enumerate(sent)]
    groups = table(estate.folder / "groups.csv", "application_id,group", labels)
    for reference, size, by in (MODEL, 100, "versions 1, 2"), (f"{MODEL}@1", 50, "version 1"):
        report = figures("report", "fairness", reference, "--groups", groups, env=estate.env())
        assert [group["applications"] for group in report["groups"]] == [size, size]
        assert report["source"].endswith(f"UTC, by {by}")


def test_a_vintage_is_the_share_of_approvals_gone_bad_so_far(estate, monkeypatch):
    estate.release(MODEL, scorecard(estate.folder))
    record(estate, applications(200, seed=1))
    approved = estate.sql("SELECT application_id FROM audit_log WHERE outcome = 'approve'")
    month = month_number(datetime.now(UTC))
    seen = [(True, 1), (True, 3), (True, 3), (False, 2)]
    with estate.transaction("worker") as connection:
        record_outcomes(
            connection,
            [
                LoanOutcome(id, bad, month_start(month + age))
                for (id,), (bad, age) in zip(approved, seen, strict=False)
            ],
        )
    monkeypatch.setattr(vintages, "now", lambda _: month_start(month + 5))
    with estate.transaction("auditor") as connection:
        report, _ = monitoring_pack(connection, VersionId(MODEL, 1), Period())
    [vintage] = report.vintages
    assert vintage.loans == len(approved)
    assert vintage.bad_rates == [bads / len(approved) for bads in (0, 1, 1, 3, 3)]


def test_a_backtest_gives_bad_rates_only_where_outcomes_are_known(estate):
    estate.release("loan", card(cutoff=500))
    estate.register("loan", card(cutoff=540))
    # 530 and 590: the candidate would decline the first four.
    record(estate, [application(n) for n in range(4)] + [application(4, 50_000, "own")])
    load_outcomes(estate, [("A0", "bad"), ("A1", "good")])
    report = figures("model", "backtest", "loan@2", env=estate.env("auditor"))
    groups = {g["name"]: (g["applications"], g["bad_rate"]) for g in report["swap_groups"]}
    assert groups["No longer approved"] == (4, 0.5)
    assert groups["Approved by both"] == (1, None)


def test_a_rate_that_the_sample_did_not_count_has_no_baseline(estate):
    without_fraud_inputs = {name: value for name, value in APPROVED.items() if name != "devices"}
    estate.release(MODEL, lending_policy(sample=pa.Table.from_pylist([without_fraud_inputs] * 50)))
    features = APPROVED | {"home": None, "payment": None}
    record(estate, [application(1, model=MODEL, features=features)])
    baselines = {each["name"]: each["baseline_rate"] for each in pack(estate)["missing"]}
    assert baselines == {"home": 0.0, "payment": None}
