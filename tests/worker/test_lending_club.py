"""Real loans through real Kafka and PostgreSQL, by the commands that a new user types."""

import gzip
import json
from collections import Counter

import pytest

from tests.support import shared
from tests.support.estate import wait_until

LOANS = 9857


@pytest.fixture
def expected(estate):
    """Release the scorecard, submit the loans, and give JPMML-Evaluator's answers."""
    folder = shared("lending-club")
    loans = folder / "applications.csv"
    files = (folder / "model.pmml", "--config", folder / "model.toml", "--sample", loans)
    estate.run("model", "register", "personal-loan", *files, role="maker")
    estate.run("model", "approve", "personal-loan@1", "--reason", "Validated", role="checker")
    estate.run("model", "deploy", "personal-loan@1", "--reason", "Launch", role="operator")
    estate.run("submit", "personal-loan", loans, role="operator")
    with gzip.open(folder / "expected.jsonl.gz") as lines:
        return {row["application_id"]: row for row in map(json.loads, lines)}


def essentials(decision):
    kept = {name: decision[name] for name in ("application_id", "score", "outcome")}
    return kept | {"reasons": [reason["code"] for reason in decision["reasons"]]}


def test_every_loan_gets_the_expected_decision_once_however_often_it_is_submitted(estate, expected):
    estate.drain("--processes", 2)
    first = estate.read("decisions")
    assert len(first) == LOANS
    assert {each["application_id"]: essentials(each) for each in first} == expected
    outcomes = estate.sql("SELECT outcome, count(*) FROM audit_log GROUP BY 1", role="auditor")
    assert dict(outcomes) == {"approve": 7661, "refer": 909, "decline": 1287}
    reasons = estate.sql(
        "SELECT application_id, array_agg(code ORDER BY rank) "
        "FROM adverse_action_reasons GROUP BY 1"
    )
    assert dict(reasons) == {
        k: v["reasons"] for k, v in expected.items() if v["outcome"] == "decline"
    }

    estate.run("submit", "personal-loan", shared("lending-club/applications.csv"), role="operator")
    estate.drain()
    copies = Counter(message.value() for message in estate.messages("decisions"))
    assert (len(copies), set(copies.values()), estate.count()) == (LOANS, {2}, LOANS)


def test_a_worker_killed_mid_run_loses_and_doubles_nothing(estate, expected):
    quick = {"SCORESTREAM_KAFKA_SESSION_TIMEOUT_MS": "6000"}
    with estate.worker("--batch-size", 50, env=quick) as worker:
        wait_until(lambda: estate.count() > 500)
        worker.kill()
    assert estate.count() < LOANS
    estate.drain()
    assert {
        each["application_id"]: essentials(each) for each in estate.read("decisions")
    } == expected
    assert len({message.value() for message in estate.messages("decisions")}) == LOANS
    assert estate.count() == LOANS
