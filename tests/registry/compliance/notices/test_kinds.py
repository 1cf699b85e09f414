"""Counteroffers, notices of incompleteness, and letters to joint applicants."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cards import application, card
from tests.support.letters import (
    MAIL,
    SPANISH,
    asking,
    couple,
    manifest,
    offer_settings,
    pdf_text,
    waiting,
)
from tests.support.office import LENDER, REFERRED, REPORT

ASK = '--outcome incomplete --reason "Case 88" --notice-reason'
SPANISH_OFFER = f'{SPANISH}\namount_requested = "Monto demasiado alto para sus ingresos"'


def in_days(days):
    day = datetime.now(UTC) + timedelta(days)
    return f"{day:%B} {day.day}, {day.year}"


def test_a_counteroffer_is_one_combined_notice(office):
    office.release("loan", card(more=offer_settings()))
    office.configure(LENDER + "[notices]\noffer_days = 14")
    office.decide(asking(1, 20_000, credit_report=REPORT), asking(2, 10_000))
    assert waiting(office) == {"A1": "notice"}

    letter = office.json("notice issue A1")

    for part in (
        "Amount that you asked for: $20,000\n  Amount that we can offer: $12,500\n",
        "(APR): 14.9%",
        f"by {in_days(14)}.",
        "1. Amount requested is too high for your income",
        "Score: 612",
        "The Federal Equal Credit Opportunity Act",
    ):
        assert part in letter["text"]
    office("notice sent A1")
    assert waiting(office) == {}
    stored = office.sql("SELECT letter_id, kind FROM notices", "auditor")
    assert stored == [(letter["letter_id"], "counteroffer")]


@pytest.mark.parametrize(
    ("wording", "language", "line"),
    [
        ("", "en", "  Opening fee: 125\n"),
        ('opening_fee = { label = "Comisión", value = "{money}" }', "es", "  Comisión: $125\n"),
    ],
)
def test_no_term_of_an_offer_is_left_out_or_untranslated(embedded, wording, language, line):
    embedded.release("loan", card(more=offer_settings('opening_fee = "125"') + SPANISH_OFFER))
    embedded.configure(LENDER + '[notices]\ntemplates = "letters"')
    (embedded.folder / "letters").mkdir()
    (embedded.folder / "letters/es.toml").write_text(f"[terms]\n{wording}")
    embedded.decide(asking(1, 20_000, language="es"))

    letter = embedded.json("notice issue A1")

    assert letter["language"] == language
    assert line in letter["text"]


def test_a_notice_of_incompleteness_says_what_is_needed_and_by_when(embedded):
    embedded.decide(application(1, credit_report=REPORT, **REFERRED))
    embedded(f"audit override A1 {ASK}", "Your latest payslip")

    letter = embedded("notice issue A1").stdout

    for part in ("1. Your latest payslip", f"by {in_days(30)}.", "any further consideration"):
        assert part in letter
    for part in ("declined", "Level of income", "Case 88", "Score"):
        assert part not in letter


def test_an_underwriter_who_writes_in_spanish_gets_a_spanish_letter(embedded):
    embedded.decide(application(1, language="es", **REFERRED))
    embedded(f"audit override A1 {ASK}", "Su talón de pago", "--notice-language", "es")

    letter = embedded("notice issue A1").stdout

    assert "necesitamos que nos envíe lo siguiente:\n\n  1. Su talón de pago" in letter


def test_a_withdrawn_application_is_owed_nothing_and_its_unsent_letter_is_withdrawn(embedded):
    embedded.decide(application(1, **REFERRED))
    embedded(f"audit override A1 {ASK}", "Your latest payslip")
    embedded("notice issue A1")

    embedded("audit override A1 --outcome withdrawn --reason Phoned")

    assert waiting(embedded) == {}
    assert [row["kind"] for row in embedded.json("notice due --withdrawn")] == ["incomplete"]


def test_joint_applicants_each_get_a_letter_with_only_their_own_score(office):
    office.release("loan", card(more=SPANISH))
    office.decide(application(1, applicants=couple()))

    office(MAIL)

    first, second = (pdf_text(office.folder / "outbox" / row["file"]) for row in manifest(office))
    assert "Ana Ruiz" in first
    assert "Score 612" in first
    assert "Score 701" not in first
    assert "Luis Ruiz" in second
    assert "Puntaje 701" in second
    assert "Puntaje 612" not in second
    office("notice sent", manifest(office)[0]["letter_id"])
    assert [row["applicant_id"] for row in office.json("notice due")] == ["P-2"]


def test_a_joint_letter_never_goes_to_the_applications_address(embedded):
    embedded.decide(application(1, applicants=[*couple()[:1], {"applicant_id": "P-3"}]))

    result = embedded("notice issue A1 --addresses addresses.csv", status=1)

    assert result.stdout.startswith("Ana Ruiz\n")
    assert (
        "A1 (P-3) has no notice: the addresses have no row with its applicant_id" in result.stderr
    )


def test_showing_a_joint_applications_letter_needs_its_reader(embedded):
    embedded.decide(application(1, applicants=couple()))
    embedded("notice issue A1")

    assert "several people" in embedded("notice show A1", status=2).stderr
    assert "Score: 701" in embedded("notice show A1 --applicant P-2").stdout


def test_each_of_a_persons_reports_is_disclosed(embedded):
    second = REPORT | {"bureau": REPORT["bureau"] | {"name": "Other Bureau"}, "score": 598}
    embedded.decide(application(1, credit_report=[REPORT, second]))

    letter = embedded("notice issue A1").stdout

    parts = ("Example Bureau", "Score: 612", "Other Bureau", "Score: 598")
    assert sorted(parts, key=letter.index) == list(parts)
