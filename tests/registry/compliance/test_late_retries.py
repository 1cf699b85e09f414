"""A producer's retry of a bad message, which arrives after its correction, changes nothing."""

import json

import pytest

from tests.support.applicants import DECLINE, UNREADABLE, owed, sent_for
from tests.support.cards import card
from tests.support.office import APPROVED, REFERRED, REPORT


def test_a_letter_discloses_the_corrected_credit_score(office):
    bad = sent_for("P", 1, credit_report=REPORT | {"score": 799}, **UNREADABLE)
    office.decide(bad, sent_for("P", 2, credit_report=REPORT | {"score": 612}, **REFERRED), bad)
    office(DECLINE)

    assert "Score: 612" in office("notice issue A1").stdout


@pytest.mark.parametrize("fault", [UNREADABLE, {"model": "laon"}])
def test_nobody_waits_for_it_to_be_scored(office, fault):
    bad = sent_for("P", 1, **fault)
    for message in (bad, sent_for("P", 2, **APPROVED), bad):
        office.decide(message)

    assert owed(office) == set()


def test_its_entry_in_the_notice_queue_is_dropped(served):
    bad = sent_for("P", 1, **UNREADABLE)
    for message in (bad, sent_for("P", 2, **APPROVED), bad):
        served.decide(message)

    served("notice issue --all")

    assert served.count("notice_queue") == 0


def test_it_keeps_nobody_from_being_decided_again(office):
    office.release("loan", card(cutoff=575))
    bad = sent_for("P", 1, **UNREADABLE)
    office.decide(bad, sent_for("P", 1, income=50_000), bad)
    office("model rollback loan --reason Faulty")

    office("audit redecide --model loan@2 --reason Incident")

    assert office.final() == {("A1", "P"): ("approve", "model")}


def test_a_copy_with_other_spacing_puts_no_old_credit_score_in_a_letter(office):
    bad = sent_for("P", 1, credit_report=REPORT | {"score": 799}, **UNREADABLE)
    corrected = sent_for("P", 2, credit_report=REPORT | {"score": 612}, **REFERRED)
    office.decide(bad, corrected, json.dumps(bad, indent=1).encode())
    office(DECLINE)

    assert "Score: 612" in office("notice issue A1").stdout


def test_it_does_not_make_an_underwriters_form_stale(office):
    bad = sent_for("P", 1, **UNREADABLE)
    office.decide(bad)
    with office.audit_log("underwriter") as log:
        [read] = log.statuses("A1")
    office.decide(bad)

    office(DECLINE, "--seen", read.record)

    assert owed(office) == {("P", "notice")}


def test_a_correction_that_fails_again_still_follows_its_retried_original(office):
    first = sent_for("P", 1, model="car", credit_report=REPORT | {"score": 799}, **REFERRED)
    corrected = sent_for("P", 2, model="car", credit_report=REPORT | {"score": 612}, **UNREADABLE)
    office.decide(first, corrected)
    office.release("car", card())

    office.decide(first, corrected)

    assert owed(office) == {("P", "underwriter"), ("P", "scoring")}
    office(DECLINE)
    assert "Score: 612" in office("notice issue A1").stdout
