"""People who are sent apart under one application, and events on it that name nobody."""

import json
import random
from contextlib import closing

import pytest

from scorestream_registry.audit_log import ChangedSinceSeen
from tests.support.applicants import (
    DECLINE,
    UNREADABLE,
    owed,
    sent_for,
    together,
)
from tests.support.cards import application
from tests.support.desk import Desk
from tests.support.office import APPROVED, REFERRED


def test_an_event_that_names_nobody_gives_nobody_the_override_of_another(office):
    office.decide(sent_for("Q", 1, **APPROVED))
    office(DECLINE)
    office.decide(sent_for("P", 2, **APPROVED))
    office("audit override A1 --applicant P --outcome approve --reason Checked")

    [answer] = office.decide(sent_for(None, 3, **APPROVED)).messages

    assert json.loads(answer)["outcome"] == "refer"
    assert set(office.final().values()) == {("refer", "model")}
    assert owed(office) == {("P", "underwriter"), ("Q", "underwriter"), ("Q", "notice")}


def test_a_person_named_in_the_same_batch_does_not_get_the_override_of_another(embedded):
    embedded.decide(sent_for("P", 1, **APPROVED))
    embedded(DECLINE)
    embedded.decide(sent_for(None, 2, **APPROVED))
    assert embedded.final() == {("A1", "P"): ("decline", "underwriter")}

    embedded.decide(sent_for("Q", 3, **APPROVED), sent_for(None, 4, **APPROVED))

    assert embedded.final()["A1", "Q"] == ("refer", "model")


def test_an_override_for_one_applicant_is_refused_where_it_would_decide_for_another(embedded):
    embedded.decide(*(sent_for(person, n, **REFERRED) for n, person in enumerate(["P", "Q", None])))
    withdraw = "audit override A1 --outcome withdrawn --reason Phoned"

    assert "several applicants" in embedded(withdraw, "--applicant", "P", status=2).stderr

    embedded(withdraw)
    assert set(embedded.final().values()) == {("withdrawn", "underwriter")}


def test_a_person_named_later_in_the_batch_does_not_undo_an_override(embedded):
    embedded.decide(sent_for("P", 1, **APPROVED))
    embedded(DECLINE)

    embedded.decide(sent_for(None, 2, **APPROVED), sent_for("Q", 3, **APPROVED))

    assert embedded.final()["A1", "P"] == ("decline", "underwriter")


def test_a_newcomer_does_not_get_the_override_of_a_decision_that_names_nobody(office):
    office.decide(sent_for("P", 1, **REFERRED), sent_for(None, 2, **REFERRED))
    office(DECLINE)

    office.decide(sent_for("P", 3, **REFERRED), sent_for("Q", 4, **REFERRED))

    assert office.final() == {
        ("A1", "P"): ("decline", "underwriter"),
        ("A1", "Q"): ("refer", "model"),
    }
    assert owed(office) == {("P", "notice"), ("Q", "underwriter")}


def test_a_shared_decision_is_chosen_by_its_record_when_a_third_person_is_apart(embedded):
    embedded.decide(*(sent_for(who, n, **REFERRED) for n, who in enumerate(["P", "Q", None, "R"])))
    refusal = embedded(DECLINE, "--applicant", "P", status=2).stderr
    record = refusal.partition("--seen ")[2].split()[0]

    for _attempt in range(2):
        embedded(DECLINE, "--seen", record)

    assert embedded.final() == {
        ("A1", "P"): ("decline", "underwriter"),
        ("A1", "Q"): ("decline", "underwriter"),
        ("A1", "R"): ("refer", "model"),
    }
    assert embedded.count("override_records") == 1
    embedded.decide(sent_for("P", 4, **APPROVED), sent_for("Q", 5, **APPROVED))
    with embedded.audit_log("underwriter") as log, pytest.raises(ChangedSinceSeen):
        log.override("A1", "approve", "Checked", seen=record)


@pytest.mark.parametrize("in_one_batch", [False, True])
@pytest.mark.parametrize(
    ("first", "again", "is_repeat"),
    [
        ("PQ", "QP", True),
        ("PQ", "Q", True),
        ("PQ", "", True),
        ("", "PQ", True),
        ("PQ", "PR", False),
        ("PQ", "R", False),
        ("P", "PQ", False),
    ],
)
def test_an_event_that_comes_again_with_a_new_person_is_a_conflict(
    embedded, first, again, is_repeat, in_one_batch
):
    events = [
        application(1, applicants=[{"applicant_id": person} for person in people] or None)
        for people in (first, again)
    ]
    with closing(Desk(embedded)) as desk:
        batches = [events] if in_one_batch else [[event] for event in events]
        decision, answer = (each for batch in batches for each in desk.settle(*batch))

    assert answer == (decision if is_repeat else "conflicting_event")


@pytest.mark.parametrize(
    "shared", [[together(1)], [sent_for(who, n) for n, who in enumerate(["P", "Q", None])]]
)
def test_a_decline_of_the_one_who_was_left_behind_is_not_the_others(office, shared):
    office.decide(*shared, sent_for("P", 3, **APPROVED))
    office(DECLINE, "--applicant", "Q")

    office.decide(sent_for("P", 4, **APPROVED), sent_for("P", 5))

    assert office.final() == {
        ("A1", "P"): ("decline", "model"),
        ("A1", "Q"): ("decline", "underwriter"),
    }
    assert "Unverified" not in office("notice issue A1 --applicant P").stdout


@pytest.mark.parametrize(
    ("again", "outcomes"),
    [
        (together(3, **REFERRED), {"P": "refer", "Q": "refer"}),
        (sent_for(None, 3, **REFERRED), {"P": "refer", "Q": "refer"}),
        (sent_for("P", 3, **REFERRED), {"P": "decline", "Q": "approve"}),
        (sent_for("Q", 3, **REFERRED), {"P": "decline", "Q": "approve"}),
    ],
)
def test_an_approval_of_the_one_who_was_left_behind_undoes_no_decline(office, again, outcomes):
    office.decide(together(1, **REFERRED), sent_for("P", 2, **REFERRED))
    office(DECLINE, "--applicant", "P")
    office("audit override A1 --applicant Q --outcome approve --reason Checked")

    office.decide(again)

    assert {person: final[0] for (_, person), final in office.final().items()} == outcomes
    assert {person for person, step in owed(office) if step == "notice"} == {"P"}


def made_up_event(rng, id, number):
    people = rng.choice(["", "P", "Q", "R", "PQ", "PQ", "QR"])
    event = application(number, application_id=id, event_id=f"{id}-{number}", **REFERRED)
    if len(people) > 1:
        return event | {"applicants": [{"applicant_id": person} for person in people]}
    return event | ({"applicant_id": people} if people else {})


def test_nobody_ever_gets_an_underwriters_decision_that_was_not_their_last(embedded):
    outlasted = 0
    with closing(Desk(embedded)) as desk, embedded.audit_log("underwriter") as log:
        for seed in range(40):
            rng = random.Random(seed)
            id = f"A{seed}"
            desk.decide(sent_for("P", 0, **REFERRED) | {"application_id": id, "event_id": id})
            last = {}
            for number in range(8):
                desk.decide(made_up_event(rng, id, number))
                statuses = log.statuses(id)
                for status in statuses:
                    person = status.applicant_id
                    letter = status.adverse_action
                    assert (letter and letter.override.reason) == last.get(person), (seed, number)
                    outlasted += bool(status.override and status.basis.override)
                if rng.random() < 0.6:
                    reason = f"Case {number}"
                    seen = rng.choice(statuses).record
                    done = log.override(id, "decline", reason, notice_reasons=["Fraud"], seen=seen)
                    last |= {status.applicant_id: reason for status in done.after}
    assert outlasted > 50


@pytest.mark.parametrize("change", [{"income": 21_000}, UNREADABLE, {"submitted_at": "soon"}])
def test_a_changed_retry_does_not_bring_back_an_erased_joint_applicant(office, change):
    people = [{"applicant_id": "ERASED-ONE"}, {"applicant_id": "Q"}]
    office.decide(application(1, applicants=people, **APPROVED))
    office.lift_retention()
    office("audit erase --applicant ERASED-ONE --reason Asked")

    with closing(Desk(office)) as desk:
        desk.settle(application(2))
        assert desk.settle(application(1, applicants=people, **APPROVED | change)) == [None]
        alone = application(1, applicant_id="Q", income=1)
        assert desk.settle(alone) == ["conflicting_event"]

    assert b"ERASED-ONE" not in office.dump()


@pytest.mark.parametrize("in_one_batch", [False, True])
@pytest.mark.parametrize("newcomer", [sent_for("Q", 3, **APPROVED), together(3, **APPROVED)])
def test_an_override_made_before_any_name_is_only_for_the_first_named(
    embedded, newcomer, in_one_batch
):
    embedded.decide(sent_for(None, 1, **APPROVED))
    embedded(DECLINE)
    events = [sent_for("P", 2, **APPROVED), newcomer]

    for batch in [events] if in_one_batch else [[event] for event in events]:
        embedded.decide(*batch)

    assert embedded.final()["A1", "Q"] == ("refer", "model")
    assert {person for person, step in owed(embedded) if step == "notice"} == {"P"}
