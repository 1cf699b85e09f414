"""Workers publish what was decided outside the stream."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from scorestream_registry.audit.batch import Batch
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.origins import HttpOrigin
from scorestream_registry.database.connection import connect
from scorestream_worker.messages.decoding import ApplicationReader
from tests.support import ROOT, environment
from tests.support.cards import application
from tests.support.estate import wait_until
from tests.worker.messages.test_on_kafka import validate


def decide_outside(lender, applications):
    """Decide as an HTTP server does, and return the decisions."""
    payloads = [json.dumps(each).encode() for each in applications]
    batch = Batch(HttpOrigin("test", payloads), *ApplicationReader().read(payloads))
    with closing(Decider(connect(lender.url("worker"), worker=True))) as decider:
        return decider.decide(batch).messages


def test_a_drain_publishes_the_whole_outbox_in_order(lender):
    corrections = [application(1, event_id=f"e{number}") for number in range(2500)]
    decided = decide_outside(lender, corrections)

    lender.drain()

    published = lender.messages("decisions")
    assert [each.value() for each in published] == decided
    assert {each.key() for each in published} == {b"A1"}
    assert lender.count("outbox") == 0


@pytest.mark.parametrize(("step", "copies"), [("outbox_claimed", 1), ("outbox_published", 2)])
def test_a_kill_while_the_outbox_is_published_loses_nothing(lender, prefix, step, copies):
    decided = decide_outside(lender, [application(1)])
    tripwire = [sys.executable, "-m", "tests.faults.tripwire", step, "SIGKILL"]
    settings = lender.env("worker") | {"SCORESTREAM_KAFKA_GROUP_ID": prefix + "killed"}
    killed = subprocess.run(tripwire, cwd=ROOT, env=environment(settings), timeout=120)

    lender.drain("--transactional-id", prefix)

    assert killed.returncode == -9
    assert [each.value() for each in lender.messages("decisions")] == decided * copies


def test_a_running_worker_publishes_underwriters_decisions_past_an_entry_that_is_unfit(lender):
    decide_outside(lender, [application(3)])
    lender.tamper("UPDATE decisions SET event_id = repeat('x', 2000000)")
    lender.send([application(1), application(2, income="lots")])
    with lender.worker() as worker:
        wait_until(lambda: lender.count("dead_letters"))
        for id in ("A1", "A2"):
            options = "--outcome", "approve", "--reason", "Met"
            lender.command("audit", "override", id, *options, role="underwriter")
        wait_until(lambda: len(lender.read("decisions")) == 3)

    assert "outbox_message_dropped" in worker.log.read_text()
    validate("decision", lender.read("decisions"))
    latest = {each["application_id"]: each for each in lender.read("decisions")}
    assert {(d["outcome"], d["decided_by"]) for d in latest.values()} == {
        ("approve", "underwriter")
    }
    assert (latest["A1"]["score"], latest["A2"]["score"]) == (530, None)


def test_an_entry_that_cannot_be_read_holds_up_the_later_ones_but_not_the_stream(lender):
    decided = [decide_outside(lender, [application(number)])[0] for number in (1, 2, 3)]
    [(reasons,)] = lender.sql("SELECT reasons FROM decisions WHERE event_id = 'e2'")
    alter = "UPDATE decisions SET reasons = :reasons WHERE event_id = 'e2'"
    lender.tamper(alter, reasons="secret")
    lender.send([application(4)])

    refusal = lender.drain(status=2).stderr

    assert "outbox entry 2 cannot be published: reading it raised DecodeError at " in refusal
    assert "secret" not in refusal
    assert {each["event_id"] for each in lender.read("decisions")} == {"e1", "e4"}
    lender.tamper(alter, reasons=reasons)
    lender.drain()
    published = [each.value() for each in lender.messages("decisions")]
    assert [published.count(each) for each in decided] == [1, 1, 1]


def test_an_sql_error_in_reading_entries_is_named_and_not_taken_for_an_outage(lender):
    for number in (1, 2):
        decide_outside(lender, [application(number)])
    lender.sql("ALTER TABLE outbox RENAME COLUMN record_keys TO other_keys")

    refusal = lender.drain(status=2).stderr

    assert "outbox entry 1 cannot be published" in refusal
    assert "record_keys" in refusal


def test_a_drain_goes_on_past_entries_that_were_erased(lender):
    decide_outside(lender, [application(number) for number in range(2000)])
    [last] = decide_outside(lender, [application(2000)])
    lender.tamper("UPDATE decisions SET erased_by = 1 WHERE event_id <> 'e2000'")

    lender.drain()

    assert [each.value() for each in lender.messages("decisions")] == [last]
    assert lender.count("outbox") == 0


def test_a_record_that_is_missing_is_not_taken_for_an_erased_one(lender):
    decide_outside(lender, [application(1)])
    lender.tamper("DELETE FROM decisions")

    assert "a record is missing" in lender.drain(status=2).stderr
    assert lender.count("outbox") == 1
