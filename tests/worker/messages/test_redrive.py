import json
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.producers import avro
from tests.worker.messages.test_on_kafka import validate


def redrive(lender, *options, **details):
    """For each code, the counts that are not zero."""
    rows = json.loads(lender.command("redrive", "--json", *options, **details).stdout)
    return {row.pop("code"): {fate: n for fate, n in row.items() if n} for row in rows}


def erase(lender, *whom):
    lender.command("audit", "retention", "--months", 0, "--reason", "Test")
    options = "--reason", "Asked", "--retention-months", 0
    lender.command("audit", "erase", *whom, *options, role="privacy")


def test_redrive_sends_the_original_bytes_once_and_never_a_stale_application(lender, registry):
    waiting = json.dumps(application(1, model="car"), indent=3).encode()
    write = avro(registry)
    framed = write(application(2))
    stale = [application(3, model="car"), write(application(4))]
    lender.send([waiting, waiting, framed, *stale, None, application(5), application(5, income=1)])
    lender.drain()
    lender.release("car", card())
    lender.settings["SCORESTREAM_SCHEMA_REGISTRY_URL"] = registry.url
    lender.send([application(3, model="car", event_id="new3"), application(4, event_id="new4")])
    lender.drain()

    first = redrive(lender, role="worker")
    resent = [message.value() for message in lender.messages("applications")[10:]]
    lender.drain()
    second = redrive(lender, role="auditor")

    assert first == {
        "unknown_model": {"resubmitted": 1, "copies": 1, "decided_since": 1},
        "malformed_message": {"resubmitted": 1, "decided_since": 1},
        "empty_message": {"hopeless": 1},
        "conflicting_event": {"decided_since": 1},
    }
    assert resent == [waiting, framed]
    assert not any("resubmitted" in fates for fates in second.values())
    assert len(lender.messages("applications")) == 12
    decided = {event for (event,) in lender.sql("SELECT event_id FROM audit_log")}
    assert decided == {"e1", "e2", "new3", "new4", "e5"}


def test_options_narrow_the_choice_and_an_erased_letter_stays_gone(lender):
    (lender.folder / "rows.csv").write_text("application_id,income,home\nA3,much,own\n")
    lender.command("submit", "loan", "rows.csv", role="worker")
    lender.send([application(1, model="car"), application(2, model="boat")])
    lender.drain()
    one = {"resubmitted": 1}

    def dry(*options, status=0):
        return redrive(lender, "--dry-run", *options, role="worker", status=status)

    assert dry("--code", "invalid_value", "--from", "2020-01-01") == {"invalid_value": one}
    assert dry("--model", "car", "--model", "loan", "--application", "A1") == {"unknown_model": one}
    assert dry("--to", "2020-01-01", status=1) == {}
    validate("application", lender.read("applications"))
    assert len(lender.messages("applications")) == 3

    erase(lender, "A1")
    assert redrive(lender, "--code", "unknown_model", role="worker") == {"unknown_model": one}
    assert lender.read("applications")[3:] == [application(2, model="boat")]


def test_redrive_does_not_undo_an_underwriters_decision(lender):
    lender.send([application(1, model="car"), application(2, model="car")])
    lender.drain()
    lender.command(
        "audit", "override", "A1", "--outcome", "approve", "--reason", "Met", role="privacy"
    )

    assert redrive(lender, role="worker") == {
        "unknown_model": {"resubmitted": 1, "decided_since": 1}
    }
    assert lender.read("applications")[2:] == [application(2, model="car")]


def test_a_message_that_is_erased_on_its_way_back_stays_erased(lender):
    lender.send([application(1, model="car", applicant_id="P1")])
    lender.drain()
    lender.release("car", card())
    redrive(lender, role="worker")
    erase(lender, "--applicant", "P1")

    lender.drain()

    assert lender.count() == 0
    assert lender.sql("SELECT count(*) FROM dead_letter_records WHERE erased_by IS NULL") == [(0,)]
    assert lender.read("decisions") == []


def test_a_cloud_event_is_redriven_with_the_id_that_was_in_its_header(lender):
    lender.send([application(1, model="car", event_id=None)], headers={"ce_id": "ce-1"})
    lender.drain()
    lender.release("car", card())
    redrive(lender, role="worker")
    lender.drain()
    assert [each["event_id"] for each in lender.read("decisions")] == ["ce-1"]


def test_redrive_holds_few_payloads_at_a_time(lender):
    with closing(Desk(lender)) as desk:
        for first in range(0, 400, 20):
            desk.decide(*(b"%d" % n + b"x" * 250_000 for n in range(first, first + 20)))
    lender.settings["SCORESTREAM_TOPICS_PREFIX"] = ""

    tracemalloc.start()
    counts = redrive(lender, "--dry-run", role="worker")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert counts == {"malformed_message": {"resubmitted": 400}}
    assert peak_bytes < 400 * 250_000 / 2


def test_a_late_retry_of_a_corrected_message_is_stale_without_its_first_copy_too(lender):
    stale = application(1, income="plenty")
    lender.send([stale, application(1, event_id="corrected")])
    lender.drain()
    since = datetime.now(UTC).isoformat()
    lender.send([stale])
    lender.drain()

    assert redrive(lender, "--from", since, role="worker") == {
        "invalid_value": {"decided_since": 1}
    }


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_a_redriven_message_does_not_replace_a_correction_that_overtook_it(lender, in_one_batch):
    lender.send([application(1, 50_000, "own", model="car")])
    lender.drain()
    lender.release("car", card())
    lender.send([application(1, model="car", event_id="corrected")])
    assert redrive(lender, role="worker") == {"unknown_model": {"resubmitted": 1}}

    lender.drain(*(() if in_one_batch else ("--batch-size", 1)))

    assert lender.sql("SELECT event_id, outcome FROM final_decisions") == [("corrected", "decline")]
    lender.command("audit", "verify", role="auditor")


def test_a_correction_that_fails_behind_its_redriven_original_is_still_owed(lender):
    corrected = application(1, income="52,000 USD", model="car", event_id="corrected")
    lender.send([application(1, model="car"), corrected])
    lender.drain()
    lender.release("car", card())
    redrive(lender, role="worker")
    lender.drain()

    due = json.loads(lender.command("notice", "due", "--json", role="privacy").stdout)

    assert "scoring" in {row["waiting_for"] for row in due}
    assert redrive(lender, "--dry-run", role="worker")["unknown_model"]["resubmitted"] == 1


def test_one_applicants_decision_does_not_keep_another_from_being_redriven(lender):
    failed = application(1, applicant_id="P", income="plenty")
    lender.send([failed, application(1, applicant_id="Q", event_id="other")])
    lender.drain()

    assert redrive(lender, role="worker") == {"invalid_value": {"resubmitted": 1}}


def test_a_late_retry_that_is_redriven_behind_its_correction_is_skipped(lender):
    original = application(1, model="car")
    lender.send([original])
    lender.drain()
    since = datetime.now(UTC).isoformat()
    lender.send([application(1, model="car", event_id="corrected"), original])
    lender.drain()
    lender.release("car", card())
    redrive(lender, "--from", since, role="worker")

    lender.drain()

    assert lender.sql("SELECT event_id FROM final_decisions") == [("corrected",)]


def test_a_joint_applicant_whom_a_correction_leaves_out_is_decided_too(lender):
    people = [{"applicant_id": "P"}, {"applicant_id": "Q"}]
    alone = application(1, model="car", applicant_id="P", event_id="alone")
    lender.send([application(1, model="car", applicants=people), alone])
    lender.drain()
    lender.release("car", card())
    redrive(lender, role="worker")

    lender.drain()

    standing = lender.sql("SELECT applicant_id, event_id FROM final_decisions ORDER BY 1")
    assert standing == [("P", "alone"), ("Q", "e1")]


def test_a_failing_retry_of_the_original_is_no_correction_of_a_redriven_message(lender):
    bad = application(1, model="car", income="12,000 USD")
    lender.send([bad, application(1, model="car", event_id="corrected")])
    lender.drain()
    lender.release("car", card())
    lender.send([bad])
    redrive(lender, role="worker")

    lender.drain()

    assert lender.sql("SELECT event_id FROM final_decisions") == [("corrected",)]


@pytest.mark.parametrize("are_both", [True, False])
def test_messages_whose_ids_were_unreadable_are_decided_in_their_order(lender, registry, are_both):
    write = avro(registry)
    corrected = application(1, model="car", event_id="corrected")
    lender.send([write(application(1, model="car")), write(corrected) if are_both else corrected])
    lender.drain()
    lender.release("car", card())
    lender.settings["SCORESTREAM_SCHEMA_REGISTRY_URL"] = registry.url
    redrive(lender, role="worker")

    lender.drain("--batch-size", 1)

    assert lender.sql("SELECT event_id FROM final_decisions") == [("corrected",)]


def test_a_correction_stays_in_reach_after_a_mapping_hid_its_application_id(lender):
    settings = lender.folder / "scorestream.toml"
    settings.write_text('[messages]\napplication_id = "loan.number"\n')
    lender.send([application(1), application(1, event_id="corrected", income="plenty")])
    lender.drain()
    settings.unlink()
    redrive(lender, role="worker")
    lender.drain()

    fates = redrive(lender, "--dry-run", role="worker")

    assert sum(each.get("resubmitted", 0) for each in fates.values()) == 1
