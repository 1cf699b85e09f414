"""The `model` commands and `status`, on the default database."""

import json
import re
from contextlib import closing

import pytest
from click.testing import CliRunner

from scorestream_cli.main import scorestream
from tests.support import cards
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, monkeypatch):
    """loan@1 is live. loan@2 gives a high income 60 points, not 50, and declines at 520."""
    monkeypatch.chdir(tmp_path)
    for variable in ("SCORESTREAM_DATABASE_URL", "SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"):
        monkeypatch.delenv(variable, raising=False)
    estate = Estate(tmp_path)
    estate.release("loan", card(more="[about]\nowner = 'Retail risk'\nnext_review = 2020-01-31"))
    estate.register("loan", card(520, high_income_points=60))
    return estate


def invoke(*arguments, status=0):
    result = CliRunner().invoke(scorestream, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)


def decide(estate, *applications):
    desk = Desk(estate)
    desk.settle(*applications)
    desk.close()


def test_list_and_show_say_where_a_version_stands(estate):
    listed = [(v["version"], v["state"], len(v["live"])) for v in as_json("model", "list")]
    assert listed == [(1, "approved", 1), (2, "approved", 0)]
    assert "(self-declared)" in invoke("model", "list").stdout
    shown = as_json("model", "show", "loan")
    assert (shown["version"], shown["score_range"]) == (1, [525, 590])
    assert "Level of income" in invoke("model", "show", "loan@2").stdout


def test_an_export_registers_as_the_same_version(estate):
    assert invoke("model", "export", "loan").stdout_bytes == cards.pmml()
    invoke("model", "export", "loan@2", "--out", "two")
    again = as_json("model", "register", "loan", "two/model.pmml", "--config", "two/model.toml")
    assert (again["version"], again["new"]) == (2, False)


def test_a_version_that_could_decline_without_a_worded_reason_is_refused(estate):
    (estate.folder / "model.pmml").write_bytes(cards.pmml())
    (estate.folder / "model.toml").write_text(
        cards.toml().replace('home = "Type of residence"', "")
    )
    refusal = estate.command(
        "model", "register", "loan", "model.pmml", "--config", "model.toml", status=2
    )
    assert "home" in refusal.stderr
    assert estate.count("versions") == 2


def test_history_answers_what_was_live_at_a_time(estate):
    invoke("model", "deploy", "loan@2", "--reason", "Spring", "--at", "2100-03-03T14:00+01:00")
    before, after = (
        as_json("model", "history", "loan", "--at", f"2100-03-03T{time}Z")
        for time in ("12:59", "13:00")
    )
    assert [(each["version"], each["reason"]) for each in before + after] == [
        (1, "Release"),
        (2, "Spring"),
    ]
    assert "2100-03-03 13:00:00" in invoke("model", "history", "loan").stdout
    invoke("model", "history", "loan", "--at", "2000-01-01", status=1)


def test_a_scheduled_time_needs_its_zone(estate):
    refusal = invoke(
        "model", "deploy", "loan@2", "--reason", "x", "--at", "2100-03-03T14:00", status=2
    )
    assert "zone" in refusal.stderr


def test_diff_speaks_of_points_baselines_and_cut_offs(estate):
    changes = as_json("model", "diff", "loan", "loan@2")
    numbers = [(c["part"], c["before"], c["after"]) for c in changes if c["part"] != "[about]"]
    assert sorted(numbers) == [
        ("[policy]", 540, 520),
        ("[policy]", 555, 535),
        *[("income", 50, 60)] * 2,
    ]
    assert as_json("model", "diff", "loan", "loan@1") == []


def test_diff_shows_a_change_that_no_bin_does(estate):
    treated = b'<MiningField name="income" missingValueReplacement="99999"/>'
    (estate.folder / "old.pmml").write_bytes(cards.pmml())
    (estate.folder / "new.pmml").write_bytes(
        cards.pmml().replace(b'<MiningField name="income"/>', treated)
    )
    assert "missingValueReplacement=99999" in invoke("model", "diff", "old.pmml", "new.pmml").stdout


def test_a_backtest_on_a_file_and_on_the_log_give_the_same_swap_set(estate):
    # Live: 530 decline, 550 refer, 570 approve. Candidate: 530 refer, 550 approve, 580 approve.
    rows = [(20_000, "rent"), (20_000, "own"), (90_000, "rent")]
    decide(estate, *(application(number, *row) for number, row in enumerate(rows)))
    (estate.folder / "past.csv").write_text(
        "income,home\n" + "".join(f"{i},{h}\n" for i, h in rows)
    )
    result = as_json("model", "backtest", "loan@2")
    assert result == as_json("model", "backtest", "loan@2", "--file", "past.csv")
    swaps = {(a, b): n for a, row in result["swaps"].items() for b, n in row.items() if n}
    assert swaps == {("decline", "refer"): 1, ("refer", "approve"): 1, ("approve", "approve"): 1}
    assert (result["newly_approved"], result["no_longer_approved"]) == (1, 0)
    assert result["mean_score_shift"] == pytest.approx(10 / 3)
    assert result["candidate"]["approval_rate"] == pytest.approx(2 / 3)
    assert "Swap set" in invoke("model", "backtest", "loan@2").stdout
    invoke("model", "backtest", "loan@2", "--to", "2001-01-01", status=1)
    assert estate.count() == 3


def test_a_backtest_counts_declines_whose_reasons_change(estate):
    decide(estate, application(1))
    # Against a baseline of 25, income costs 15 points, and falls behind home's 20.
    estate.register("loan", card(high_income_points=25))
    result = as_json("model", "backtest", "loan@3")
    assert (result["declined_by_both"], result["first_reason_changed"]) == (1, 1)


def test_a_backtest_says_when_the_log_lacks_an_input(estate):
    decide(estate, application(1) | {"features": {"income": 1, "home": "own", "salary": 1}})
    estate.register("loan", card(income="salary"))
    assert as_json("model", "backtest", "loan@3")["missing_inputs"] == {"salary": 1}
    assert "The audit log lacks salary" in invoke("model", "backtest", "loan@3").stdout


def test_status_names_an_overdue_review_and_works_without_kafka(estate):
    status = as_json("status")
    overdue = {"model": "loan", "version": 1, "owner": "Retail risk", "next_review": "2020-01-31"}
    assert (status["overdue_reviews"], status["lag"]) == ([overdue], None)
    assert "Retail risk" in invoke("status").stdout


def test_a_backtest_takes_a_file_as_its_candidate_and_a_version_as_its_yardstick(estate):
    decide(estate, application(1))
    (estate.folder / "card.pmml").write_bytes(cards.pmml(60))
    assert as_json("model", "backtest", "card.pmml")["applications"] == 1

    invoke("model", "deploy", "loan@2", "--reason", "Spring")
    decide(estate, application(2), application(3))
    for against, count in ("loan", 3), ("loan@1", 1), ("loan@2", 2):
        assert as_json("model", "backtest", "loan@2", "--against", against)["applications"] == count

    estate.release("car", card())
    assert "--against" in invoke("model", "backtest", "card.pmml", status=2).stderr


def test_a_deployment_names_the_scheduled_one_that_will_replace_it(estate):
    invoke("model", "deploy", "loan@2", "--reason", "Spring", "--at", "2100-03-03T14:00Z")
    said = invoke("model", "deploy", "loan@1", "--reason", "Stay").stderr
    assert "Still scheduled: loan@2 as champion from 2100-03-03" in said


def test_a_version_with_rules_an_offer_and_a_card_is_shown_compared_and_exported(estate):
    estate.register("loan", cards.lending_policy())
    shown = invoke("model", "show", "loan@3").stdout
    for part in ("payment / (income / 12)", "debt_ratio > 0.4", "apr.B", "Card fraud", "devices"):
        assert part in shown
    assert as_json("model", "show", "loan@3")["cards"]["fraud"]["score_range"] == [0, 90]

    changes = [
        "cards.fraud.policy.decline_at_or_above=80",
        "policy.rules.affordability.when=debt_ratio > 0.35",
        "offer.apr.B=15.9",
    ]
    invoke("model", "amend", "loan@3", *(f"--set={change}" for change in changes))
    assert sorted(
        tuple(each.values()) for each in as_json("model", "diff", "loan@3", "loan@4")
    ) == [
        ("[offer]", "apr.B", 14.9, 15.9),
        ("[rules]", "affordability", "decline if debt_ratio > 0.4", "decline if debt_ratio > 0.35"),
        ("card fraud: [policy]", "decline_at_or_above", 70, 80),
    ]
    assert "[cards]" in invoke("model", "diff", "loan@1", "loan@3").stdout

    invoke("model", "export", "loan@4", "--out", "four")
    again = as_json("model", "register", "loan", "four/model.pmml", "--config", "four/model.toml")
    assert (again["version"], again["new"]) == (4, False)


def test_the_review_paper_holds_the_whole_record(estate):
    about = ["--set", "about.purpose=Loans <b>up to</b> 35,000"]
    invoke("model", "amend", "loan@1", *about, "--set", "policy.refer_at_or_below=575")
    invoke("model", "approve", "loan@3", "--reason", "Validation report 12")
    invoke("model", "deploy", "loan@3", "--reason", "Spring release")
    invoke("model", "show", "loan", "--output", "paper.html")
    paper = (estate.folder / "paper.html").read_text()
    for part in ("Loans &lt;b&gt;up to", "Retail risk", "Checks", "Change from loan@2", "575"):
        assert part in paper
    assert paper.index("Validation report 12") < paper.rindex("Spring release")


def test_the_list_is_an_inventory(estate):
    [row] = [line for line in invoke("model", "list").stdout.splitlines() if "loan@1" in line]
    assert "Retail risk" in row
    assert "2020-01-31" in row


def test_a_dry_run_changes_nothing_and_a_repeat_exits_0(estate):
    deploy = "model", "deploy", "loan@2", "--reason", "Spring"
    assert "decline_at_or_below" in invoke(*deploy, "--dry-run").stdout
    assert as_json("model", "show", "loan")["version"] == 1
    invoke(*deploy)
    assert "already the champion" in invoke(*deploy).stderr
    assert "already approved" in invoke("model", "approve", "loan@2", "--reason", "Again").stderr


def test_status_says_when_nobody_publishes_the_outbox(estate):
    decide(estate, application(1))
    assert as_json("status")["outbox"] == {"waiting": 0, "oldest": None, "unattended": False}
    invoke("audit", "override", "A1", "--outcome", "approve", "--reason", "Payslips")
    status = invoke("status")
    assert "1 waiting" in status.stdout
    assert "nobody is publishing" in status.stderr


def test_status_counts_neither_a_server_nor_a_silent_process_as_a_worker(estate):
    with closing(Desk(estate)) as server:
        server.heartbeat()
        running = invoke("status").stdout
        estate.sql("UPDATE workers SET seen_at = datetime('now', '-1 minute')")
        silent = invoke("status").stdout

    assert re.search(r"Workers +0\s+HTTP servers +1\s", running)
    assert re.search(r"Workers +0\s+Consumer lag", silent)
