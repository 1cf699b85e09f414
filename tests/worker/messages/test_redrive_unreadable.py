"""A message whose ids could not be read keeps its place and its deadline when it is redriven."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cards import application, card
from tests.support.office import REPORT
from tests.support.producers import avro
from tests.worker.messages.test_redrive import redrive


def drain_unable_to_read(lender, field):
    settings = lender.folder / "scorestream.toml"
    settings.write_text(f'[messages]\n{field} = "loan.number"\n')
    lender.drain()
    settings.unlink()


def redrive_and_drain(lender):
    redrive(lender, role="worker")
    lender.drain()


def waiting(lender):
    due = json.loads(lender.command("notice", "due", "--json", role="privacy").stdout)
    return {row["waiting_for"]: row["due_on"] for row in due}


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_a_failed_correction_is_owed_after_its_unreadable_original_is_redriven(
    lender, registry, in_one_batch
):
    original = avro(registry)(application(1, 50_000, "own"))
    lender.send([original, application(1, event_id="corrected", income="12,000 USD")])
    lender.drain(*(() if in_one_batch else ("--batch-size", 1)))
    lender.settings["SCORESTREAM_SCHEMA_REGISTRY_URL"] = registry.url
    redrive(lender, "--code", "malformed_message", role="worker")

    lender.drain()

    assert lender.sql("SELECT event_id, outcome FROM final_decisions") == [("e1", "approve")]
    assert waiting(lender).keys() == {"scoring"}
    assert redrive(lender, "--dry-run", role="worker")["invalid_value"] == {"resubmitted": 1}
    lender.command("audit", "verify", role="auditor")


def test_an_unreadable_original_that_is_redriven_behind_its_correction_is_skipped(lender, registry):
    original = avro(registry)(application(1, 50_000, "own", model="car"))
    lender.send([original, application(1, model="car", event_id="corrected")])
    lender.drain()
    lender.release("car", card())
    lender.settings["SCORESTREAM_SCHEMA_REGISTRY_URL"] = registry.url
    redrive(lender, "--code", "unknown_model", role="worker")
    redrive(lender, "--code", "malformed_message", role="worker")

    lender.drain("--batch-size", 1)

    assert lender.sql("SELECT event_id FROM audit_log") == [("corrected",)]


def test_the_thirty_days_run_from_when_an_unreadable_message_first_came(lender, registry):
    sent_at = datetime.now(UTC) - timedelta(days=3)
    lender.send([avro(registry)(application(1))], timestamp=int(sent_at.timestamp() * 1000))
    lender.drain()
    lender.settings["SCORESTREAM_SCHEMA_REGISTRY_URL"] = registry.url
    redrive(lender, role="worker")

    lender.drain()

    assert waiting(lender) == {"notice": str(sent_at.date() + timedelta(days=30))}


def test_a_decision_answers_its_own_dead_letter_though_that_had_no_event_id(lender):
    lender.send([application(1), application(2)])
    drain_unable_to_read(lender, "event_id")

    redrive_and_drain(lender)

    assert waiting(lender).keys() == {"notice"}
    lender.release("loan", card(cutoff=500))
    lender.command("audit", "redecide", "--model", "loan@1", "--reason", "Cut-off", role="worker")
    assert waiting(lender) == {}


def test_the_credit_report_that_was_sent_last_stands_though_it_was_not_scored_last(lender):
    first = application(1, credit_report=REPORT | {"score": 543})
    second = application(1, "20,000 USD", event_id="second", credit_report=REPORT | {"score": 688})
    lender.send([first, second])
    drain_unable_to_read(lender, "application_id")
    redrive_and_drain(lender)
    lender.send([application(1, event_id="third")])
    lender.drain()

    found = lender.command("audit", "search", "--final", "--json", role="auditor").stdout

    assert [each["credit_report"]["score"] for each in json.loads(found)["decisions"]] == [688]


def test_deciding_again_does_not_answer_a_correction_that_was_unreadable(lender):
    lender.send([application(1)])
    lender.drain()
    lender.send([application(1, "90,000 USD", event_id="corrected")])
    drain_unable_to_read(lender, "application_id")
    lender.release("loan", card(cutoff=535))
    lender.command("audit", "redecide", "--model", "loan@1", "--reason", "Cut-off", role="worker")

    redrive_and_drain(lender)

    assert waiting(lender).keys() == {"notice", "scoring"}


def test_a_correction_that_the_underwriter_could_not_see_goes_back_to_one(lender):
    lender.send([application(1, home="own")])
    lender.drain()
    lender.send([application(1, 90_000, "own", event_id="corrected")])
    drain_unable_to_read(lender, "application_id")
    reasons = "--reason", "Low income", "--notice-reason", "Income too low"
    lender.command("audit", "override", "A1", "--outcome", "decline", *reasons, role="privacy")

    redrive_and_drain(lender)

    assert waiting(lender).keys() == {"notice", "underwriter"}


@pytest.mark.parametrize("seen", ["its correction", "itself, redriven"])
def test_an_unreadable_message_does_not_undo_an_approval_of_itself_or_of_a_later_one(lender, seen):
    lender.send([application(1, model="car")])
    drain_unable_to_read(lender, "application_id")
    if seen == "its correction":
        lender.send([application(1, model="car", event_id="corrected")])
        lender.drain()
    else:
        redrive_and_drain(lender)
    reason = "--reason", "Met"
    lender.command("audit", "override", "A1", "--outcome", "approve", *reason, role="privacy")
    lender.release("car", card())

    redrive_and_drain(lender)

    assert [each["outcome"] for each in lender.read("decisions")] == ["approve"]
