"""People who are named in messages that could not be scored, and what comes after those."""

import json
import random
from contextlib import closing, suppress

import pytest

from scorestream.errors import ScorestreamError
from scorestream_registry.audit_log import ChangedSinceSeen
from scorestream_registry.compliance.notices.queue import drop_entries, settled_entries
from tests.support.applicants import (
    APPROVE,
    DECLINE,
    DECLINED,
    UNREADABLE,
    owed,
    sent_for,
    together,
)
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.office import APPROVED, REFERRED, REPORT


def test_an_override_is_refused_if_a_correction_failed_since_it_was_read(office):
    office.decide(sent_for("P", 1, **REFERRED))
    with office.audit_log("underwriter") as log:
        [before] = log.referrals().items
        office.decide(sent_for("P", 2, **UNREADABLE))

        with pytest.raises(ChangedSinceSeen, match="could not be scored"):
            log.override("A1", "approve", "Checked", seen=before.record)
        assert owed(office) == {("P", "underwriter"), ("P", "scoring")}

        [after] = log.referrals().items
        assert log.override("A1", "approve", "Checked", seen=after.record).is_new
        assert not log.override("A1", "approve", "Checked", seen=after.record).is_new


def test_an_override_of_a_failed_correction_replaces_the_decision_that_stands(office):
    office.decide(sent_for("P", 1, **APPROVED), sent_for("P", 2, **UNREADABLE))
    with office.audit_log("underwriter") as log:
        _, failed = log.statuses("A1")

    office(DECLINE, "--seen", failed.record)

    assert office.final() == {("A1", "P"): ("decline", "underwriter")}


def test_an_override_that_could_not_stand_is_refused(embedded):
    embedded.decide(sent_for(None, 1, **APPROVED), sent_for("P", 2, **UNREADABLE))

    assert "leave out --applicant" in embedded(DECLINE, "--applicant", "P", status=2).stderr
    assert embedded.count("override_records") == 0


def test_an_override_of_others_leaves_that_of_a_dead_letter_standing(office):
    office.decide(sent_for("R", 1, **UNREADABLE))
    office(DECLINE)
    office.decide(together(2, **REFERRED))

    office(APPROVE, "--applicant", "P")

    assert office.final()["A1", "R"] == DECLINED
    assert owed(office) == {("R", "notice")}


def test_a_correction_that_names_nobody_is_also_about_one_whom_only_a_dead_letter_names(office):
    office.decide(together(1, **UNREADABLE), sent_for("Q", 2, **REFERRED))
    office(DECLINE, "--applicant", "P")
    office(APPROVE, "--applicant", "Q")

    office.decide(sent_for(None, 3, **REFERRED))

    assert office.final() == {("A1", "P"): ("refer", "model"), ("A1", "Q"): ("refer", "model")}
    assert owed(office) == {("P", "notice"), ("P", "underwriter"), ("Q", "underwriter")}


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_dead_letters_notice_outlasts_a_correction_that_names_nobody(office, is_sent):
    office.decide(sent_for("P", 1, **UNREADABLE))
    office(DECLINE)
    if is_sent:
        office.notify("A1")

    office.decide(sent_for(None, 2, **APPROVED))

    assert {step for _, step in owed(office)} == {"underwriter"} | (
        set() if is_sent else {"notice"}
    )


def test_one_who_joined_in_a_dead_letter_is_chosen_by_its_record(office):
    office.decide(sent_for("P", 1, **APPROVED), sent_for(None, 2, **APPROVED))
    office.decide(together(3, **UNREADABLE))
    with office.audit_log("underwriter") as log:
        [record] = [each.record for each in log.statuses("A1") if each.applicant_id == "Q"]

    office(DECLINE, "--seen", record)

    assert office.final() == {("A1", "P"): ("approve", "model"), ("A1", "Q"): DECLINED}


def test_an_override_of_a_joint_dead_letter_does_not_replace_a_later_one(embedded):
    embedded.decide(together(1, **UNREADABLE), sent_for("P", 2, **UNREADABLE))
    embedded(DECLINE, "--applicant", "P")

    assert "decided apart since" in embedded(APPROVE, "--applicant", "Q", status=2).stderr
    assert embedded.final() == {("A1", "P"): DECLINED}


def test_a_second_message_that_cannot_be_scored_waits_unless_it_is_the_first_again(office):
    office.decide(sent_for("P", 1, **UNREADABLE))
    office("audit override A1 --outcome withdrawn --reason Phoned")
    with office.audit_log("underwriter") as log:
        [before] = log.statuses("A1")
    office.decide(sent_for("P", 1, **UNREADABLE))
    assert owed(office) == set()

    office.decide(sent_for("P", 2, **UNREADABLE))

    assert owed(office) == {("P", "scoring")}
    assert "could not be scored" in office(DECLINE, "--seen", before.record, status=2).stderr
    office(DECLINE)
    assert owed(office) == {("P", "notice")}


def test_another_bad_message_under_the_same_event_id_waits(office):
    office.decide(sent_for("P", 1, **UNREADABLE))
    office("audit override A1 --outcome withdrawn --reason Phoned")

    office.decide(sent_for("P", 1, income="a great deal"))

    assert owed(office) == {("P", "scoring")}


def test_a_bad_message_waits_though_its_event_id_is_scored_for_another(office):
    office.decide(sent_for("P", 1, **UNREADABLE), sent_for("Q", 1, **APPROVED))

    office("notice issue --all")

    assert owed(office) == {("P", "scoring")}


def test_the_same_override_answers_a_correction_that_failed_since(office):
    office.decide(sent_for("P", 1, **REFERRED))
    office(APPROVE)
    office.decide(sent_for("P", 2, **UNREADABLE))

    for _attempt in range(2):
        office(APPROVE)

    assert owed(office) == set()
    assert office.count("override_records") == 2


def test_a_newcomer_leaves_the_correction_of_a_dead_letter_standing(office):
    office.decide(sent_for("P", 1, **UNREADABLE), sent_for(None, 2))

    office.decide(sent_for("Q", 3, **APPROVED))

    assert office.final() == {("A1", "P"): ("decline", "model"), ("A1", "Q"): ("approve", "model")}
    assert owed(office) == {("P", "notice")}


def test_the_decline_of_a_message_to_a_mistyped_model_holds_where_it_is_sent_next(office):
    office.decide(sent_for("P", 1, model="mistyped", **APPROVED))
    office(DECLINE)

    [answer] = office.decide(sent_for("P", 2, **APPROVED)).messages

    assert json.loads(answer)["outcome"] == "refer"
    assert office.final() == {("A1", "P"): ("refer", "model")}
    assert owed(office) == {("P", "notice"), ("P", "underwriter")}


def test_a_correction_to_a_mistyped_model_counts_as_failed(embedded):
    embedded.decide(sent_for("P", 1, **REFERRED))
    [case] = embedded.json("referrals")

    embedded.decide(sent_for("P", 2, model="mistyped", **APPROVED))

    assert "could not be scored" in embedded(APPROVE, "--seen", case["record"], status=2).stderr


@pytest.mark.parametrize("options", [[], ["--model", "mistyped"], ["--model", "loan"]])
def test_an_override_of_a_mistyped_correction_replaces_the_decision_that_stands(office, options):
    office.decide(sent_for("P", 1), sent_for("P", 2, model="mistyped", **APPROVED))

    office(APPROVE, *options)

    assert office.final() == {("A1", "P"): ("approve", "underwriter")}
    assert [message["model"] for message in office.outbox()] == ["loan"]
    assert owed(office) == set()


def test_a_later_override_replaces_that_of_a_message_to_a_mistyped_model(office):
    office.decide(sent_for("P", 1, model="mistyped"))
    office(DECLINE)
    office.decide(sent_for("P", 2, **UNREADABLE))

    office(APPROVE, "--model", "loan")

    assert office.final() == {("A1", "P"): ("approve", "underwriter")}
    assert owed(office) == set()


def test_an_override_of_a_mistyped_joint_message_spares_one_who_was_scored(office):
    office.decide(together(1, model="mistyped"), sent_for("P", 2, **APPROVED))
    office(DECLINE, "--applicant", "Q")
    standing = {("A1", "P"): ("approve", "model"), ("A1", "Q"): DECLINED}
    assert office.final() == standing

    office.decide(sent_for("P", 3, **APPROVED))

    assert office.final() == standing
    assert owed(office) == {("Q", "notice")}


def test_a_failed_joint_correction_waits_for_the_one_whom_its_override_is_not_for(office):
    office.decide(sent_for("P", 1, **APPROVED), together(2, **UNREADABLE))

    said = office(DECLINE, "--applicant", "Q").stderr

    assert "It is not for P" in said
    assert "It stands for" not in said
    assert owed(office) == {("P", "scoring"), ("Q", "notice")}


def record_of_the_unnamed(office):
    with office.audit_log("underwriter") as log:
        [record] = [each.record for each in log.statuses("A1") if each.applicant_id is None]
    return record


def test_an_override_of_a_dead_letter_that_names_nobody_is_for_those_named_before(office):
    office.decide(together(1, **UNREADABLE), sent_for(None, 2, **UNREADABLE))

    office(DECLINE, "--seen", record_of_the_unnamed(office))

    assert office.final() == {("A1", "P"): DECLINED, ("A1", "Q"): DECLINED}
    assert owed(office) == {("P", "notice"), ("Q", "notice")}


def test_an_override_of_a_dead_letter_about_people_who_stand_apart_is_refused(embedded):
    first = sent_for("P", 1, **REFERRED), sent_for("Q", 2, **UNREADABLE)
    embedded.decide(*first, sent_for(None, 3, **UNREADABLE))

    refusal = embedded(DECLINE, "--seen", record_of_the_unnamed(embedded), status=2)

    assert "choose one with --applicant" in refusal.stderr


def test_a_product_that_is_not_live_keeps_its_own_wait_and_decline(office):
    office.register("card", card())
    office.decide(sent_for("P", 1, model="card"), sent_for("P", 2, **APPROVED))
    office("notice issue --all")
    assert owed(office) == {("P", "scoring")}
    office(DECLINE, "--model", "card")

    office.decide(sent_for("P", 3, **APPROVED))

    final = office.sql("SELECT model, outcome FROM final_decisions ORDER BY model")
    assert final == [("card", "decline"), ("loan", "approve")]
    assert owed(office) == {("P", "notice")}


def reported_by(provider):
    return {"credit_report": REPORT | {"provider": provider}}


@pytest.mark.parametrize(
    "others",
    [
        [sent_for("Q", 1), sent_for(None, 2, **reported_by("Not P's"))],
        [sent_for("Q", 1), sent_for(None, 2, **reported_by("Not P's"), **UNREADABLE)],
        [sent_for("Q", 1, **UNREADABLE), sent_for(None, 2, **reported_by("Not P's"))],
        [sent_for(None, 1, **reported_by("Not P's")), sent_for("Q", 2)],
        [sent_for(None, 1, **reported_by("Not P's")), sent_for("Q", 2, **UNREADABLE)],
        [sent_for("P", 0), sent_for("Q", 1), sent_for(None, 2, **reported_by("Not P's"))],
    ],
)
def test_a_persons_export_has_no_report_that_may_be_anothers(embedded, others):
    embedded.decide(*others, sent_for("P", 3, **reported_by("P's own")))
    export = embedded.folder / "P.json"

    embedded("audit explain --applicant P --output", export)

    assert "P's own" in export.read_text()
    assert "Not P's" not in export.read_text()


def made_up_event(rng, id, number):
    people = [f"{id}-{person}" for person in rng.choice(["", "", "P", "Q", "R", "PQ"])]
    members = rng.choice([{}, APPROVED, REFERRED, UNREADABLE, UNREADABLE, {"model": "mistyped"}])
    event = application(number, application_id=id, event_id=f"{id}-{number}", **members)
    if len(people) > 1:
        return event | {"applicants": [{"applicant_id": person} for person in people]}, people
    return event | ({"applicant_id": people[0]} if people else {}), people


def standing(statuses):
    own = (each for each in statuses if each.applicant_id and not each.is_unanswered)
    return {each.applicant_id: (each.outcome, each.final_decision.key) for each in own}


def test_nobody_is_lost_or_changed_by_an_event_that_names_others(office):
    with closing(Desk(office)) as desk, office.audit_log("underwriter") as log:
        waiting = set()
        for seed in range(30):
            rng = random.Random(seed)
            id = f"A{seed}"
            named = set()
            statuses = []
            for number in range(6):
                event, people = made_up_event(rng, id, number)
                others = {who: was for who, was in standing(statuses).items() if who not in people}
                desk.decide(event)
                named.update(people)
                statuses = log.statuses(id)
                if people:
                    assert others.items() <= standing(statuses).items(), (seed, number)
                # What came before any name stands for all, until somebody is decided by name.
                listed = {each.applicant_id for each in statuses}
                assert None in listed or named <= listed, (seed, number)
                if rng.random() < 0.3:
                    with suppress(ScorestreamError):
                        seen = rng.choice(statuses).record
                        log.override(id, "decline", "Fraud", notice_reasons=["Fraud"], seen=seen)
                    statuses = log.statuses(id)
                with office.transaction() as connection:
                    drop_entries(connection, settled_entries(connection, [id]))
            waiting |= {(id, each.applicant_id, s) for each in statuses for s in each.pending_steps}

    due = office.json("notice due")
    assert {(e["application_id"], e["applicant_id"], e["waiting_for"]) for e in due} == waiting
    assert {step for *_, step in waiting} == {"scoring", "underwriter", "notice"}
