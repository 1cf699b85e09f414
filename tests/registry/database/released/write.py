"""Write this release's pair of databases.

python -m tests.registry.database.released.write [FOLDER]
"""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ops.local import folder
from ops.local.postgres import Postgres, binary
from scorestream.scoring import load
from scorestream_registry.database.connection import SCHEMA_REVISION
from tests.support import ROOT, cards
from tests.support.cards import application, card
from tests.support.office import APPROVED, REFERRED, REPORT, Office


def fill(office, target, kind):
    """A little of everything that can be stored, then a checkpoint and the letter as issued."""
    fraud = ROOT / "examples/fraud"
    model = load(fraud / "model.pmml", fraud / "model.toml", fraud / "sample.csv")
    office.release("fraud", model)
    office.release("loan", card())
    office.release("loan", card(high_income_points=60), role="shadow")
    office.decide(
        application(1, applicant_id="P1", credit_report=REPORT, submitted_at="2027-01-01T00:00Z"),
        application(2, **REFERRED),
        application(3, **APPROVED),
        application(4, **APPROVED),
        application(5, income="plenty"),
        application(6, model="fraud") | {"features": first_row(fraud / "applicants.csv", model)},
    )
    office.notify("A1")
    office("audit override A2 --outcome approve --reason Payslips")
    office("audit hold A2 --reason Complaint")
    fill_lending(office)
    office.command("audit", "retention", "--months", 0, "--reason", "So that A3 can be erased")
    office("audit erase A3 --reason Request")
    office.command("audit", "retention", "--months", 25, "--reason", "Regulation B")
    (office.folder / "outcomes.csv").write_text("application_id,status\nA2,bad\nA4,good\n")
    office("outcomes outcomes.csv --target status --bad bad", role="worker")
    office("audit checkpoint")
    for suffix in ("json", "pub"):
        checkpoint = office.folder / f"scorestream-checkpoint.{suffix}"
        shutil.copy(checkpoint, target / f"{kind}-checkpoint.{suffix}")
    (target / f"{kind}-letter.txt").write_text(office("notice show A1").stdout)


def fill_lending(office):
    """Rules, offers, a second card, joint applicants, underwriters' decisions and a redecision."""
    office.release("offer", cards.lending_policy())

    def request(number, **changes):
        ids = {"event_id": f"o{number}", "application_id": f"B{number}", "model": "offer"}
        return ids | {"features": cards.APPROVED | changes}

    joint = [{"applicant_id": "P2", "credit_report": REPORT}, {"applicant_id": "P3"}]
    office.decide(
        request(1),
        request(2, amount=20_000),
        request(3, devices=3) | {"applicants": joint},
        request(4, payment=2_500),
        *(request(number, devices=2) for number in (5, 6, 7)),
    )
    office(
        "audit override B5 --outcome counteroffer --term limit=5000 --reason Thin",
        "--notice-reason",
        "Length of credit history",
    )
    office("audit override B6 --outcome incomplete --reason Payslip --notice-reason Payslip")
    office.decide(request(6, devices=2, payment=600) | {"event_id": "o6-corrected"})
    office("audit hold B1 --reason Inquiry")
    office("audit hold B1 --release --reason Closed")
    (office.folder / "addresses.csv").write_text(
        "applicant_id,name,address\nP2,Ann Example,2 Main Street\nP3,Bo Example,2 Main Street\n"
    )
    office("notice issue B3 --addresses addresses.csv --output B3.pdf --applicant P2")
    office("notice issue B2")

    change = "policy.rules.affordability.when=debt_ratio > 0.6"
    office.command("model", "amend", "offer@1", "--set", change, role="maker")
    office.command("model", "approve", "offer@2", "--reason", "Validated", role="checker")
    office.deploy("offer@2")
    office("audit redecide --model offer@1 --outcome decline --reason Strict", role="worker")


def first_row(path, model):
    names, values, *_ = (line.split(",") for line in path.read_text().splitlines())
    return {
        name: value for name, value in zip(names, values, strict=True) if model.stored_name(name)
    }


def main():
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / SCHEMA_REVISION
    target.mkdir()
    os.environ["LOGNAME"] = "admin"
    with tempfile.TemporaryDirectory() as scratch:
        office = Office(Path(scratch))
        fill(office, target, "sqlite")
        with office.transaction() as connection:
            driver = connection.connection.driver_connection
            dump = "\n".join(driver.iterdump()).encode()
        (target / "sqlite.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
    with folder.temporary() as home:
        office = Office(home, Postgres.launch(home / "postgres").database)
        fill(office, target, "postgresql")
        dump = subprocess.check_output([binary("pg_dump"), "--no-owner", office.url()])
        (target / "postgresql.sql.gz").write_bytes(gzip.compress(dump, mtime=0))


if __name__ == "__main__":
    main()
