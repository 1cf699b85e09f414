import json
import signal
from datetime import datetime

import psutil
import pytest
from confluent_kafka import Producer

from tests.support import run
from tests.support.cards import application, card
from tests.support.estate import Estate, wait_until


def events(log):
    return [json.loads(line) for line in log.splitlines()]


def test_a_decision_is_published_under_its_application_as_it_was_recorded(lender):
    lender.send([application(1)], key="ignored")
    log = events(lender.drain().stderr)
    [message] = lender.messages("decisions")
    decision = json.loads(message.value())
    [(decided_at,)] = lender.sql("SELECT decided_at FROM audit_log")
    assert message.key() == b"A1"
    assert datetime.fromisoformat(decision.pop("decided_at")) == decided_at
    assert decision == {
        "event_id": "e1",
        "application_id": "A1",
        "model": "loan",
        "version": 1,
        "score": 530,
        "raw_score": 530,
        "bad_probability": None,
        "grade": None,
        "decided_by": "model",
        "outcome": "decline",
        "reasons": [
            {"code": "income", "text": "Level of income", "points": 40},
            {"code": "home", "text": "Type of residence", "points": 20},
        ],
    }
    assert (log[-1]["event"], log[-1]["decisions"]) == ("stopped", 1)


def test_poison_becomes_dead_letters_and_the_partition_moves_on(lender):
    good = json.dumps(application(0)).encode()
    poison = [
        (None, "empty_message"),
        (b"{not json", "malformed_message"),
        (good.replace(b"rent", b"\xff\xfe"), "malformed_message"),
        (good.replace(b"rent", b"a\\u0000b"), "malformed_message"),
        (good.replace(b'"home"', b'"income"'), "malformed_message"),
        (good[:-1] + b', "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too_deep"),
        (application(1, note="x" * 1_000_000), "too_large"),
        (application("2" * 4000), "invalid_field"),
        (application(3, income="lots"), "invalid_value"),
        (application(4, model="mortgage"), "unknown_model"),
    ]
    lender.send([*(message for message, _ in poison), application(5, income=10**30)], partition=1)
    lender.drain()
    letters = sorted(lender.read("dead_letters"), key=lambda letter: letter["source"]["offset"])
    codes = [code for _, code in poison]
    assert [letter["error"]["code"] for letter in letters] == codes
    assert (letters[8]["application_id"], letters[8]["error"]["field"]) == ("A3", "income")
    stored = lender.sql('SELECT code FROM dead_letters WHERE partition = 1 ORDER BY "offset"')
    assert [code for (code,) in stored] == codes
    assert [(d["application_id"], d["score"]) for d in lender.read("decisions")] == [("A5", 570)]


def test_a_second_group_republishes_what_is_stored_and_records_nothing_twice(lender):
    lender.send([application(1), application(2, income="lots")])
    lender.drain()
    tallies = lender.sql("SELECT * FROM tallies ORDER BY seal")
    lender.release("loan", card(cutoff=500))
    lender.drain(env={"SCORESTREAM_KAFKA_GROUP_ID": lender.cluster.group + "-again"})
    for purpose in ("decisions", "dead_letters"):
        first, second = (message.value() for message in lender.messages(purpose))
        assert first == second
    assert (lender.count(), lender.count("dead_letters")) == (1, 1)
    assert lender.sql("SELECT * FROM tallies ORDER BY seal") == tallies != []


def test_the_model_flag_supplies_a_missing_model_and_filters_nothing(lender):
    lender.release("card", card(high_income_points=60))
    lender.send([application(1, 50_000, model=None), application(2, 50_000)])
    lender.drain("--model", "card")
    scores = {decision["model"]: decision["score"] for decision in lender.read("decisions")}
    assert scores == {"card": 580, "loan": 570}


def test_a_worker_waits_for_a_first_deployment_and_takes_up_the_next_at_once(estate):
    first, second = estate.register("loan", card()), estate.register("loan", card(cutoff=500))
    estate.send([application(1)])
    with estate.worker() as worker:
        wait_until(lambda: "assigned" in worker.log.read_text())
        wait_until(lambda: "no model is deployed" in worker.log.read_text())
        estate.deploy(first)
        wait_until(estate.count)
        estate.deploy(second)
        estate.send([application(2)])
        wait_until(lambda: estate.count() == 2)
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(30) == 0
    decided = estate.sql("SELECT application_id, version, outcome FROM audit_log ORDER BY 1")
    assert decided == [("A1", 1, "decline"), ("A2", 2, "approve")]
    assert (estate.count("dead_letters"), estate.count("workers")) == (0, 0)


def test_the_supervisor_replaces_a_dead_child_and_stops_them_all(lender):
    def children():
        return {int(name.split("/")[1]) for (name,) in lender.sql("SELECT name FROM workers")}

    with lender.worker("--processes", 2) as worker:
        wait_until(lambda: len(children()) == 2)
        psutil.Process(victim := min(children())).kill()
        wait_until(lambda: len(children()) == 3)
        survivors = children() - {victim}
        worker.terminate()
        assert worker.wait(40) == 0
    assert not any(map(psutil.pid_exists, survivors))


def test_an_altered_version_stops_the_worker_before_it_decides(lender):
    lender.sql("ALTER TABLE versions DISABLE TRIGGER append_only")
    lender.sql("UPDATE versions SET settings = replace(settings, '540', '640')")
    lender.send([application(1)])
    assert "loan@1 does not match its digest" in lender.drain(status=2).stderr
    assert (lender.count(), lender.count("dead_letters")) == (0, 0)


def test_a_worker_never_falls_back_on_the_default_database(tmp_path):
    run("db", "upgrade", cwd=tmp_path)
    assert "SCORESTREAM_DATABASE_URL" in run("worker", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("variable", "value"),
    [("ACKS", "1"), ("ENABLE_AUTO_COMMIT", "true"), ("AUTO_OFFSET_RESET", "latest")],
)
def test_settings_that_could_lose_a_decision_are_refused(lender, variable, value):
    refusal = lender.drain(env={f"SCORESTREAM_KAFKA_{variable}": value}, status=2).stderr
    assert variable.lower().replace("_", ".") in refusal


def test_the_worker_runs_on_the_embedded_cluster_and_sqlite(tmp_path):
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = host.list_topics(timeout=10).brokers.values()
    estate = Estate(tmp_path, None, f"{broker.host}:{broker.port}")
    estate.release("loan", card())
    estate.send([application(1), application(1), application(2, income="lots")])
    estate.drain()
    assert [decision["score"] for decision in estate.read("decisions")] == [530, 530]
    assert (estate.count(), estate.count("dead_letters")) == (1, 1)
