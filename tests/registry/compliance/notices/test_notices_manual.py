"""The commands and Python of docs/notices.md, run as they stand there."""

import re
from datetime import UTC, datetime, timedelta
from zipfile import ZipFile

from tests.support import ROOT
from tests.support.cards import application, card
from tests.support.letters import asking, manifest, offer_settings, pdf_text, waiting
from tests.support.office import REFERRED, REPORT

PAGE = (ROOT / "docs/notices.md").read_text()
MODEL = "personal-loan"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_page_under_the_least_privileged_logins(office, addresses, monkeypatch):
    office.configure(blocks("toml")[0])
    addresses.write_text(blocks("csv")[0])
    office.release(MODEL, card(more=offer_settings()))
    report = REPORT | {"bureau": "Example Bureau"}
    couple = [
        {"applicant_id": "P-301", "credit_report": report},
        {"applicant_id": "P-302", "credit_report": report | {"score": 701}},
    ]
    long_ago = "2020-01-01T00:00:00Z"
    office.decide(
        application("00017", model=MODEL, applicant_id="P-204", submitted_at=long_ago),
        application("00020", model=MODEL, applicants=couple),
        asking("00021", 20_000, model=MODEL),
        application("00022", model=MODEL, **REFERRED),
    )
    today = datetime.now(UTC).date()
    period = f"--from {today - timedelta(1)} --to {today + timedelta(2)}"

    printed = {}
    for line in "".join(blocks("sh")).splitlines():
        command = re.sub(r"--from \S+ --to \S+", period, line).removeprefix("scorestream ")
        role = "underwriter" if command.startswith("audit override") else None
        printed[command] = office(command, role=role).stdout

    folder = office.folder
    mailed = manifest(office)
    assert [row["kind"] for row in mailed] == ["decline", "decline", "decline", "counteroffer"]
    assert (folder / "resend.pdf").read_bytes() == (
        folder / "outbox" / mailed[0]["file"]
    ).read_bytes()
    assert "Score 612" in pdf_text(folder / "A00020-1.pdf")
    assert "Score 701" in pdf_text(folder / "A00020-2.pdf")
    assert "$12,500" in pdf_text(folder / "A00021.pdf")
    assert "Your latest payslip" in pdf_text(folder / "A00022.pdf")
    assert "1. Level of income\n  2. Type of residence" in printed["notice show A00017"]
    assert "Level of income" in printed["audit explain --applicant P-204"]
    assert "A00017" in printed["notice due --late"]
    with ZipFile(folder / "examiner.zip") as archive:
        assert sum(name.endswith(".html") for name in archive.namelist()) == 3

    office.decide(application("00023", model=MODEL))
    monkeypatch.setenv("SCORESTREAM_DATABASE_URL", office.url("privacy"))
    names = {}
    exec(blocks("python")[0], names)
    assert names["pdf"].startswith(b"%PDF")
    assert waiting(office) == {}
