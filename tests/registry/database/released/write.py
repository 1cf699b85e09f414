"""Write this release's pair of databases: python -m tests.database.released.write"""

import gzip
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ops.local import folder
from ops.local.postgres import Postgres, binary
from scorestream.scoring import load
from scorestream_registry.database.connection import SCHEMA_REVISION
from tests.support import ROOT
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
    office("audit erase A3 --reason Request --retention-months 0")
    (office.folder / "outcomes.csv").write_text("application_id,status\nA2,bad\nA4,good\n")
    office("outcomes outcomes.csv --target status --bad bad", role="worker")
    office("audit checkpoint")
    for suffix in ("json", "pub"):
        checkpoint = office.folder / f"scorestream-checkpoint.{suffix}"
        shutil.copy(checkpoint, target / f"{kind}-checkpoint.{suffix}")
    (target / f"{kind}-letter.txt").write_text(office("notice show A1").stdout)


def first_row(path, model):
    names, values, *_ = (line.split(",") for line in path.read_text().splitlines())
    return {
        name: value for name, value in zip(names, values, strict=True) if model.stored_name(name)
    }


def main():
    target = Path(__file__).parent / SCHEMA_REVISION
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
