"""The monitor as a process, on real Kafka and PostgreSQL."""

import json

import psutil
import pytest
from confluent_kafka import Producer

from tests.support.estate import Estate, wait_until
from tests.support.monitored_lender import MODEL, applications, monitor, record, scorecard


@pytest.fixture
def estate(tmp_path, postgres_database, bootstrap_servers, prefix):
    estate = Estate(tmp_path, postgres_database, bootstrap_servers, prefix)
    estate.release(MODEL, scorecard(tmp_path))
    return estate


def alerts(estate, kind=None):
    published = [alert for alert in estate.read("alerts") if kind in (None, alert["kind"])]
    return [(alert["state"], alert["subject"]) for alert in published]


def test_a_dropped_field_is_named_within_50_applications_and_clears(estate):
    with estate.worker("--batch-size", 100), monitor(estate) as watching:
        estate.send(applications(3000, seed=1))
        wait_until(lambda: watching.metric("decisions_total") == 3000)
        assert estate.count("alerts") == 0

        estate.send(applications(50, seed=2, annual_income=None))
        assert wait_until(lambda: alerts(estate, "missing")) == [("raised", "annual_income")]
        assert watching.metric("alert", kind="missing", subject="annual_income") == 1

        estate.send(applications(600, seed=3))
        wait_until(lambda: ("cleared", "annual_income") in alerts(estate, "missing"))
        assert watching.metric("alert", kind="missing") == 0
        assert 0 < watching.metric("characteristic_psi", characteristic="term") < 0.1

        sockets = psutil.Process(watching.process.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        watching.process.terminate()
        assert watching.process.wait(30) == 0
    assert not [path for path in estate.folder.iterdir() if path.is_dir()]


def test_a_kill_a_replay_and_a_second_monitor_count_nothing_twice(estate):
    with estate.worker("--batch-size", 100):
        with monitor(estate) as first:
            estate.send(applications(2000, seed=1))
            wait_until(lambda: first.metric("decisions_total"))
        with monitor(estate) as second, monitor(estate) as third:
            estate.send([message.value() for message in estate.messages("tallies")], "tallies")
            estate.send(applications(2000, seed=1))
            estate.send(applications(1000, seed=2, term="84_months"))
            wait_until(lambda: len(estate.messages("decisions")) >= 5000)
            wait_until(lambda: estate.count("tallies") == 0)
            for watching in (second, third):
                assert watching.metric("decisions_total") == estate.count() == 3000
                declines = watching.metric("outcomes_total", outcome="decline")
                assert declines == estate.count("audit_log WHERE outcome = 'decline'")
            wait_until(lambda: estate.count("alerts WHERE published_at IS NULL") == 0)
    assert alerts(estate, "characteristic_psi") == [("raised", "term")]


def test_outcomes_arrive_by_topic_and_bad_messages_stop_nothing(estate):
    sent = applications(3, seed=1)
    record(estate, sent)
    first, second, _ = (each["application_id"] for each in sent)
    poison = [None, b"\xff", b"[" * 100_000, {"application_id": "\0", "outcome": "bad"}]
    estate.send(
        [
            {"application_id": first, "outcome": "bad", "observed_at": "2026-06-30"},
            {"application_id": first, "outcome": "good", "observed_at": "2026-03-31"},
            *poison,
            {"application_id": second, "outcome": "a secret"},
            {"application_id": "never scored", "outcome": "bad"},
            {"application_id": second, "outcome": "Good"},
        ],
        "outcomes",
        partition=0,
    )
    with monitor(estate) as watching:
        wait_until(lambda: estate.count("loan_outcomes") == 2)
        assert dict(estate.sql("SELECT application_id, bad FROM loan_outcomes")) == {
            first: True,
            second: False,
        }
        unreadable = watching.events("outcome_unreadable")
        assert [line["offset"] for line in unreadable] == [2, 3, 4, 5, 6]
        assert "secret" not in str(unreadable)


def test_an_aborted_outcome_is_ignored_and_so_are_other_programs_variables(estate, prefix):
    sent = applications(2, seed=1)
    record(estate, sent)
    aborted, committed = (each["application_id"] for each in sent)
    producer = Producer(estate.cluster.client | {"transactional.id": f"{prefix}outcomes"})
    producer.init_transactions(30)
    for loan, end in (
        (aborted, producer.abort_transaction),
        (committed, producer.commit_transaction),
    ):
        producer.begin_transaction()
        message = json.dumps({"application_id": loan, "outcome": "bad"})
        producer.produce(estate.cluster.topics.name("outcomes"), message, partition=0)
        producer.flush(30)
        end(30)
    others = {"APP_VERSION": "1.4.2", "BROKER_URL": "amqp://127.0.0.1:1"}
    with monitor(estate, others) as watching:
        wait_until(lambda: watching.events("monitor_started"))
        stored = wait_until(lambda: estate.sql("SELECT application_id FROM loan_outcomes"))
    assert stored == [(committed,)]


def test_it_runs_on_the_embedded_cluster_and_sqlite(tmp_path):
    host = Producer({"test.mock.num.brokers": 1})
    [broker] = host.list_topics(timeout=10).brokers.values()
    estate = Estate(tmp_path, None, f"{broker.host}:{broker.port}")
    estate.release(MODEL, scorecard(tmp_path))
    with monitor(estate) as watching:
        record(estate, applications(500, seed=1, loan_amount=90_000))
        assert wait_until(lambda: alerts(estate, "characteristic_psi")) == [
            ("raised", "loan_amount")
        ]
        assert watching.metric("decisions_total") == 500


def test_missing_topics_are_named(tmp_path, bootstrap_servers, prefix):
    kafka = {"SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS": bootstrap_servers}
    refused = Estate(tmp_path, prefix=prefix).run("monitor", env=kafka, status=2)
    assert "scorestream topics create" in refused.stderr
