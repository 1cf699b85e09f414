"""The FCRA's section: what it shows, and the reports that hold a letter back."""

import tomllib

import pytest

from scorestream.scoring import build
from scorestream.scoring.config import to_config
from tests.support.cards import application, pmml, toml
from tests.support.letters import waiting
from tests.support.office import LENDER, REPORT

FOUR = ["F1", "F2", "F3", "F4"]


@pytest.mark.parametrize(
    ("factors", "shown"),
    [
        (
            ["F1", "F2", "F3", "F4", "F5", "Many inquiries"],
            ["F1", "F2", "F3", "F4", "Many inquiries"],
        ),
        (["F1", "Many inquiries", "F3", "F4", "F5"], ["F1", "Many inquiries", "F3", "F4"]),
        ([*FOUR, "F5", "Demasiadas consultas"], [*FOUR, "Demasiadas consultas"]),
        ([*FOUR, {"text": "Hard pulls", "inquiries": True}], [*FOUR, "Hard pulls"]),
        ([*FOUR, {"text": "Consultancy debts", "inquiries": False}], FOUR),
    ],
)
def test_key_factors_are_a_second_list_with_inquiries_as_a_fifth(embedded, factors, shown):
    embedded.decide(application(1, credit_report=REPORT | {"key_factors": factors}))

    letter = embedded("notice issue A1").stdout

    assert [line[4:] for line in letter.splitlines() if line.startswith("  - ")] == shown
    for part in (
        *("Level of income", "Example Bureau\nPO Box 9, Allen, TX\n800-555-0100"),
        *("did not make our decision", "free copy", "60 days", "right to dispute"),
        *("Score: 612", "300-850", "December 1, 2026", "Example Scores"),
    ):
        assert part in letter


def test_a_bureau_that_is_only_named_needs_its_address_from_the_settings(embedded):
    embedded.decide(application(1, credit_report={"bureau": "ACME"}))
    assert "[notices.bureaus" in embedded("notice issue A1", status=2).stderr

    embedded.configure(LENDER + '[notices.bureaus.Acme]\naddress = "2 High St"\nphone = "555-01"')

    letter = embedded("notice issue A1").stdout
    assert "ACME\n2 High St\n555-01" in letter
    assert "credit score" not in letter


def test_one_absurd_credit_report_does_not_hold_up_the_other_notices(embedded):
    absurd = REPORT | {"score_range": [0, 10**400]}
    embedded.decide(application(1, credit_report=absurd), application(2))

    assert "A2" in embedded("notice issue --all").stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"score": 9003}, "a score outside its score_range"),
        ({"score": "good"}, "a score that is not a number"),
        ({"score_range": [850, 300]}, "not a lowest and a highest score"),
        ({"score_range": "wide"}, "not a lowest and a highest score"),
        ({"date": "yesterday"}, "a date that cannot be read"),
        ({"date": "01/02/2026"}, "its day or its month first"),
        ({"date": "2999-01-01"}, "a date in the future"),
        ({"key_factors": []}, "no key_factors"),
        ({"key_factors": [" "]}, "no key_factors"),
        ({"score": None}, "key_factors, but no score"),
        ({"score": None, "credit_score": 612}, "unknown field `credit_score`"),
    ],
)
def test_a_report_that_cannot_be_right_holds_its_letter_back(embedded, change, cause):
    embedded.decide(application(1, credit_report=REPORT | change))

    assert cause in embedded("notice issue A1", status=2).stderr
    assert waiting(embedded) == {"A1": "notice"}


def test_a_score_as_producers_write_it(embedded):
    changes = [
        {"score": "612", "score_range": "300 to 850", "date": "1 Dec 2026"},
        {"score": 612.0, "score_range": {"min": 300, "max": 850.0}, "date": "2026-12-01T09:30:00Z"},
    ]
    embedded.decide(*(application(n, credit_report=REPORT | c) for n, c in enumerate(changes)))

    for application_id in ("A0", "A1"):
        letter = embedded("notice issue", application_id).stdout
        assert "Score: 612\nRange of possible scores: 300-850\n" in letter
        assert "Date of the score: December 1, 2026\n" in letter


def test_the_highest_score_needs_no_key_factors(embedded):
    embedded.decide(application(1, credit_report=REPORT | {"score": 850, "key_factors": []}))

    assert "Score: 850" in embedded("notice issue A1").stdout


def test_a_correction_without_a_report_keeps_the_earlier_one(embedded):
    embedded.decide(application(1, credit_report=REPORT))
    embedded.decide(application(1, event_id="corrected", income=21_000))

    assert "Score: 612" in embedded("notice issue A1").stdout


def test_a_version_can_declare_that_it_needs_a_report(embedded):
    settings = toml().replace("[policy]", "[policy]\nneeds_credit_report = true")
    embedded.release("loan", build(pmml(), to_config(tomllib.loads(settings))))
    embedded.decide(application(1), application(2, credit_report=REPORT))

    assert "needs_credit_report" in embedded("notice issue --all", status=1).stderr
    assert waiting(embedded) == {"A1": "notice", "A2": "sending"}


def event(number, score=None, **members):
    report = {"credit_report": REPORT | {"score": score}} if score else {}
    return application(number, application_id="A1", **report, **members)


def test_the_correction_of_a_dead_letter_keeps_its_report_and_language(embedded):
    embedded.decide(event(1, 601, income="plenty", language="es"), event(2))

    with embedded.audit_log(None) as log:
        assert [status.language for status in log.statuses("A1")] == ["es"]
    assert ": 601\n" in embedded("notice issue A1").stdout


def test_the_report_of_a_conflicting_event_is_not_used(embedded):
    embedded.decide(event(1, 601))
    embedded.decide(event(1, 702, income=21_000))
    embedded.decide(event(2))

    assert "Score: 601" in embedded("notice issue A1").stdout


def test_a_corrected_report_withdraws_an_underwriters_letter_until_it_is_sent(office):
    office.decide(event(1, 601))
    office("audit override A1 --outcome decline --reason Fraud --notice-reason Unverified")
    office("notice issue A1")
    office.decide(event(2, 601))
    assert waiting(office) == {"A1": "sending"}

    office.decide(event(3, 702))

    assert len(office.json("notice due --withdrawn")) == 1
    assert "Score: 702" in office("notice issue A1").stdout
    office("notice sent A1")
    office.decide(event(4, 803))
    assert waiting(office) == {}
    assert office.count("notice_records") == 2


def test_a_report_that_names_nobody_is_that_of_the_one_person_named_before_it(embedded):
    embedded.decide(event(1, 601, applicant_id="P"), event(2, 702), event(3, applicant_id="Q"))

    assert "Score: 702" in embedded("notice issue A1 --applicant P").stdout
    assert "Score:" not in embedded("notice issue A1 --applicant Q").stdout


def test_a_report_that_could_be_either_applicants_holds_their_letters_back(embedded):
    people = [{"applicant_id": "P"}, {"applicant_id": "Q"}]
    embedded.decide(event(1, 601), event(2, applicants=people))
    assert "names nobody" in embedded("notice issue A1 --applicant Q", status=2).stderr

    embedded.decide(event(3, applicants=[people[0] | {"credit_report": REPORT}, people[1]]))

    assert "Score: 612" in embedded("notice issue A1 --applicant P").stdout
    assert "Score:" not in embedded("notice issue A1 --applicant Q").stdout


def test_a_correction_that_names_nobody_keeps_the_report_of_the_one_refused(embedded):
    embedded.decide(event(1, 601, applicant_id="P", income="plenty"), event(2))

    assert "Score: 601" in embedded("notice issue A1").stdout


def test_people_whom_only_a_dead_letter_names_each_get_their_own_letter(embedded):
    people = [{"applicant_id": "P", "credit_report": REPORT}, {"applicant_id": "Q"}]

    embedded.decide(event(1, applicants=people, income="plenty"), event(2))

    assert "Score: 612" in embedded("notice issue A1 --applicant P").stdout
    assert "Score: 612" not in embedded("notice issue A1 --applicant Q").stdout


def test_one_letter_is_not_written_for_several_who_were_named_too_late(embedded):
    people = [{"applicant_id": "P", "credit_report": REPORT}, {"applicant_id": "Q"}]
    embedded.decide(event(1), event(2, applicants=people, income="plenty"))
    assert "several people applied" in embedded("notice issue A1", status=2).stderr

    embedded.decide(event(3, applicants=[{"applicant_id": "P"}, {"applicant_id": "Q"}]))

    assert "Score: 612" in embedded("notice issue A1 --applicant P").stdout


def test_a_correction_keeps_the_report_of_a_message_to_a_mistyped_model(embedded):
    embedded.decide(event(1, 702, model="mistyped"), event(2))

    assert "Score: 702" in embedded("notice issue A1").stdout


def test_a_dead_letter_that_names_nobody_corrects_the_report_of_the_one_before_it(embedded):
    embedded.decide(event(1, 601, applicant_id="R"), event(2, 702, income="plenty"), event(3))
    embedded.decide(event(4, 803, applicant_id="P"))

    assert "Score: 702" in embedded("notice issue A1 --applicant R").stdout


def test_an_underwriters_letter_has_the_report_of_a_correction_that_failed_before_it(embedded):
    embedded.decide(event(1), event(2, 702, income="plenty"))

    embedded("audit override A1 --outcome decline --reason Fraud --notice-reason Unverified")

    assert "Score: 702" in embedded("notice issue A1").stdout
