"""The first release gave all the records of a batch one time. Their offsets tell their order."""

from tests.support.applicants import DECLINE, UNREADABLE, owed, sent_for
from tests.support.office import APPROVED, REFERRED, REPORT


def give_one_time(office):
    office.tamper("UPDATE dead_letter_records SET recorded_at = (SELECT decided_at FROM decisions)")
    office.tamper(
        "UPDATE notice_queue SET first_at = (SELECT decided_at FROM decisions), "
        "last_at = (SELECT decided_at FROM decisions)"
    )


def test_a_correction_that_failed_behind_its_original_is_owed(office):
    office.decide(sent_for("P", 1, **APPROVED), sent_for("P", 2, **UNREADABLE))
    give_one_time(office)
    assert owed(office) == {("P", "scoring")}


def test_a_mistyped_model_that_was_corrected_is_not_owed(office):
    office.decide(sent_for("P", 1, model="laon"), sent_for("P", 2, **APPROVED))
    give_one_time(office)
    assert owed(office) == set()


def test_a_letter_has_the_credit_score_of_a_correction_that_failed(office):
    first = sent_for("P", 1, credit_report=REPORT | {"score": 799}, **REFERRED)
    corrected = sent_for("P", 2, credit_report=REPORT | {"score": 612}, **UNREADABLE)
    office.decide(first, corrected)
    office(DECLINE)
    give_one_time(office)

    letter = office("notice issue A1").stdout

    assert [line.strip() for line in letter.splitlines() if "Score:" in line] == ["Score: 612"]
