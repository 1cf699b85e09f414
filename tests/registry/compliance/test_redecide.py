"""Deciding again those whom a faulty version decided."""

import pytest

from scorestream_registry.compliance.history import loading
from tests.support.applicants import sent_for, together
from tests.support.cards import application, card
from tests.support.office import APPROVED, REFERRED

REDECIDE = "audit redecide --model loan@2 --reason 'Incident 31'"
UNFAIRLY_DECLINED = {"income": 50_000, "home": "rent"}


def roll_back(office):
    office("model rollback loan --reason Faulty")


def test_it_shows_who_would_change_and_then_decides_them_again(office):
    people = [{"applicant_id": "P1"}, {"applicant_id": "P2", "language": "es"}]
    office.release("loan", card(cutoff=570))
    office.decide(
        application(1, applicants=people, **UNFAIRLY_DECLINED),
        application(2),
        application(3, **APPROVED),
        *(application(n, **UNFAIRLY_DECLINED) for n in (4, 5)),
    )
    office("audit override A4 --outcome withdrawn --reason Phoned")
    assert "still live" in office(REDECIDE, status=2).stderr
    roll_back(office)
    office.decide(application(5, event_id="corrected", **REFERRED))
    before = office.final()

    foreseen = office.json(f"{REDECIDE} --dry-run")
    assert office.final() == before
    done = office.json(REDECIDE)

    assert done == foreseen | {"dry_run": False}
    assert (done["decided"], done["changed"]) == (2, 1)
    assert office.final() == before | {("A1", id): ("approve", "model") for id in ("P1", "P2")}
    again = {m["application_id"]: m for m in office.outbox() if m["decided_by"] == "model"}
    assert {id: (m["outcome"], m["version"]) for id, m in again.items()} == {
        "A1": ("approve", 1),
        "A2": ("decline", 1),
    }
    assert again["A1"]["event_id"].startswith("redecide-")
    assert "Incident 31" in office("audit explain A1").stdout
    assert office.json(REDECIDE)["decided"] == 0
    office("audit verify")
    office("audit replay")


def test_an_input_that_the_log_did_not_keep_is_not_taken_for_missing(embedded):
    embedded.release("loan", card(income="salary"), allow_missing=["salary"])
    embedded.decide(application(1, **APPROVED))
    roll_back(embedded)

    done = embedded.json(REDECIDE, status=1)

    assert done["applications"][0]["problem"] == "the log does not hold its income: send it again"
    assert embedded.count() == 1


def test_a_correction_that_arrives_meanwhile_is_not_undone(served, monkeypatch):
    served.release("loan", card(cutoff=570))
    served.decide(*(application(n, **UNFAIRLY_DECLINED) for n in (1, 2)))
    roll_back(served)

    with served.audit_log("worker") as log:
        monkeypatch.setattr(loading, "APPLICATIONS_AT_A_TIME", 1)
        results = log.redecide("loan@2", "Incident 31")
        assert next(results).new_outcome == "approve"
        served.decide(application(2, event_id="corrected"))
        assert "in the meantime" in next(results).problem
        assert list(results) == []

    assert served.final()["A2", None] == ("decline", "model")


@pytest.mark.parametrize(
    "events",
    [["P", "", "Q"], ["P", "R", "", "Q"], ["PR", "", "Q"], ["P", "QS"]],
    ids="-".join,
)
def test_people_who_came_later_keep_nobody_from_being_decided_again(embedded, events):
    def event(number, people):
        named = {"applicants": [{"applicant_id": person} for person in people] or None}
        inputs = APPROVED if "Q" in people else UNFAIRLY_DECLINED
        return application(number, application_id="A1", **named, **inputs)

    embedded.release("loan", card(cutoff=570))
    embedded.decide(*(event(number, people) for number, people in enumerate(events)))
    roll_back(embedded)

    assert embedded.json(REDECIDE)["changed"] == 1

    assert set(embedded.final().values()) == {("approve", "model")}
    assert embedded.sql("SELECT version FROM final_decisions WHERE applicant_id = 'Q'") == [(2,)]


@pytest.mark.parametrize("fault", [{"income": "lots"}, {"model": "mistyped"}])
def test_a_correction_that_could_not_be_scored_is_not_hidden(office, fault):
    office.release("loan", card(cutoff=570))
    office.decide(application(1, **UNFAIRLY_DECLINED), application(1, event_id="2", **fault))
    roll_back(office)

    [left] = office.json(REDECIDE, status=1)["applications"]

    assert "is a dead letter" in left["problem"]
    assert "scoring" in {row["waiting_for"] for row in office.json("notice due")}


@pytest.mark.parametrize(("failed", "is_decided"), [("QR", True), ("QP", False)])
def test_a_joint_dead_letter_holds_up_only_the_people_on_it(office, failed, is_decided):
    people = [{"applicant_id": person} for person in failed]
    office.release("loan", card(cutoff=570))
    office.decide(
        application(1, applicant_id="P", **UNFAIRLY_DECLINED),
        application(1, event_id="2", applicants=people, income="plenty"),
    )
    roll_back(office)

    office(REDECIDE, status=0 if is_decided else 1)

    assert office.final()["A1", "P"] == ("approve" if is_decided else "decline", "model")


def test_a_joint_application_is_not_revived_after_a_correction_for_one_of_its_people(office):
    office.release("loan", card(cutoff=570))
    office.decide(together(1, **UNFAIRLY_DECLINED))
    roll_back(office)
    office.decide(sent_for("P", 2))

    [left] = office.json(REDECIDE, status=1)["applications"]

    assert "have a later decision" in left["problem"]
    assert office.outbox() == []


def test_a_second_run_does_not_wipe_the_list_of_the_first(embedded):
    embedded.release("loan", card(cutoff=570))
    embedded.decide(application(1, **UNFAIRLY_DECLINED))
    roll_back(embedded)
    embedded(f"{REDECIDE} --output redecided.csv")

    refusal = embedded(f"{REDECIDE} --output redecided.csv", status=2)

    assert "give another --output" in refusal.stderr
    assert "A1" in (embedded.folder / "redecided.csv").read_text()
