"""Letters as PDFs: what they print, where the address lies, and what is kept for a resend."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pypdf import PdfReader

from scorestream_registry.compliance.notices.pdf import PdfPrinter
from tests.support.cards import application, card
from tests.support.letters import FIRST_RELEASE, MAIL, manifest, pdf_text
from tests.support.office import LENDER, REPORT

ONE_LETTER = "notice issue A1 --addresses addresses.csv --output A1.pdf"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def write_address(path, name, address):
    path.write_text(f'application_id,name,address\nA1,{name},"{address}"\n')


def placed_text(path):
    """The first page's pieces of text, each with its left end and baseline in inches."""
    pieces = []

    def note(text, page_matrix, text_matrix, font, size):
        a, _, _, d, x, y = page_matrix
        if text.strip():
            left = text_matrix[4] * a + x
            baseline = 792 - (text_matrix[5] * d + y)
            pieces.append((text.strip(), left / 72, baseline / 72))

    PdfReader(path).pages[0].extract_text(visitor_text=note)
    return pieces


def test_any_latin_name_prints_in_an_embedded_font(embedded, addresses):
    name = "Łucja Đặng Şahin-Ørsted Ŋɔɖe Őry"
    write_address(addresses, name, "1 Rue de l'Église\nMontréal QC H2X 1Y4")
    embedded.decide(application(1, credit_report=REPORT))

    embedded(ONE_LETTER)

    printed = pdf_text(embedded.folder / "A1.pdf")
    assert name.replace(" ", "") in printed.replace(" ", "")
    assert "prohibits creditors from discriminating against credit applicants on the" in printed
    page = PdfReader(embedded.folder / "A1.pdf").pages[0]
    for font in page["/Resources"]["/Font"].values():
        [face] = font.get_object().get("/DescendantFonts", [font])
        descriptor = face.get_object()["/FontDescriptor"]
        assert "NotoSans" in descriptor["/FontName"]
        assert "/FontFile2" in descriptor


@pytest.mark.parametrize(("line_count", "is_own_template"), [(2, False), (5, False), (3, True)])
def test_only_the_address_shows_in_an_envelopes_window(
    embedded, addresses, line_count, is_own_template
):
    if is_own_template:
        embedded.configure(LENDER + f"[notices]\ntemplates = '{FIRST_RELEASE}'")
    lines = [f"Line {number}" for number in range(line_count)]
    write_address(addresses, "Sam Reed", "\n".join(lines))
    embedded.decide(application(1, credit_report=REPORT))

    embedded(ONE_LETTER)

    # A #10 window always shows 0.875 to 4.375 in across and 2.5 to 3.17 in down. It shows from
    # 2.04 in when the sheet lies on the bottom, and can reach 5.375 in across and 3.625 in down.
    pieces = placed_text(embedded.folder / "A1.pdf")
    in_reach = [(text, x, y) for text, x, y in pieces if x < 5.375 and 2.04 < y < 3.625 + 0.15]
    assert (
        " ".join(text for text, _, _ in in_reach).split() == f"Sam Reed {' '.join(lines)}".split()
    )
    assert all(x >= 0.99 and 2.25 < y < 3.04 for _, x, y in in_reach)


@pytest.mark.parametrize(
    ("name", "address", "cause"),
    [
        ("王伟", "1 Oak Street", "no font can print"),
        ("Sam Reed", "A very long street name " * 4, "do not fit an envelope's window"),
        ("Sam Reed", "Line\n" * 6, "do not fit an envelope's window"),
    ],
)
def test_a_letter_that_would_print_badly_is_not_issued(embedded, addresses, name, address, cause):
    write_address(addresses, name, address)
    embedded.decide(application(1))

    assert cause in embedded(ONE_LETTER, status=2).stderr
    assert embedded.count("notices") == 0


def test_a_page_can_embed_a_picture_but_fetch_none(embedded):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    (embedded.folder / "logo.png").write_bytes(PIXEL)
    embedded("notice templates letters")
    embedded.configure(LENDER + '[notices]\ntemplates = "letters"')
    embedded.decide(application(1), application(2))
    layout = embedded.folder / "letters/layout.html"
    built_in = layout.read_text()

    def pictures(application_id, *sources):
        tags = "".join(f'<img src="{source}">' for source in sources)
        layout.write_text(built_in.replace("<main>", f"<main>{tags}"))
        embedded("notice issue --output letter.pdf", application_id)
        return len(
            PdfReader(embedded.folder / "letter.pdf").pages[0]["/Resources"].get("/XObject", {})
        )

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        outside = f"http://127.0.0.1:{server.server_port}/logo.png"
        assert pictures("A1", outside, (embedded.folder / "logo.png").as_uri()) == 0
        server.shutdown()
    assert requests == []
    assert pictures("A2", f"data:image/png;base64,{base64.b64encode(PIXEL).decode()}") == 1


def years_later(office, monkeypatch):
    """Change the model and the lender's details, and let no PDF be set again."""
    office.release("loan", card(cutoff=500))
    office.configure("")
    monkeypatch.delattr(PdfPrinter, "print")


def test_the_log_holds_no_name_yet_the_address_brings_back_the_same_pdf(office, monkeypatch):
    office.decide(application(1))
    office(MAIL)
    mailed = (office.folder / "outbox" / manifest(office)[0]["file"]).read_bytes()
    assert "give its address" in office("notice show A1 --output bare.pdf").stderr
    assert "Łucja" not in pdf_text(office.folder / "bare.pdf")
    years_later(office, monkeypatch)

    office("notice show A1 --addresses addresses.csv --output resend.pdf")

    assert (office.folder / "resend.pdf").read_bytes() == mailed
    stored = office.dump()
    assert b"Oak Street" not in stored
    [(locked_pdf,)] = office.sql("SELECT pdf FROM printings")
    assert b"%PDF" not in locked_pdf
    office("audit verify")


def test_a_lender_that_keeps_addresses_needs_no_file_to_resend(embedded, monkeypatch):
    embedded.configure(LENDER + "[notices]\nkeep_addresses = true")
    embedded.decide(application(1))
    embedded(ONE_LETTER)
    text = embedded("notice issue A1 --addresses addresses.csv").stdout
    years_later(embedded, monkeypatch)

    embedded("notice show A1 --output resend.pdf")

    assert (embedded.folder / "resend.pdf").read_bytes() == (
        embedded.folder / "A1.pdf"
    ).read_bytes()
    assert embedded("notice show A1").stdout == text
    assert text.startswith(
        "Łucja Nguyễn-Ørsted\n1200 Oak Street, Apt 4B\nSpringfield, IL 62704\n\n"
    )
    assert embedded.count("printings") == 1


def test_a_resend_to_someone_who_has_moved_changes_only_the_address(embedded, addresses):
    embedded.decide(application(1))
    embedded(ONE_LETTER)
    write_address(addresses, "Sam Reed", "5 New Road, Salem, OR 97301")

    embedded("notice show A1 --addresses addresses.csv --output moved.pdf")

    old_address = "Łucja Nguyễn-Ørsted 1200 Oak Street, Apt 4B Springfield, IL 62704"
    new_address = "Sam Reed 5 New Road Salem, OR 97301"
    first = pdf_text(embedded.folder / "A1.pdf")
    assert pdf_text(embedded.folder / "moved.pdf") == first.replace(old_address, new_address)


def test_erasure_takes_the_pdf_and_the_kept_address(office):
    office.configure(LENDER + "[notices]\nkeep_addresses = true")
    office.decide(application(1, applicant_id="P-1"))
    office(ONE_LETTER)
    office("notice sent A1")
    assert b"Ana Ruiz" in office.dump()

    office.lift_retention()
    office("audit erase --applicant P-1 --reason Request --retention-months 0")

    assert b"Ana Ruiz" not in office.dump()
    assert office.sql("SELECT pdf FROM printings") == [(None,)]
    office("audit verify")
