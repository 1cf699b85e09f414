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
    lender.sql("UPDATE outbox SET message = repeat('x', 2000000)")
    lender.send([application(1), application(2, income="lots")])
    with lender.worker() as worker:
        wait_until(lambda: lender.count("dead_letters"))
        for id in ("A1", "A2"):
            options = "--outcome", "approve", "--reason", "Met"
            lender.command("audit", "override", id, *options, role="underwriter")
        wait_until(lambda: len(lender.read("decisions")) == 3)

    assert "outbox_entry_dropped" in worker.log.read_text()
    validate("decision", lender.read("decisions"))
    latest = {each["application_id"]: each for each in lender.read("decisions")}
    assert {(d["outcome"], d["decided_by"]) for d in latest.values()} == {
        ("approve", "underwriter")
    }
    assert (latest["A1"]["score"], latest["A2"]["score"]) == (530, None)
