"""Mail runs, their manifests, withdrawn letters, and recording what went out."""

import hashlib
from datetime import UTC, datetime

import pytest

from scorestream_registry.compliance.notices import mail_room
from scorestream_registry.database.connection import connect
from scorestream_registry.notice_desk import Addressee, Lender, NoticeDesk, read_addresses
from tests.support.cards import application, card
from tests.support.letters import MAIL, manifest, pdf_text, waiting
from tests.support.office import APPROVED

LENDER = Lender("Example Lending", "1 Main Street", "The Agency", "2 High Street")


@pytest.fixture
def desk(embedded):
    engine = connect(embedded.url("privacy"))
    yield NoticeDesk(engine, LENDER)
    engine.dispose()


def test_a_run_writes_addressed_pdfs_and_a_manifest_that_marks_them_sent(office):
    office.decide(application(1), application(2), application(3), application(4, **APPROVED))

    run = office(MAIL, status=1)

    assert "A3 has no notice: the addresses have no row for it" in run.stderr
    first, second = manifest(office)
    pdf = office.folder / "outbox" / second["file"]
    assert "Sam Reed 9 Elm Road Boston, MA 02134" in pdf_text(pdf)
    assert second["letter_id"] in pdf_text(pdf)
    assert second["sha256"] == hashlib.sha256(pdf.read_bytes()).hexdigest()
    assert (first["name"], first["kind"], first["pages"]) == ("Łucja Nguyễn-Ørsted", "decline", "1")
    assert waiting(office) == {"A1": "sending", "A2": "sending", "A3": "notice"}

    office("notice sent --manifest outbox/manifest.csv")
    again = office("notice sent --manifest outbox/manifest.csv")

    assert waiting(office) == {"A3": "notice"}
    assert "Recorded before: 2" in again.stderr
    assert office.count("sendings") == 2


def test_a_vendors_manifest_records_its_good_rows_and_names_the_others(embedded):
    embedded.decide(*(application(n) for n in range(1, 6)))
    embedded("notice issue --all --output outbox")
    ids = [row["letter_id"] for row in manifest(embedded)]
    today = datetime.now(UTC)
    (embedded.folder / "vendor.csv").write_text(
        "Job 4471\n\nLetter ID;Mail Date;Status\n"
        f"{ids[0].lower()};{today:%d %B %Y};Mailed\n"
        f"{ids[1]};{today:%F};Failed\n"
        f"{ids[2]};;Mailed\n"
        f"{ids[3]};2020-01-01;Mailed\n"
        f"L-0000-0000-0000-0000;{today:%F};Mailed\n"
    )

    result = embedded("notice sent --manifest vendor.csv --channel post", status=1)

    for cause in ("its status is none of", "no date", "must lie between", "no letter has this id"):
        assert cause in result.stderr
    assert waiting(embedded) == dict.fromkeys(["A2", "A3", "A4", "A5"], "sending")
    assert embedded.json("notice show A1")["sent_at"] == f"{today:%F}T00:00:00Z"


def test_a_letter_that_is_no_longer_true_leaves_the_outbox(office):
    office.decide(application(1), application(2))
    office(MAIL)
    reversed_letter, kept = manifest(office)
    (office.folder / "outbox/notes.12345678.txt").write_text("The mail room's own")
    office("audit override A1 --outcome approve --reason Checked")

    run = office(MAIL)

    assert f"Withdrew {reversed_letter['letter_id']} of A1" in run.stderr
    assert manifest(office) == [kept]
    names = {path.name for path in (office.folder / "outbox").iterdir()}
    assert names == {kept["file"], "manifest.csv", "earlier-manifests", "notes.12345678.txt"}
    [listed] = office.json("notice due --withdrawn")
    assert listed["letter_id"] == reversed_letter["letter_id"]
    assert "Do not send it" in office("notice show A1").stderr


def test_each_of_an_applications_letters_can_be_marked_by_its_own_id(embedded):
    embedded.decide(application(1))
    first = embedded.json("notice issue A1")["letter_id"]
    embedded.decide(application(1, event_id="corrected", income=21_000))
    second = embedded.json("notice issue A1")["letter_id"]

    assert "another decision now stands" in embedded("notice sent", first).stderr

    assert embedded.json("notice show", first)["state"] == "sent"
    assert [row["letter_id"] for row in embedded.json("notice due")] == [second]


def test_one_application_with_two_models_does_not_spoil_a_list(embedded):
    embedded.release("card", card())
    embedded.decide(application(1), application(1, model="card"), application(2))
    printed_ids = embedded("notice issue --all").stdout.split()

    assert "several models' letters" in embedded("notice sent A1 A2", status=1).stderr
    assert waiting(embedded) == {"A1": "sending"}
    embedded("notice sent", *printed_ids)
    assert waiting(embedded) == {}


def test_a_stopped_run_goes_on_without_issuing_or_printing_twice(embedded, desk, monkeypatch):
    monkeypatch.setattr(mail_room, "_APPLICATIONS_PER_TRANSACTION", 2)
    embedded.decide(*(application(n) for n in range(5)))
    outbox = embedded.folder / "outbox"

    def stop(step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        desk.issue_all(outbox, formats=["pdf"], progress=stop)
    written = {path: path.read_bytes() for path in outbox.iterdir()}
    assert [path.suffix for path in written] == [".pdf", ".pdf"]
    next(iter(written)).unlink()
    steps = []
    run = desk.issue_all(outbox, formats=["pdf"], progress=steps.append)

    assert (run.new, run.earlier) == (3, 2)
    assert [(s.applications, s.applications_in_all) for s in steps] == [(2, 5), (2, 5), (1, 5)]
    assert {path: path.read_bytes() for path in written} == written
    assert len(manifest(embedded)) == embedded.count("notices") == embedded.count("printings") == 5


@pytest.mark.parametrize(
    "table",
    [
        'applicant_id,name,address\n007,Sam Reed,"9 Elm Road\nBoston, MA 02134"',
        "Customers\n\nApplicant ID;NAME;Address\n007;Sam  Reed;9 Elm Road, Boston, MA 02134\n;;",
        "application_id,name,address,city,state,zip\nA1,Sam Reed,9 Elm Road,Boston,MA,2134",
    ],
)
def test_addresses_as_people_save_them(addresses, table):
    addresses.write_text(table)

    addressee = read_addresses(addresses).addressee("A1", "007", is_joint=False)

    assert addressee.lines == ["Sam Reed", "9 Elm Road", "Boston, MA 02134"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (",A1,Sam Reed,", "lacks the name or the address"),
        (",A1,Sam Reed,1 Oak St\n,A1,Sam Reed,2 Elm St", "several rows for it, which differ"),
        ("P-2,A1,Someone Else,1 Oak St", "no row for it"),
    ],
)
def test_a_doubtful_address_holds_its_letter_back(embedded, addresses, rows, cause):
    addresses.write_text(f"applicant_id,application_id,name,address\n{rows}\n")
    embedded.decide(application(1, applicant_id="P-1"))

    assert cause in embedded("notice issue A1 --addresses addresses.csv", status=2).stderr
    assert embedded.count("notices") == 0


def test_a_preview_stores_nothing_and_reads_as_the_letter_will(embedded, desk):
    embedded.decide(application(1))

    [draft] = desk.preview("A1")
    assert embedded.count("notices") == 0
    addressee = Addressee("Sam <b>Reed</b>", "9 Elm Road")
    [issued] = desk.issue("A1", formats=["html"], addresses=addressee).issued

    assert draft.text.replace(draft.letter_id, issued.letter.letter_id) == issued.letter.text
    assert b"Sam &lt;b&gt;Reed" in issued.files["html"].content
    assert desk.reprint(issued.letter, "html", addressee).files == issued.files
