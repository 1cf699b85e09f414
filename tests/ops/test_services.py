import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from confluent_kafka.admin import AdminClient

from ops.local import folder
from ops.local.postgres import ROLES, Postgres
from ops.local.process import HOST, causes_in, free_ports
from tests.support import ROOT, environment
from tests.support.estate import Estate


def one(url, sql):
    with psycopg.connect(url, connect_timeout=2) as connection:
        return connection.execute(sql).fetchone()


def test_commits_are_durable_and_the_owner_is_no_superuser(postgres_database):
    sql = """SELECT current_setting('fsync'), current_setting('synchronous_commit'),
             rolsuper, rolcreaterole FROM pg_roles WHERE rolname = current_user"""
    assert one(postgres_database.url, sql) == ("on", "on", False, True)


def test_the_first_upgrade_gives_each_login_its_own_role_and_no_other(postgres_database, tmp_path):
    grants = json.loads(Estate(tmp_path, postgres_database).command("db", "roles", "--json").stdout)
    assert sorted((each["login"], each["role"]) for each in grants) == [
        (r, r) for r in sorted(ROLES)
    ]


def test_a_login_needs_its_password(postgres, postgres_database):
    url = postgres_database.url.replace(postgres.passwords["owner"], "wrong")
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url)


def test_a_taken_port_is_replaced_by_a_free_one():
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        assert free_ports([port]) != [port]
    assert free_ports([port]) == [port]


@pytest.mark.usefixtures("postgres")
def test_postgres_over_tls_keeps_its_data_through_a_freeze_and_a_kill():
    with folder.temporary() as home:
        server = Postgres.launch(home / "postgres", tls=True)
        url = server.database.url
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7")
        with pytest.raises(psycopg.OperationalError, match="no encryption"):
            psycopg.connect(url, sslmode="disable")

        server.process.freeze()
        with pytest.raises(psycopg.OperationalError, match="timeout"):
            one(url, "SELECT 1")
        server.process.kill()
        server.start()
        assert one(url, "SELECT * FROM kept") == (7,)
        pids = server.process.pids()
    assert pids
    assert server.process.pids() == []


@pytest.mark.usefixtures("postgres", "kafka")
def test_start_prints_what_a_shell_needs_and_stop_leaves_nothing(tmp_path):
    # A copy, so that services which the checkout itself has started are left alone.
    script = shutil.copytree(ROOT / "ops", tmp_path / "ops") / "services"
    shell = ["sh", "-c", 'eval "$("$0" start)" && env', script]
    try:
        lines = subprocess.check_output(shell, text=True, env=environment()).splitlines()
        variables = dict(line.split("=", 1) for line in lines if "=" in line)
        home = (tmp_path / ".services").resolve()
        bootstrap = variables["SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS"]
        assert AdminClient({"bootstrap.servers": bootstrap}).list_topics(timeout=30).topics == {}
        assert one(variables["SCORESTREAM_DATABASE_URL"], "SELECT current_user") == ("owner",)
        for role in ROLES:
            assert one(variables[f"{role.upper()}_DATABASE_URL"], "SELECT current_user") == (role,)
    finally:
        subprocess.run([script, "stop"], check=True)
    assert not home.exists()
    assert str(home) not in subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)


@pytest.mark.usefixtures("postgres")
def test_temporary_servers_end_when_their_user_is_killed():
    script = """if True:
        import os
        from ops.local import folder, postgres
        with folder.temporary() as home:
            postgres.Postgres.launch(home / "postgres")
            print(home, flush=True)
            os.kill(os.getpid(), 9)
    """
    # The output stays open until the clearing up is done.
    killed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )
    home = killed.stdout.strip()
    assert killed.returncode == -9
    assert not Path(home).exists()
    assert home not in subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)


@pytest.mark.usefixtures("postgres")
def test_a_failed_start_fails_the_shell_and_ends_with_the_cause(tmp_path):
    script = shutil.copytree(ROOT / "ops", tmp_path / "ops") / "services"
    with (tmp_path / "ops/postgres/tuning.conf").open("a") as settings:
        settings.write("no_such_setting = 1\n")
    shell = ["sh", "-c", 'eval "$("$0" start)"', script]
    result = subprocess.run(shell, capture_output=True, text=True, env=environment())
    assert result.returncode == 1
    assert "no_such_setting" in result.stderr.partition("Error: postgres did not start")[2]


def test_a_cause_is_found_above_pages_of_shutting_down():
    log = "INFO Starting\njava.net.BindException: Address in use\n" + "INFO Shutting down\n" * 500
    assert causes_in(log) == "INFO Starting\njava.net.BindException: Address in use"
