"""Alerts and reports after corrections, overrides, a rollback, `audit redecide` and erasure."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from scorestream.reports.vintages import month_number, month_start
from scorestream.scoring import build
from scorestream_registry.database.connection import connect
from scorestream_registry.monitoring import vintages
from scorestream_registry.monitoring.loan_outcomes import LoanOutcome, record_outcomes
from scorestream_worker.monitor.rounds import MonitorRound
from tests.support.cards import application, card
from tests.support.monitored_lender import record
from tests.support.office import APPROVED, REFERRED, Office
from tests.support.report_commands import table

# 530 (declined), 550 (referred), 570 and 590 (approved).
MIX = [{"income": income, "home": home} for income in (20_000, 50_000) for home in ("rent", "own")]


@pytest.fixture
def office(tmp_path, database):
    office = Office(tmp_path, database)
    office.release("loan", sampled(540))
    return office


def sampled(cutoff):
    plain = card(cutoff)
    return build(plain.definition.pmml, plain.config, pa.Table.from_pylist(MIX * 500))


def traffic(start, count):
    return [application(n, **MIX[n % 4]) for n in range(start, start + count)]


def standing_alerts(office):
    engine = connect(office.url("worker"))
    monitor = MonitorRound(engine)
    while monitor.count():
        pass
    monitor.clear_for_ended_versions()
    engine.dispose()
    with office.registry() as registry:
        return {(each.version, each.kind) for each in registry.open_alerts()}


def test_mending_a_faulty_version_leaves_no_alert_no_drift_and_nobody_counted_twice(office):
    record(office, traffic(0, 1000))
    office.release("loan", sampled(555))
    record(office, [application(n, **REFERRED) for n in range(1000, 1600)])
    assert (2, "score_psi") in standing_alerts(office)

    office("model rollback loan --reason Incident")
    office("audit redecide --model loan@2 --reason Incident")

    assert standing_alerts(office) == set()
    assert office.json("report monitoring loan")["verdict"]["level"] == "pass"
    assert office.json("model backtest loan@1")["applications"] == 1600
    assert office.json("model backtest loan@1 --against loan@2")["applications"] == 600


def test_a_report_up_to_now_shows_the_version_that_was_just_rolled_back(office):
    record(office, traffic(0, 100))
    office.release("loan", sampled(555))
    record(office, traffic(100, 100))
    office("model rollback loan --reason Incident")

    pack = office.json("report monitoring loan --from 2020-01-01")

    rates = {each["version"]: each["decline_rate"] for each in pack["versions"]}
    assert rates == {1: 0.25, 2: 0.5}
    assert pack["events"][-1]["event"] == "rollback: champion"


def test_a_version_that_is_deployed_again_alerts_again(office):
    faulty = office.release("loan", sampled(555))
    for start in (0, 200):
        record(office, [application(n) for n in range(start, start + 200)], 50)
        assert (2, "score_psi") in standing_alerts(office)
        office("model rollback loan --reason Incident")
        assert standing_alerts(office) == set()
        office.deploy(faulty)


def test_loans_that_were_decided_again_are_in_their_new_versions_pack(office, vintage):
    office.release("loan", card(575))
    office.decide(application(1, income=50_000))
    office.release("loan", card(541))
    office("audit redecide --model loan@2 --reason Incident")
    office.decide(application(2, **APPROVED))
    report_outcomes(office, ("A1", True, 1))

    assert (vintage()["loans"], vintage()["bad_rates"][-1]) == (2, 0.5)


def report_outcomes(office, *outcomes):
    """Each is an application's id, whether it is bad, and its months on book."""
    month = month_number(datetime.now(UTC))
    with office.transaction("worker") as connection:
        seen = [LoanOutcome(id, bad, month_start(month + age)) for id, bad, age in outcomes]
        record_outcomes(connection, seen)


@pytest.fixture
def vintage(office, monkeypatch):
    """Gives this month's vintage, as it will look in five months."""
    later = month_start(month_number(datetime.now(UTC)) + 5)
    monkeypatch.setattr(vintages, "now", lambda _: later)
    return lambda: office.json("report monitoring loan")["vintages"][0]


def test_a_vintage_has_each_application_that_stands_approved_once(office, vintage):
    office.lift_retention()
    office.decide(*(application(n, **APPROVED) for n in range(10)), application(10, **REFERRED))
    office.decide(application(0, event_id="again", **APPROVED), application(1, event_id="worse"))
    office("audit override A2 --outcome withdrawn --reason Phoned")
    office("audit override A10 --outcome approve --reason Checked")
    office("audit erase A3 --reason Request")
    report_outcomes(office, ("A0", True, 1))

    assert vintage()["loans"] == 10 - len(["A1", "A2", "A3"]) + len(["A10"])


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_loan_went_bad_when_it_was_first_seen_so_and_stayed_so(office, vintage, in_one_file):
    office.decide(application(1, **APPROVED), application(2, **APPROVED))
    seen = [("A1", True, 1), ("A1", True, 4), ("A2", True, 1), ("A2", False, 2), ("A2", True, 3)]
    for outcomes in [seen] if in_one_file else [[each] for each in seen * 2]:
        report_outcomes(office, *outcomes)

    assert vintage()["bad_rates"] == [0, 0.5, 0.5, 1, 1]


def impact_on_women(office, reference, id_column, groups):
    path = table(office.folder / "groups.csv", f"{id_column},group", groups)
    report = office.json(f"report fairness {reference} --reference men --groups {path}")
    [women] = (each for each in report["groups"] if each["name"] == "women")
    return women["impact_ratio"], women["impact_ratio_after_overrides"]


def test_fairness_by_applicant_follows_each_person(office):
    people = [(f"{group}{n}", group) for group in ("men", "women") for n in range(40)]
    office.decide(*(application(n, **APPROVED, applicant_id=f"men{n}") for n in range(40)))
    office.decide(*(application(n, applicant_id=f"women{n}", event_id=f"w{n}") for n in range(40)))
    assert impact_on_women(office, "loan", "applicant_id", people) == (0, 0)

    office.decide(*(application(n, **APPROVED, event_id=f"unnamed{n}") for n in range(10)))
    office("audit override A10 --applicant women10 --outcome approve --reason Checked")

    assert impact_on_women(office, "loan", "applicant_id", people) == (10 / 40, 11 / 40)


def test_another_versions_later_decision_is_no_override(office):
    office.release("loan", card(560))
    office.decide(*(application(n, 50_000, "own" if n < 40 else "rent") for n in range(80)))
    office("model rollback loan --reason Incident")
    office("audit redecide --model loan@2 --reason Incident")
    groups = [(f"A{n}", "men" if n < 40 else "women") for n in range(80)]

    assert impact_on_women(office, "loan@2", "application_id", groups) == (0, 0)


def test_the_pack_from_the_start_of_a_broken_feed_names_its_field(office):
    record(office, traffic(0, 120), 10)
    began = datetime.now(UTC).isoformat()
    record(office, [application(n, income="12k") for n in range(1000, 1300)], 100)

    pack = office.json(f"report monitoring loan --from {began}")

    assert [(each["name"], each["count"]) for each in pack["invalid"]] == [("income", 300)]


def test_a_period_is_not_its_own_baseline(office):
    record(office, traffic(0, 10))

    refusal = office("report monitoring loan --baseline-from 2020-01-01", status=2)

    assert "compared with itself" in refusal.stderr
