"""Erasing where one `event_id` has both a decision and a dead letter."""

import pytest

from tests.support.applicants import UNREADABLE, owed, sent_for
from tests.support.cards import application
from tests.support.office import APPROVED


def people(*ids):
    return [{"applicant_id": id} for id in ids]


@pytest.mark.parametrize("is_decided_first", [True, False])
def test_a_retry_with_other_bytes_brings_nobody_back(office, is_decided_first):
    office.lift_retention()
    joint = application(1, applicants=people("P", "Quentin"), **APPROVED)
    alone = sent_for("P", 1, **APPROVED)
    bad = application(1, applicants=people("P", "Quentin"), **UNREADABLE)
    for message in (alone, joint) if is_decided_first else (bad, alone):
        office.decide(message)
    office("audit erase --applicant Quentin --reason Request")

    answers = office.decide(joint | {"sent_at": "2027-01-05T10:00:00Z"}, alone).messages

    assert [answer is not None for answer in answers] == [False, True]
    assert b"Quentin" not in office.dump()


def test_a_retry_with_other_bytes_brings_no_application_back(office):
    office.lift_retention()
    stray = application(1, application_id="Stray")
    office.decide(application(1), stray)
    office("audit erase Stray --reason Request")

    office.decide(stray | {"sent_at": "2027-01-05T10:00:00Z"})

    assert b"Stray" not in office.dump()


def test_erasing_one_person_spares_the_joint_dead_letter_of_two_others(office):
    office.lift_retention()
    office.decide(sent_for("P", 1, **APPROVED))
    office.decide(application(1, application_id="A2", applicants=people("Rita", "Sam")))

    office("audit erase --applicant P --reason Request")

    assert owed(office) == {("Rita", "scoring"), ("Sam", "scoring")}
