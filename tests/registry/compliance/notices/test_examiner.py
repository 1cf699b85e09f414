"""The examiner's zip."""

import csv
import hashlib
import io
import json
from zipfile import ZipFile

from tests.support.cards import application, card, pmml
from tests.support.letters import DECLINE, MAIL, couple, manifest
from tests.support.office import APPROVED, LENDER, REFERRED

EXPORT = "audit export --with-letters --output examiner.zip"


def exported(office, options):
    office(f"{EXPORT} {options}")
    with ZipFile(office.folder / "examiner.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_final_declines_come_with_their_letters_versions_approvals_and_proof(office):
    office.configure(LENDER + "[notices]\nkeep_addresses = true")
    office.decide(application(1), application(3), application(4, **APPROVED))
    office.release("loan", card(cutoff=541))
    office.decide(application(2, **REFERRED), application(5))
    office(f"audit override A2 {DECLINE}")
    office("audit override A3 --outcome approve --reason Checked")
    office(MAIL, status=1)
    office("notice sent A1")
    office("audit checkpoint")

    files = exported(office, "--outcome decline")

    decisions = sorted(rows(files["decisions.csv"]), key=lambda row: row["application_id"])
    assert [(r["application_id"], r["decided_by"], r["letter_state"]) for r in decisions] == [
        ("A1", "model", "sent"),
        ("A2", "underwriter", "unsent"),
        ("A5", "model", "not issued"),
    ]
    assert len(files["decisions.jsonl"].splitlines()) == 3
    for row in manifest(office):
        assert (
            files[f"letters/{row['file']}"] == (office.folder / "outbox" / row["file"]).read_bytes()
        )
    assert files["versions/loan@1/model.pmml"] == pmml()
    assert b"541" in files["versions/loan@2/model.toml"]
    approved = [
        row["version"] for row in rows(files["approvals.csv"]) if row["action"] == "approve"
    ]
    assert approved == ["1", "2"]
    assert json.loads(files["proof/verification.json"])["status"] == "verified"
    assert {row["seal"] for row in decisions} <= {r["seal"] for r in rows(files["proof/seals.csv"])}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    del hashes["SHA256SUMS"]
    listed = dict(line.split()[::-1] for line in files["SHA256SUMS"].decode().splitlines())
    assert listed == hashes
    del hashes["index.csv"]
    assert {row["file"]: row["sha256"] for row in rows(files["index.csv"])} == hashes


def test_one_persons_zip_shows_nothing_of_their_fellow_applicant(embedded):
    people = couple()
    people[1]["credit_report"]["provider"] = "Only In The Other Report"
    embedded.decide(application(1, applicants=people))
    embedded("notice issue A1")

    files = exported(embedded, "--applicant P-1")

    assert [row["applicant_id"] for row in rows(files["letters.csv"])] == ["P-1"]
    assert not any(b"Only In The Other Report" in content for content in files.values())


def test_an_earlier_letter_comes_with_the_version_whose_decision_it_told(embedded):
    embedded.decide(application(1))
    embedded.notify("A1")
    embedded.release("loan", card(cutoff=541))
    embedded.decide(application(1, event_id="again"))

    files = exported(embedded, "--outcome decline")

    assert {"versions/loan@1/model.pmml", "versions/loan@2/model.pmml"} <= set(files)
