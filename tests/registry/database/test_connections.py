"""No result rests on a session's state, a server's default, or where the schema lies."""

import sqlite3
import subprocess

import pytest
from sqlalchemy import text

from ops.local import folder
from ops.local.pgbouncer import PgBouncer
from ops.local.postgres import binary
from ops.local.process import free_ports
from scorestream.errors import ScorestreamError
from scorestream_registry import Registry, Role, connect
from scorestream_registry.database.connection import connect_as, writing
from scorestream_registry.database.errors import SignInRefused
from scorestream_registry.database.upgrade import upgrade
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate


def on_server(database, sql):
    """Run SQL in a database as the superuser."""
    return database.server.execute(f"\\connect {database.name}\n{sql}")


def decides(estate):
    estate.release("loan", card())
    desk = Desk(estate)
    [decision] = desk.settle(application(1))
    desk.close()
    return (decision["score"], decision["outcome"]) == (530, "decline")


@pytest.fixture
def pooled(tmp_path, postgres, postgres_database):
    """An estate behind PgBouncer, on a database that commits lazily by default."""
    postgres.execute(f"ALTER DATABASE {postgres_database.name} SET synchronous_commit = off")
    with folder.temporary() as home:
        pooler = PgBouncer.launch(home / "pgbouncer", postgres, pool_size=1)

        class Pooled(Estate):
            def url(self, role=None):
                return pooler.url_for(postgres_database, role or "owner")

        try:
            yield Pooled(tmp_path, postgres_database)
        finally:
            pooler.stop()


def test_workers_share_a_pooled_session_and_every_commit_is_durable(pooled):
    pooled.release("loan", card())
    pooled.sql(
        "CREATE FUNCTION require_durable() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "IF current_setting('synchronous_commit') = 'off' THEN RAISE 'a lazy commit'; END IF; "
        "RETURN NULL; END $$; CREATE CONSTRAINT TRIGGER durable AFTER INSERT ON seals "
        "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION require_durable()"
    )
    desks = [Desk(pooled, partition) for partition in (0, 1)]
    # Enough for the driver to prepare its statements, if it were allowed to.
    for number in range(24):
        desks[number % 2].settle(application(number))
    assert pooled.count() == 24

    settings = "SELECT current_setting('lock_timeout'), current_setting('statement_timeout')"
    neighbour = [binary("psql"), "-XAt", "-c", settings, pooled.url("worker")]
    assert subprocess.check_output(neighbour, text=True) == "0|0\n"
    for desk in desks:
        desk.close()


def test_a_stricter_durability_than_ours_is_kept(postgres, postgres_database):
    postgres.execute(
        f"ALTER DATABASE {postgres_database.name} SET synchronous_commit = remote_apply"
    )
    upgrade(postgres_database.url)
    engine = connect(postgres_database.url)
    with writing(engine) as connection:
        assert connection.scalar(text("SHOW synchronous_commit")) == "remote_apply"
    engine.dispose()


def test_no_answer_depends_on_how_the_server_writes_values(tmp_path, postgres, postgres_database):
    for setting in (
        "extra_float_digits = 0",
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Kathmandu'",
        "bytea_output = 'escape'",
        "IntervalStyle = 'sql_standard'",
        "standard_conforming_strings = off",
        "default_transaction_isolation = 'serializable'",
    ):
        postgres.execute(f"ALTER DATABASE {postgres_database.name} SET {setting}")
    estate = Estate(tmp_path, postgres_database)
    estate.release("loan", card(high_income_points=50.1 + 0.2))
    desk = Desk(estate)
    first = desk.settle(application(1), application(2, income=90_000))
    assert desk.settle(application(1), application(2, income=90_000)) == first
    desk.close()
    assert estate.sql("SELECT 0.1::float8 + 0.2::float8") == [(0.1 + 0.2,)]
    with estate.registry("operator") as registry:
        assert [event.action for event in registry.history("loan")][-1] == "deploy"
    estate.run("audit", "verify", role="auditor")


def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    database = postgres.create_database("ENCODING 'LATIN1' TEMPLATE template0")
    for opening in (upgrade, connect):
        with pytest.raises(ScorestreamError, match="encoding is LATIN1"):
            opening(database.url)
    postgres.drop_database(database)


@pytest.mark.parametrize(
    "setup",
    [
        'CREATE SCHEMA "Credit Risk" AUTHORIZATION owner; DROP SCHEMA public;'
        'ALTER DATABASE :"DBNAME" SET search_path = "Credit Risk"',
        # Only the owner's own search path leads here.
        "CREATE SCHEMA owner AUTHORIZATION owner",
        'REVOKE ALL ON SCHEMA public FROM PUBLIC; REVOKE ALL ON DATABASE :"DBNAME" FROM PUBLIC',
    ],
    ids=["another schema", "the owner's schema", "locked down"],
)
def test_the_schema_may_lie_anywhere(setup, tmp_path, postgres_database):
    on_server(postgres_database, setup)
    assert decides(Estate(tmp_path, postgres_database))


def test_another_applications_alembic_version_is_left_alone(tmp_path, postgres_database):
    on_server(
        postgres_database,
        "CREATE TABLE alembic_version AS SELECT 'e4f' AS version_num",
    )
    with pytest.raises(ScorestreamError, match="no scorestream schema"):
        connect(postgres_database.url)
    assert decides(Estate(tmp_path, postgres_database))
    assert on_server(postgres_database, "TABLE alembic_version") == "e4f"


def test_a_url_may_list_several_hosts(postgres, postgres_database):
    upgrade(postgres_database.url)
    [closed] = free_ports([0])
    url = postgres_database.url_for("maker").replace("@", f"@127.0.0.1:{closed},")
    engine = connect(url + "?target_session_attrs=read-write")
    assert Registry(engine).roles() == {Role.MAKER}
    engine.dispose()


def test_signing_in_needs_that_logins_own_password(postgres, postgres_database):
    upgrade(postgres_database.url)
    engine = connect_as(postgres_database.url, "checker", postgres.passwords["checker"])
    assert Registry(engine).login() == "checker"
    engine.dispose()
    for login, password in [("owner", ""), ("owner", "wrong"), ("nobody", "x"), ("", "x")]:
        with pytest.raises(SignInRefused):
            connect_as(postgres_database.url, login, password)


def test_an_sqlite_that_is_too_old_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ScorestreamError, match=r"needs 3\.35 or later"):
        upgrade(f"sqlite:///{tmp_path}/scorestream.db")
    assert not list(tmp_path.iterdir())


def test_a_release_goes_on_across_a_migration_that_only_adds(tmp_path, database):
    estate = Estate(tmp_path, database)
    estate.sql("ALTER TABLE model_events ADD COLUMN ticket text")
    estate.sql("UPDATE scorestream_version SET version_num = '9999'")
    assert decides(estate)
