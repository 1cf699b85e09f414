"""What each release stored must still open, whole."""

import gzip
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from ops.local.postgres import binary
from scorestream_registry.database.connection import SCHEMA_REVISION
from tests.support.cards import application
from tests.support.office import APPROVED, Office

RELEASES = sorted((Path(__file__).parent / "released").glob("[0-9]*"))


@pytest.mark.xfail(reason="A schema's databases are written when it is released", strict=False)
def test_this_schema_has_its_databases():
    assert RELEASES[-1].name == SCHEMA_REVISION


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_database_upgrades_verifies_and_goes_on(release, kind, tmp_path, request):
    dump, database = gzip.decompress((release / f"{kind}.sql.gz").read_bytes()), None
    if kind == "sqlite":
        with closing(sqlite3.connect(tmp_path / "scorestream.db")) as connection:
            connection.executescript(dump.decode())
    else:
        database = request.getfixturevalue("postgres_database")
        psql = [binary("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", database.url]
        subprocess.run(psql, input=dump, check=True, stdout=subprocess.DEVNULL)
    office = Office(tmp_path, database)

    recorded = office.decide(application(1), application(3, **APPROVED), application(7))
    assert (recorded.repeat_count, [new.scored.indexes for new in recorded.new]) == (2, [[2]])
    assert office.sql("SELECT application_id FROM audit_log ORDER BY 1") == [
        (f"A{number}",) for number in (1, 2, 4, 6, 7)
    ]
    checkpoint = release / f"{kind}-checkpoint.json"
    signed = ("--checkpoint", checkpoint, "--public-key", checkpoint.with_suffix(".pub"))
    assert "Verified" in office("audit verify", *signed).stdout
    office("audit replay")
    [decision] = office.json("audit explain A1")["decisions"]
    assert (decision["score"], decision["reasons"][0]["text"]) == (530, "Level of income")
    assert office("notice show A1").stdout == (release / f"{kind}-letter.txt").read_text()
    kept = ("overrides", "dead_letters", "loan_outcomes", "deployment_history")
    assert [office.count(relation) for relation in kept] == [1, 1, 2, 3]
