import stat
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from scorestream_registry.compliance.notices.deadlines import all_due
from tests.support.cards import application, card
from tests.support.letters import DECLINE, SPANISH, waiting
from tests.support.office import APPROVED, LENDER, REFERRED, REPORT


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def test_a_notice_has_what_regulation_b_asks_for(office):
    office.decide(application(1))

    letter = office("notice issue A1").stdout

    for part in (
        "it has been declined",
        "Example Lending\n1 Main Street",
        "1. Level of income\n  2. Type of residence\n",
        "The Federal Equal Credit Opportunity Act prohibits creditors from discriminating",
        "Federal Trade Commission, Consumer Response Center\n600 Pennsylvania Avenue",
    ):
        assert part in letter
    assert "credit report" not in letter


def test_a_reissue_is_the_same_bytes_whatever_has_changed(office):
    office.decide(application(1))
    text, page = (office("notice issue A1 --format", kind).stdout for kind in ("text", "html"))
    office.release("loan", card(more=SPANISH))
    office.configure("")

    office("notice issue A1 --output again.html")

    assert office("notice issue A1").stdout == office("notice show A1").stdout == text
    assert (office.folder / "again.html").read_text() == page
    assert stat.S_IMODE((office.folder / "again.html").stat().st_mode) == 0o600
    assert office.count("notices") == 1


@pytest.mark.parametrize("key", ["name", "address", "agency_name", "agency_address"])
def test_no_notice_without_each_of_the_lenders_details(embedded, key):
    embedded.decide(application(1))
    embedded.configure("\n".join(s for s in LENDER.splitlines() if not s.startswith(f"{key} =")))

    assert f"set {key} under [lender]" in embedded("notice issue A1", status=2).stderr
    assert embedded.count("notices") == 0


def test_issuing_all_goes_on_past_an_incomplete_one_and_keeps_files_in_their_folder(office):
    office.decide(
        application(1, credit_report=REPORT | {"date": None}),
        application(2, application_id="../up"),
        application(3, **APPROVED),
    )

    result = office("notice issue --all --output outbox", status=1)

    assert "A1 has no notice: its credit_report has a score, but no date" in result.stderr
    names = sorted(path.name for path in (office.folder / "outbox").iterdir())
    assert [(name[:6], name.split(".")[-1]) for name in names] == [
        ("___up.", "html"),
        ("___up.", "txt"),
        ("manife", "csv"),
    ]
    assert waiting(office) == {"A1": "notice", "../up": "sending"}


def test_whose_clock_runs(office, card_without_notices):
    office.release("collect", card_without_notices)
    office.decide(
        *(application(n) for n in (1, 2, 3, 4)),
        application(5, **REFERRED),
        application(6, income="plenty"),
        application(7, income="plenty"),
        application(8, model="collect"),
        application(9, **APPROVED),
        b"not JSON",
    )
    office.decide(
        application(1, event_id="other product", model="collect", **APPROVED),
        application(4, event_id="corrected", **APPROVED),
        application(7, event_id="mended", **APPROVED),
        application(9, income=1),
    )
    office("notice issue A2")
    office.notify("A3")

    assert waiting(office) == {
        "A1": "notice",
        "A2": "sending",
        "A5": "underwriter",
        "A6": "scoring",
    }
    for not_owed in ("A4", "A5", "A8", "A9"):
        assert "no notice is owed" in office("notice issue", not_owed, status=2).stderr
    office("notice issue A404", status=1)


def test_one_products_decision_does_not_answer_anothers_dead_letter(embedded):
    embedded.release("card", card())
    embedded.decide(application(1, model="card", income="plenty"), application(2, model="lone"))
    embedded.decide(application(1, **APPROVED), application(2, **APPROVED))

    [unscored] = embedded.json("notice due")

    assert (unscored["application_id"], unscored["model"]) == ("A1", "card")


def test_an_override_settles_a_referral_whose_correction_could_not_be_scored(embedded):
    embedded.decide(application(1, **REFERRED))
    embedded.decide(application(1, event_id="corrected", income="plenty"))
    assert len(embedded.json("notice due")) == 2

    embedded("audit override A1 --outcome approve --reason Checked")

    assert waiting(embedded) == {}


def test_an_applicants_text_adds_no_lines_to_a_letter(embedded):
    forged = "\n  3. Forged\x1b[2J"
    report = REPORT | {"key_factors": [f"F1{forged}"]}
    embedded.decide(application(1, application_id=f"A1{forged}", credit_report=report))

    letter = embedded("notice issue", f"A1{forged}").stdout

    assert letter.count("1 3. Forged [2J") == 2


def test_a_notice_is_due_30_days_after_the_application_and_a_late_one_is_flagged(office):
    office.decide(
        application(1, submitted_at=days_ago(31)), application(2, submitted_at=days_ago(30))
    )

    [overdue] = office.json("notice due --overdue", status=1)
    assert (overdue["application_id"], overdue["days_left"]) == ("A1", -1)
    assert "late" in office("notice issue A1").stderr
    assert "late" in office("notice sent A1 --channel post").stderr
    office.notify("A2")

    assert waiting(office) == {}
    [late] = office.json("notice due --late")
    assert (late["application_id"], late["days_late"]) == ("A1", 1)


def test_without_submitted_at_the_clock_starts_at_the_earliest_time_known(embedded):
    embedded.decide(application(1, submitted_at="2025-01-31T23:00:00Z"))
    embedded.decide(application(1, event_id="again"))

    with embedded.transaction() as connection:
        [found] = all_due(connection, datetime(2025, 3, 1, tzinfo=UTC).date())

    assert (str(found.due_on), found.days_left) == ("2025-03-02", 1)


def test_only_an_issued_notice_can_be_sent_and_not_at_an_impossible_time(embedded):
    embedded.decide(application(1), application(2))
    embedded("notice issue A1")

    embedded("notice sent A1 A2", status=2)
    embedded("notice sent A1 --at", days_ago(2), status=2)
    embedded("notice sent A1 --at", days_ago(-1), status=2)

    assert embedded.count("sendings") == 0


def test_a_retry_records_no_second_sending_but_another_channel_does(office):
    office.decide(application(1))
    office("notice issue A1")

    for channel in ("post", "post", "email"):
        office("notice sent A1 --channel", channel)

    assert sorted(office.sql("SELECT channel FROM sendings")) == [("email",), ("post",)]


def test_an_overriding_decline_carries_the_reasons_of_each_stage_that_failed(office):
    office.decide(
        application(1, **REFERRED),
        application(2, income=50_000),
        application(3, income="plenty"),
        application(4),
    )
    for id in ("A1", "A2", "A3"):
        office(f"audit override {id} {DECLINE}")
    office('audit override A4 --outcome approve --reason "Payslips checked"')
    assert waiting(office) == dict.fromkeys(["A1", "A2", "A3"], "notice")

    assert "Case 88" not in office("notice issue A1").stdout
    office("notice issue --all")

    told = {id: office.json("audit explain", id) for id in ("A1", "A2", "A3")}
    assert told["A1"]["notices"][0]["reasons"] == ["Unable to verify employment", "Level of income"]
    assert told["A2"]["notices"][0]["reasons"] == ["Unable to verify employment"]
    assert told["A3"]["notices"][0]["reasons"] == ["Unable to verify employment"]
    assert told["A1"]["decisions"][0]["outcome"] == "refer"
    [override] = told["A1"]["overrides"]
    assert (override["reason"], override["event_id"]) == ("Case 88", "e1")
    assert override["self_declared"] == (office.database is None)
    assert "Case 88" in office("audit explain A1").stdout
    office("notice sent A1 A2 A3")
    assert waiting(office) == {}


def test_an_override_needs_its_reasons(embedded):
    embedded.decide(application(1, **REFERRED))

    assert (
        "--notice-reason"
        in embedded("audit override A1 --outcome decline --reason x", status=2).stderr
    )
    embedded('audit override A1 --outcome approve --reason " "', status=2)
    embedded("audit override A404 --outcome approve --reason x", status=1)

    assert embedded.count("overrides") == 0


def test_two_products_each_owe_their_own_notice(embedded):
    embedded.release("card", card())
    embedded.decide(application(1), application(1, model="card"))

    assert "card, loan" in embedded("notice issue A1", status=2).stderr
    embedded("notice issue A1 --model card")
    embedded("notice sent A1")

    assert [each["model"] for each in embedded.json("notice due")] == ["loan"]


def test_an_application_that_could_not_be_scored_keeps_its_date_report_and_language(office):
    details = {"submitted_at": days_ago(31), "credit_report": REPORT, "language": "es"}
    office.decide(application(1, income="plenty", **details))
    assert office.json("notice due")[0]["days_left"] == -1

    office(f"audit override A1 {DECLINE}")
    issued = office("notice issue A1")

    assert "Example Bureau" in issued.stdout
    assert "Score: 612" in issued.stdout
    assert "for want of the applicant's language" in issued.stderr


def test_a_mistyped_model_does_not_pass_for_one_with_nothing_overdue(embedded):
    embedded.decide(application(1, submitted_at=days_ago(40)), application(2, model="boat"))

    assert (
        "no model is named laon" in embedded("notice due --overdue --model laon", status=2).stderr
    )
    embedded("notice due --late --model laon", status=2)
    assert waiting(embedded, "--model boat") == {"A2": "scoring"}


def test_a_notice_as_json(embedded):
    embedded.decide(application(1))

    issued = embedded.json("notice issue A1")

    assert issued["reasons"] == ["Level of income", "Type of residence"]
    assert issued["text"] == embedded("notice show A1").stdout
    assert issued == embedded.json("notice show A1")


def test_declining_a_dead_letter_warns_if_it_shows_no_credit_report(embedded):
    embedded.decide(application(1, income="x"), application(2, income="x", credit_report=REPORT))

    assert "no credit report" in embedded(f"audit override A1 {DECLINE}").stderr
    assert "Warning" not in embedded(f"audit override A2 {DECLINE}").stderr


def test_the_notice_commands_never_load_a_dead_letters_payload(embedded):
    padding = "x" * 500_000
    embedded.decide(*(application(n, income="plenty", home=padding) for n in range(20)))
    embedded("notice due")

    tracemalloc.start()
    assert len(embedded.json("notice due")) == 20
    embedded("notice issue --all")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak_bytes < 20 * len(padding) / 4


def test_a_version_that_cannot_be_read_holds_back_only_its_own_letters(embedded):
    embedded.release("card", card())
    embedded.decide(application(1), application(2, model="card"))
    embedded.tamper("UPDATE versions SET settings = 'not JSON' WHERE model = 'card'")

    assert "A2 has no notice: card@1" in embedded("notice issue --all", status=1).stderr
    assert waiting(embedded) == {"A1": "sending", "A2": "notice"}
