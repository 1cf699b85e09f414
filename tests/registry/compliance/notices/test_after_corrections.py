"""Letters, deadlines and exports of applications that were corrected, sent again or erased."""

import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cards import application, card
from tests.support.letters import DECLINE, MAIL, couple, manifest, waiting
from tests.support.office import LENDER, REPORT

OVERRIDE = f"audit override A1 {DECLINE}"
KEEPING_ADDRESSES = LENDER + "[notices]\nkeep_addresses = true\n"


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def referred(event, score=600, **more):
    report = REPORT | {"score": score}
    return application(
        1, home="own", applicant_id="P-1", event_id=event, credit_report=report, **more
    )


def examiners_letters(office):
    office("audit export --outcome decline --with-letters --output examiner.zip")
    with zipfile.ZipFile(office.folder / "examiner.zip") as pack:
        texts = [name for name in pack.namelist() if name.startswith("letters/") and ".txt" in name]
        return [pack.read(name).decode() for name in texts]


def test_changed_inputs_do_not_bring_back_a_report_that_was_corrected(office):
    office.decide(referred("a", 511))
    office(OVERRIDE)
    office.decide(referred("b", 644), referred("c", 644, income=21_000))

    assert "Score: 644" in office("notice issue A1").stdout


@pytest.mark.parametrize(("options", "owed"), [("", {"A1": "notice"}), ("--at {today}", {})])
def test_a_letter_settles_nothing_if_it_was_withdrawn_before_it_went_out(office, options, owed):
    office.decide(referred("a", 511))
    office(OVERRIDE)
    office("notice issue A1")
    office.decide(referred("b", 644))

    office("notice sent A1 " + options.format(today=datetime.now(UTC).date()))

    assert waiting(office) == owed


def test_a_retry_of_notice_sent_records_no_withdrawn_letter(office):
    people = couple()
    office.decide(application(1, home="own", applicants=people))
    office(OVERRIDE)
    office("notice issue A1")
    people[1]["credit_report"] = REPORT | {"score": 733}
    office.decide(application(1, home="own", applicants=people, event_id="b"))

    for _attempt in range(2):
        office("notice sent A1")

    assert office.count("sendings") == 1


def test_the_same_inputs_again_do_not_move_an_underwriters_deadline(office):
    office.decide(referred("a", submitted_at=days_ago(40)))
    office(OVERRIDE)

    office.decide(referred("b", submitted_at=days_ago(0)))

    office("notice due --overdue", status=1)


def test_another_models_dead_letter_does_not_start_this_ones_clock(office):
    office.release("card", card())
    office.decide(application(1, "plenty", model="card", submitted_at=days_ago(45)), application(1))

    assert [each["overdue"] for each in office.json("notice due --model loan")] == [False]


def test_a_copy_to_a_new_address_does_not_replace_the_letter_as_it_was_mailed(office, addresses):
    office.configure(KEEPING_ADDRESSES)
    office.decide(application(1, applicant_id="P-1"))
    office(MAIL)
    office("notice sent --manifest outbox/manifest.csv")
    addresses.write_text(addresses.read_text().replace("3 Pine Lane", "9 New Road"))

    office("notice issue A1 --addresses addresses.csv --output copy.pdf")

    [letter] = examiners_letters(office)
    assert "3 Pine Lane" in letter
    [notice] = office.json("audit explain A1")["notices"]
    assert [lines[1] for lines in notice["addressees"]] == ["3 Pine Lane", "9 New Road"]


def test_a_manifest_brings_back_the_pdf_to_an_address_of_three_lines(office, addresses):
    office.decide(application(1, applicant_id="P-1"))
    addresses.write_text(
        "applicant_id,name,address,address_2,city,state,zip\nP-1,Jo,8 Hill St,Apt 4,Dayton,OH,45402"
    )
    office(MAIL)

    office("notice show A1 --addresses outbox/manifest.csv --output again.pdf")

    mailed = office.folder / "outbox" / manifest(office)[0]["file"]
    assert (office.folder / "again.pdf").read_bytes() == mailed.read_bytes()


def test_an_examiner_gets_a_letter_that_was_sent_under_a_mistyped_model(office):
    office.decide(application(1, model="laon", applicant_id="P-1"))
    office(OVERRIDE)
    office.notify("A1")
    office.decide(application(1, applicant_id="P-1", event_id="b"))
    office(OVERRIDE)
    office("notice issue A1")

    assert len(examiners_letters(office)) == 2


def test_an_examiner_gets_a_checkpoint_that_is_kept_elsewhere(embedded):
    embedded.decide(application(1))
    embedded("audit checkpoint --key vault.key --output vault.json")

    embedded("audit export --with-letters -o e.zip --checkpoint vault.json --public-key vault.pub")

    with zipfile.ZipFile(embedded.folder / "e.zip") as pack:
        assert pack.read("proof/checkpoint.json") == (embedded.folder / "vault.json").read_bytes()


def test_a_letter_does_not_go_to_the_address_of_an_erased_joint_applicant(office, addresses):
    office.decide(application(1, applicants=couple()))
    office.notify("A1")
    office.lift_retention()
    office("audit erase --applicant P-1 --reason Request")
    addresses.write_text('application_id,name,address\nA1,Ana Ruiz,"3 Pine Lane, Austin, TX 78701"')

    refusal = office("notice show A1 --applicant P-2 --addresses addresses.csv", status=2)

    assert "a joint application needs" in refusal.stderr


def test_a_notices_language_is_a_tag(embedded):
    embedded.decide(referred("a"))

    assert "such as es" in embedded(OVERRIDE, "--notice-language", "Spanish", status=2).stderr


@pytest.mark.parametrize("name", ["José Peña", "Hélène Côté", "Jürgen Müller"])
def test_a_name_from_a_windows_file_is_printed_rightly_or_not_at_all(embedded, name):
    embedded.decide(application(1), application(2))
    rows = [f'A{n},John Smith,"{n} Oak Street, Salem, OR 97301"' for n in range(2, 42)]
    text = "\n".join(["application_id,name,address", *rows, f'A1,{name},"1 Oak St, Boston"'])
    (embedded.folder / "addresses.csv").write_bytes(text.encode("cp1252"))
    is_misread = name != "Jürgen Müller"

    run = embedded(MAIL, status=int(is_misread))

    assert ("give --charset" in run.stderr) == is_misread
    assert {row["name"] for row in manifest(embedded)} <= {name, "John Smith"}
    embedded(f"{MAIL} --charset cp1252")
    assert [row["name"] for row in manifest(embedded)] == [name, "John Smith"]


def test_the_next_mail_run_keeps_the_manifest_that_brings_a_letter_back(embedded, addresses):
    embedded.decide(application(1, applicant_id="P-1"))
    embedded(MAIL)
    mailed = (embedded.folder / "outbox" / manifest(embedded)[0]["file"]).read_bytes()
    embedded("notice sent --manifest outbox/manifest.csv")

    embedded(MAIL)

    assert manifest(embedded) == []
    [earlier] = (embedded.folder / "outbox" / "earlier-manifests").iterdir()
    embedded("notice show A1 --output again.pdf --addresses", str(earlier))
    assert (embedded.folder / "again.pdf").read_bytes() == mailed


def test_a_correction_keeps_the_report_of_the_retry_that_was_scored(office):
    for income, score in ("lots", 543), ("20,000 USD", 600), (20_000, 700):
        office.decide(application(1, income, credit_report=REPORT | {"score": score}))
    office.decide(application(1, 21_000, event_id="corrected"))

    assert "Score: 700" in office("notice issue A1").stdout
