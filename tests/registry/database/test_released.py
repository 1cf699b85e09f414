"""What each release stored must still open, whole."""

import gzip
import json
import os
import re
import secrets
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy

from ops.local.postgres import binary
from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import (
    SCHEMA_REVISION,
    connect,
    open_database,
    reading,
)
from scorestream_registry.database.upgrade import upgrade, upgrade_script
from scorestream_registry.seals.fields import SEALED_FIELDS
from tests.registry.database.released.write import fill
from tests.support import ROOT, environment, run
from tests.support.cards import application
from tests.support.office import APPROVED, REPORT, Office

RELEASES = sorted((Path(__file__).parent / "released").glob("[0-9]*"))
VIEWS = [
    "audit_log",
    "adverse_action_reasons",
    "dead_letters",
    "overrides",
    "notices",
    "legal_holds",
    "erasures",
    "model_versions",
    "deployment_history",
]

# Dies when every change has been made, and none committed.
KILLED_UPGRADE = """
import os, signal, sys
from sqlalchemy import Engine, event
from scorestream_registry.database.upgrade import upgrade

event.listen(Engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
upgrade(sys.argv[1])
"""


def run_sql(script, folder, database):
    """Run a script as the database's own shell would, and return the database's URL."""
    if database is None:
        with closing(sqlite3.connect(folder / "scorestream.db")) as connection:
            connection.executescript(script)
        return f"sqlite:///{folder / 'scorestream.db'}"
    psql = [binary("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", database.url]
    subprocess.run(psql, input=script.encode(), check=True, stdout=subprocess.DEVNULL)
    return database.url


def kind_of(database):
    return "postgresql" if database else "sqlite"


def restore(release, folder, database):
    dump = gzip.decompress((release / f"{kind_of(database)}.sql.gz").read_bytes())
    return run_sql(dump.decode(), folder, database)


def view_rows(url, like=None):
    """Each view's columns and rows. Given `like`, only the columns that it has."""
    engine = open_database(url)
    found = {}
    with reading(engine) as connection:
        for view in VIEWS:
            columns = ", ".join(f'"{name}"' for name in like[view][0]) if like else "*"
            result = connection.execute(sqlalchemy.text(f"SELECT {columns} FROM {view}"))
            found[view] = list(result.keys()), sorted(map(repr, result))
    engine.dispose()
    return found


def test_this_schema_has_its_databases():
    assert RELEASES[-1].name == SCHEMA_REVISION


def test_the_next_releases_databases_will_hold_every_kind_of_record(tmp_path):
    office = Office(tmp_path)
    fill(office, tmp_path, "sqlite")
    assert [table for table in SEALED_FIELDS if not office.count(table)] == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_database_upgrades_verifies_and_goes_on(release, tmp_path, database):
    kind = kind_of(database)
    before = view_rows(restore(release, tmp_path, database))
    assert all(rows for _, rows in before.values())
    office = Office(tmp_path, database)
    assert view_rows(office.url(), before) == before

    # A1 is a repeat, A3 was erased, and A7 is new.
    [(decided_at,)] = office.sql("SELECT decided_at FROM audit_log WHERE application_id = 'A1'")
    repeat = application(1, applicant_id="P1", credit_report=REPORT)
    recorded = office.decide(repeat, application(3, **APPROVED), application(7))
    repeated, erased, new = (message and json.loads(message) for message in recorded.messages)
    assert (recorded.repeat_count, erased, new["score"]) == (2, None, 530)
    assert (repeated["score"], repeated["decided_at"][11:19]) == (530, str(decided_at)[11:19])
    assert office.sql(
        "SELECT application_id FROM audit_log WHERE application_id LIKE 'A%' ORDER BY 1"
    ) == [(f"A{number}",) for number in (1, 2, 4, 6, 7)]
    checkpoint = release / f"{kind}-checkpoint.json"
    signed = ("--checkpoint", checkpoint, "--public-key", checkpoint.with_suffix(".pub"))
    assert "Verified" in office("audit verify", *signed).stdout
    office("audit replay")
    [decision] = office.json("audit explain A1")["decisions"]
    assert (decision["score"], decision["reasons"][0]["text"]) == (530, "Level of income")
    assert office("notice show A1").stdout == (release / f"{kind}-letter.txt").read_text()
    if release == RELEASES[0]:
        kept = ("overrides", "dead_letters", "loan_outcomes", "deployment_history")
        assert [office.count(relation) for relation in kept] == [1, 1, 2, 3]


def test_an_interrupted_upgrade_leaves_the_old_database_and_can_be_run_again(tmp_path, database):
    url = restore(RELEASES[0], tmp_path, database)
    before = view_rows(url)
    killed = subprocess.run([sys.executable, "-c", KILLED_UPGRADE, url])
    assert killed.returncode == -signal.SIGKILL
    with pytest.raises(ScorestreamError, match="the old schema 0001"):
        connect(url)
    assert view_rows(url) == before
    Office(tmp_path, database)("audit verify")


def test_the_upgrade_is_refused_while_an_old_worker_reports(tmp_path, postgres_database):
    url = restore(RELEASES[0], tmp_path, postgres_database)
    report = "INSERT INTO workers VALUES ('host/7', 'scorestream', now(), '[0]', '[]')"
    run_sql(report, tmp_path, postgres_database)
    with pytest.raises(ScorestreamError, match=r"workers are running \(host/7\)"):
        upgrade(url)
    with pytest.raises(subprocess.CalledProcessError):
        run_sql(upgrade_script(url), tmp_path, postgres_database)
    run_sql("UPDATE workers SET seen_at = seen_at - interval '31 s'", tmp_path, postgres_database)
    assert upgrade(url).found == "0001"


def test_an_old_worker_that_is_still_running_can_seal_nothing(tmp_path, database):
    restore(RELEASES[0], tmp_path, database)
    office = Office(tmp_path, database)

    with pytest.raises(Exception, match="upgrade scorestream too"):
        office.sql("INSERT INTO seals SELECT * FROM seals WHERE format = 1 LIMIT 1")


def test_the_printed_script_upgrades_as_the_command_does(tmp_path, database):
    url = restore(RELEASES[0], tmp_path, database)
    before = view_rows(url)
    run_sql(upgrade_script(url), tmp_path, database)
    connect(url).dispose()
    assert view_rows(url, before) == before
    Office(tmp_path, database)("audit verify")


def test_an_old_version_decides_as_it_did_until_it_is_amended(tmp_path):
    url = restore(RELEASES[0], tmp_path, None)
    said = run("db", "upgrade", env={"SCORESTREAM_DATABASE_URL": url}).stderr
    office = Office(tmp_path)
    assert "model amend loan@1" in said
    assert "model amend loan@1" in office.command("status").stderr

    def outcome_with_no_inputs(number):
        recorded = office.decide(application(number, income=None, home=None))
        return json.loads(recorded.messages[0])["outcome"]

    assert outcome_with_no_inputs(10) == "decline"
    successor = office.command("model", "amend", "loan@1").stdout.strip()
    assert "fixes" in office.command("model", "diff", "loan", successor).stdout
    office.command("model", "approve", successor, "--reason", "Reviewed")
    office.command("model", "deploy", successor, "--reason", "Fixes")
    assert outcome_with_no_inputs(11) == "refer"
    assert "model amend loan@1" not in office.command("status").stderr


def test_the_upgrade_keeps_access_and_what_an_administrator_built(
    tmp_path, postgres, postgres_database
):
    url = restore(RELEASES[0], tmp_path, postgres_database)
    auditor, analyst = (f"{name}_{secrets.token_hex(4)}" for name in ("auditor", "analyst"))
    postgres.execute(f"CREATE ROLE {auditor} IN ROLE scorestream_auditor; CREATE ROLE {analyst}")
    relations = {*VIEWS, "held", "model_event_refusals"}
    views = "".join(
        f"CREATE VIEW our_{view} AS SELECT * FROM {view}; GRANT SELECT ON {view} TO {analyst};"
        for view in relations
    )
    run_sql(views, tmp_path, postgres_database)
    said = run("db", "upgrade", env={"SCORESTREAM_DATABASE_URL": url}).stderr
    assert f"{auditor}: auditor" in said
    office = Office(tmp_path, postgres_database)

    def readable(login):
        query = (
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace "
            "AND relkind IN ('r', 'v', 'p') AND has_any_column_privilege(:login, oid, 'SELECT')"
        )
        return {name for (name,) in office.sql(query, login=login)}

    assert readable(analyst) == relations <= readable(auditor)
    assert "decisions" in readable(auditor)
    assert office.count("our_audit_log") == 4
    office.command("db", "revoke", auditor, "auditor")
    assert readable(auditor) == set()


def test_the_upgrade_names_what_would_miss_every_new_decision(tmp_path, postgres_database):
    url = restore(RELEASES[0], tmp_path, postgres_database)
    built = "CREATE VIEW ours AS TABLE decisions; CREATE PUBLICATION feed FOR TABLE decisions"
    run_sql(built, tmp_path, postgres_database)
    with pytest.raises(ScorestreamError, match="new decision: publication feed, view ours"):
        upgrade(url)
    run_sql("DROP VIEW ours; DROP PUBLICATION feed", tmp_path, postgres_database)
    assert upgrade(url).found == "0001"


def test_no_command_reads_a_huge_released_dead_letter_and_erasure_removes_it(
    tmp_path, postgres_database, bootstrap_servers
):
    huge_bytes = 50_000_000
    restore(RELEASES[0], tmp_path, postgres_database)
    office = Office(tmp_path, postgres_database)
    office.settings["SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"] = bootstrap_servers
    [(id,)] = office.sql("SELECT application_id FROM dead_letters")
    office.tamper(
        f"UPDATE dead_letter_records SET payload = repeat('huge!', {huge_bytes // 5})::bytea "
        "WHERE erased_by IS NULL"
    )
    office.lift_retention()
    request = "--reason Request --retention-months 0"

    tracemalloc.start()
    office("notice due")
    office(f"audit explain {id}")
    office(f"audit explain {id} --json")
    office("audit export --output all.csv")
    office("audit replay")
    # The edit that made it huge.
    assert "altered" in office("audit verify", status=1).stdout
    office("redrive --dry-run", role="worker")
    office(f"audit purge {request} --dry-run")
    office(f"audit erase {id} {request}")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak_bytes < huge_bytes
    assert office.count("dead_letters") == 0
    assert b"huge!" not in office.dump()


def test_the_page_on_upgrading(tmp_path):
    url = restore(RELEASES[0], tmp_path, None)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/upgrading.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = environment({"SCORESTREAM_DATABASE_URL": url, "PATH": path})
    subprocess.run(["bash", "-euc", "".join(blocks)], cwd=tmp_path, env=settings, check=True)
    assert "from 0001 to" in (tmp_path / "upgrade.sql").read_text()
    assert Office(tmp_path).sql("SELECT max(version) FROM versions") == [(3,)]


def test_notices_from_before_and_after_an_upgrade_are_due_together(tmp_path, postgres_database):
    """An old seal's id fits 32 bits and a new one's does not, whichever a query is given first."""
    restore(RELEASES[0], tmp_path, postgres_database)
    office = Office(tmp_path, postgres_database)
    old = {each["application_id"] for each in office.json("notice due")}
    assert old

    for number in range(100, 108):
        office.decide(application(number))
        assert {each["application_id"] for each in office.json("notice due")} == {
            *old,
            f"A{number}",
        }
        office.notify(f"A{number}")
