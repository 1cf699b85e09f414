"""What underwriters decide, their queue, and what stands afterwards."""

import json

import pytest

from scorestream.errors import ScorestreamError
from scorestream_registry.audit_log import ChangedSinceSeen
from scorestream_registry.compliance.overrides import UnderwriterDecision, override
from scorestream_registry.models.catalog import Catalog
from tests.support import cards
from tests.support.cards import application, lending_policy
from tests.support.office import APPROVED, REFERRED

DECLINE = "--outcome decline --reason 'Case 88' --notice-reason 'Unable to verify income'"
APPROVE = "--outcome approve --reason Checked"


def published(recorded):
    return [(m["outcome"], m["decided_by"]) for m in map(json.loads, recorded.messages)]


def owed(office):
    return sorted((due["application_id"], due["waiting_for"]) for due in office.json("notice due"))


def queue(office, options=""):
    return [each["application_id"] for each in office.json(f"referrals {options}")]


def test_an_underwriters_decline_is_published_under_an_event_id_of_its_own(office):
    office.decide(application(1, **APPROVED))

    office(f"audit override A1 {DECLINE}")

    [message] = office.outbox()
    assert (message["application_id"], message["model"]) == ("A1", "loan")
    assert (message["outcome"], message["decided_by"]) == ("decline", "underwriter")
    assert office.sql("SELECT event_id FROM final_decisions") == [(message["event_id"],)]
    assert message["event_id"] != "e1"
    assert "Case 88" not in json.dumps(message)


def test_a_persons_decision_outlasts_the_same_inputs(office):
    office.decide(application(1, **APPROVED))
    office(f"audit override A1 {DECLINE}")

    again = office.decide(application(1, event_id="again", **APPROVED))

    assert published(again) == [("decline", "underwriter")]
    assert office.final() == {("A1", None): ("decline", "underwriter")}
    assert owed(office) == [("A1", "notice")]
    assert "that decision stood" in office("audit explain A1").stdout


def test_changed_inputs_go_back_to_an_underwriter_and_the_notice_stays_owed(office):
    office.decide(application(1, **APPROVED))
    office(f"audit override A1 {DECLINE}")

    changed = office.decide(application(1, event_id="changed", income=90_000, home="own"))

    assert published(changed) == [("refer", "model")]
    assert owed(office) == [("A1", "notice"), ("A1", "underwriter")]
    [referral] = office.json("referrals")
    assert referral["reasons"] == ["The inputs or applicants changed after an underwriter decided"]
    office(f"audit override A1 {APPROVE}")
    assert (owed(office), queue(office)) == ([], [])


def test_two_people_under_one_application_each_keep_their_own_decision(office):
    office.decide(application(1, applicant_id="P1"))
    office.decide(application(1, applicant_id="P2", event_id="second", **APPROVED))

    assert office.final() == {
        ("A1", "P1"): ("decline", "model"),
        ("A1", "P2"): ("approve", "model"),
    }
    assert owed(office) == [("A1", "notice")]
    assert "--applicant" in office(f"audit override A1 {DECLINE}", status=2).stderr
    office(f"audit override A1 {DECLINE} --applicant P2")
    assert office.final()["A1", "P1"] == ("decline", "model")
    assert owed(office) == [("A1", "notice")] * 2


def test_a_correction_may_add_or_leave_out_the_applicant(office):
    office.decide(application(1), application(2, applicant_id="P2"))
    office.decide(application(2, event_id="again", applicant_id="P2"))
    office.decide(
        application(1, event_id="named", applicant_id="P1", **APPROVED),
        application(2, event_id="unnamed", **APPROVED),
    )

    assert office.final() == {
        ("A1", "P1"): ("approve", "model"),
        ("A2", "P2"): ("approve", "model"),
    }


def test_an_override_covers_everyone_who_applied_together(office):
    people = [{"applicant_id": "P1"}, {"applicant_id": "P2"}]
    office.decide(application(1, applicants=people, **REFERRED))
    assert [each["applicant_ids"] for each in office.json("referrals")] == [["P1", "P2"]]

    office(f"audit override A1 {DECLINE}")

    assert office.final() == {("A1", id): ("decline", "underwriter") for id in ("P1", "P2")}
    assert len(office.outbox()) == 1


def test_an_underwriters_approval_is_for_the_people_whom_they_saw(office):
    def together(number, event_id, *ids):
        people = [{"applicant_id": id} for id in ids]
        return application(number, event_id=event_id, applicants=people)

    office.decide(*(together(n, f"e{n}", "P1", "P2") for n in (1, 2, 3)))
    office.decide(application(4, applicant_id="P1"))
    for number in (1, 2, 3, 4):
        office(f"audit override A{number} {APPROVE}")

    again = office.decide(
        together(1, "reordered", "P2", "P1"),
        together(2, "replaced", "P1", "P3"),
        application(3, event_id="left", applicant_id="P2"),
        together(4, "joined", "P1", "P3"),
    )

    assert published(again) == [("approve", "underwriter"), *[("refer", "model")] * 3]
    assert office.final()["A2", "P3"] == ("refer", "model")
    assert sorted(queue(office)) == ["A2", "A3", "A4"]


def test_someone_who_joins_after_a_decline_is_not_sent_its_letter(embedded):
    embedded.decide(application(1, applicant_id="P1", **REFERRED))
    embedded(f"audit override A1 {DECLINE}")
    people = [{"applicant_id": "P1"}, {"applicant_id": "P2"}]

    embedded.decide(application(1, event_id="joint", applicants=people, **APPROVED))

    due = [(each["applicant_id"], each["waiting_for"]) for each in embedded.json("notice due")]
    assert due == [("P1", "notice"), ("P1", "underwriter"), ("P2", "underwriter")]


def test_a_later_decision_stands_though_the_clock_was_set_back(embedded):
    embedded.decide(application(1, **APPROVED))
    # The same as a clock that has lost a day since then.
    guards = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND sql LIKE '%BEFORE UPDATE%'"
    for (name,) in embedded.sql(guards):
        embedded.sql(f"DROP TRIGGER {name}")
    later = "{0} = datetime({0}, '+1 day') || '.000000'"
    embedded.sql(f"UPDATE seals SET {later.format('sealed_at')} WHERE chain <> 'registry'")
    embedded.sql(f"UPDATE decisions SET {later.format('decided_at')}")

    embedded.decide(application(1, event_id="later"), partition=1)

    assert embedded.final() == {("A1", None): ("decline", "model")}
    assert owed(embedded) == [("A1", "notice")]


def test_the_queue_is_oldest_first_with_score_and_reasons(office):
    office.release("other", cards.card(cutoff=545))
    office.decide(*(application(n, **REFERRED) for n in (9, 3, 5)), application(4))
    office.decide(application(1, model="other", **REFERRED), application(2, **REFERRED))
    office.decide(application(3, event_id="corrected", **APPROVED))
    office(f"audit override A5 {APPROVE}")

    assert queue(office) == ["A9", "A1", "A2"]
    assert queue(office, "--model other") == ["A1"]
    first = office("referrals --limit 1 --json", role="auditor")
    [referral] = json.loads(first.stdout)
    assert (referral["score"], referral["reasons"]) == (550, ["Level of income"])
    assert queue(office, f"--after {first.stderr.split()[-1]}") == ["A1", "A2"]
    assert "Level of income" in office("referrals").stdout
    office("referrals --model lone", status=2)


def test_reading_the_queue_drops_referrals_that_corrections_closed(office):
    office.decide(*(application(n, **REFERRED) for n in range(61)))
    office.decide(*(application(n, event_id=f"new{n}", **APPROVED) for n in range(60)))

    assert queue(office) == ["A60"]
    assert office.count("referral_queue") == 1


def test_two_underwriters_cannot_overwrite_each_other_unawares(office):
    office.decide(application(1, **REFERRED))
    with office.audit_log("underwriter") as log:
        [referral] = log.referrals().items
        log.override("A1", "approve", "Checked", seen=referral.record)

        with pytest.raises(ChangedSinceSeen, match="made it approve"):
            log.override("A1", "withdrawn", "Phoned", seen=referral.record)
        assert not log.override("A1", "approve", "Checked", seen=referral.record).is_new

    assert office.count("overrides") == len(office.outbox()) == 1


def test_an_underwriters_terms_replace_the_models(embedded):
    embedded.release("rich", lending_policy())
    embedded.decide(application(1, model="rich", features=cards.APPROVED | {"amount": 20_000}))
    counter = "--outcome counteroffer --reason Thin --notice-reason 'Length of employment'"

    embedded(f"audit override A1 {counter} --term limit=5000 --term months=24")
    embedded(f"audit override A1 {APPROVE}")

    assert [message["offer"] for message in embedded.outbox()] == [
        {"limit": 5_000, "apr": 9.9, "months": 24},
        {"apr": 9.9},
    ]
    embedded(f"audit override A1 {APPROVE} --term apr=9,9", status=2)


def test_less_than_was_asked_is_approved_only_after_a_counteroffer(embedded):
    embedded.release("rich", lending_policy())
    embedded.decide(application(1, model="rich", features=cards.APPROVED))
    counter = "--outcome counteroffer --reason Thin --notice-reason 'Length of employment'"

    refused = embedded(f"audit override A1 {APPROVE} --term limit=9999", status=2)
    embedded(f"audit override A1 {counter} --term limit=10000", status=2)
    embedded(f"audit override A1 {APPROVE} --term limit=10000")
    embedded(f"audit override A1 {counter} --term limit=5000")
    embedded(f"audit override A1 {APPROVE} --term limit=5000")

    assert "--outcome counteroffer" in refused.stderr
    assert [(message["outcome"], message["offer"]["limit"]) for message in embedded.outbox()] == [
        ("approve", 10_000),
        ("counteroffer", 5_000),
        ("approve", 5_000),
    ]


def test_a_counteroffer_is_explained_with_what_would_have_been_approved(embedded):
    embedded.release("rich", lending_policy())
    embedded.decide(application(1, model="rich", features=cards.APPROVED | {"amount": 20_000}))

    assert "The smallest change that would have passed" in embedded("audit explain A1").stdout


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--outcome counteroffer --notice-reason Income", "--term limit=5000"),
        ("--outcome counteroffer --term limit=5000", "--notice-reason"),
        ("--outcome counteroffer --notice-reason Income --term limit=0", "above 0"),
        ("--outcome incomplete", "--needed"),
        ("--outcome incomplete --needed TBD", "is a placeholder"),
        (
            "--outcome decline --notice-reason 'Did not meet our internal standards'",
            "not a specific",
        ),
        ("--outcome withdrawn --notice-reason Income", "leave out --notice-reason"),
        ("--outcome withdrawn --term limit=1", "leave out --term"),
        ("--outcome approve --term limit", "NAME=VALUE"),
        ("--outcome approve --model other", "nothing on record for that model"),
    ],
)
def test_an_incomplete_override_records_nothing(embedded, options, advice):
    embedded.decide(application(1, **REFERRED))

    assert advice in embedded(f"audit override A1 --reason Why {options}", status=2).stderr
    assert embedded.count("overrides") == 0


def test_a_withdrawal_ends_what_an_incomplete_application_was_owed(embedded):
    embedded.decide(application(1, **REFERRED))

    embedded("audit override A1 --outcome incomplete --reason Thin --needed 'A payslip'")
    assert (owed(embedded), queue(embedded)) == ([("A1", "notice")], [])
    embedded("audit override A1 --outcome withdrawn --reason Phoned")
    assert owed(embedded) == []


def test_an_override_that_is_left_open_neither_stops_scoring_nor_commits_late(served):
    served.decide(application(1, **APPROVED))
    decision = UnderwriterDecision("withdrawn", "Phoned")

    def override_slowly():
        with served.transaction("underwriter") as connection:
            override(connection, Catalog(), "A1", decision)
            served.decide(application(1, event_id="meanwhile", **APPROVED))

    with pytest.raises(ScorestreamError, match="four seconds"):
        override_slowly()

    assert served.count() == 2
    assert (served.final(), served.outbox()) == ({("A1", None): ("approve", "model")}, [])


def test_an_underwriters_decline_keeps_its_reasons_when_a_new_version_would_approve(office):
    office.decide(application(1, **REFERRED))
    office(f"audit override A1 {DECLINE}")
    office.release("loan", cards.card(cutoff=500))
    again = application(1, event_id="again", **REFERRED)

    [first], [repeat] = (office.decide(again).messages for _ in range(2))

    assert first == repeat
    message = json.loads(first)
    assert (message["version"], message["outcome"]) == (2, "decline")
    assert [reason["text"] for reason in message["reasons"][1:]] == ["Level of income"]
    [found] = office.json("audit search --final --application A1")["decisions"]
    assert found["reasons"] == message["reasons"]
    assert "Level of income" in office("notice issue A1").stdout


def test_an_underwriters_decline_is_found_by_the_reason_that_it_shows(office):
    office.decide(application(1, **REFERRED), application(2, 50_000, "own"), application(3))
    office(f"audit override A1 {DECLINE}")
    office.release("loan", cards.card(high_income_points=10))
    office.decide(application(1, event_id="again", **REFERRED))

    found = office.json("audit search --final --reason income")["decisions"]

    assert sorted(each["application_id"] for each in found) == ["A1", "A3"]


def test_an_override_does_not_outlast_a_change_that_only_the_new_version_reads(office):
    def sent(number, event_id, **salary):
        event = application(number, event_id=event_id, **REFERRED)
        return event | {"features": event["features"] | salary}

    office.decide(sent(1, "first", salary=90_000), sent(2, "second"))
    office(f"audit override A1 {APPROVE}")
    office(f"audit override A2 {APPROVE}")
    office.release("loan", cards.card(income="salary"))

    answers = office.decide(sent(1, "corrected", salary=100), sent(2, "unchanged"))

    assert published(answers) == [("refer", "model"), ("approve", "underwriter")]
    assert queue(office) == ["A1"]
