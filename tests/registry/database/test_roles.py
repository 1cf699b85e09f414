"""A role holds in one database, and `db upgrade` keeps PostgreSQL's privileges true to it."""

import json
import secrets
import subprocess

import pytest
from sqlalchemy import make_url, text

from ops.local.postgres import binary
from scorestream.errors import ScorestreamError
from scorestream_registry import NotPermitted, Registry, connect
from scorestream_registry.database.connection import reading
from scorestream_registry.database.schema.privileges import PRIVILEGES
from scorestream_registry.database.upgrade import upgrade, upgrade_script
from tests.support.cards import card
from tests.support.estate import Estate


@pytest.fixture
def estate(tmp_path, postgres_database):
    return Estate(tmp_path, postgres_database)


@pytest.fixture
def other_database(postgres):
    database = postgres.create_database()
    yield database
    postgres.drop_database(database)


@pytest.fixture
def login(postgres):
    """A new login with no role."""
    name = f"person_{secrets.token_hex(4)}"
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
    return name


def url_as(url, login):
    return make_url(url).set(username=login, password="secret").render_as_string(False)


def count_decisions(engine):
    with reading(engine) as connection:
        return connection.scalar(text("SELECT count(*) FROM audit_log"))


def schema_dump(database):
    dump = subprocess.check_output([binary("pg_dump"), "--schema-only", database.url], text=True)
    return sorted(line for line in dump.splitlines() if not line.startswith("\\"))


def privileges(database):
    return [line for line in schema_dump(database) if line.startswith(("GRANT", "REVOKE"))]


def test_a_grant_in_staging_opens_nothing_in_production(estate, other_database, login):
    upgrade(other_database.url)
    for role in ("auditor", "operator"):
        estate.command("db", "grant", login, role)
    staging = connect(url_as(estate.url(), login))
    assert (count_decisions(staging), Registry(staging).roles()) == (0, {"auditor", "operator"})
    staging.dispose()
    with pytest.raises(NotPermitted, match="no role for that in this database"):
        connect(url_as(other_database.url, login))


def test_the_server_wide_roles_confer_nothing(tmp_path, postgres, postgres_database, login):
    postgres.execute(f"GRANT scorestream_auditor TO {login}")
    estate = Estate(tmp_path, postgres_database)
    assert login not in estate.command("db", "roles").stdout
    assert not [line for line in privileges(postgres_database) if "TO scorestream_" in line]


def test_revoking_reaches_an_open_session_and_leaves_other_roles(estate, postgres, login):
    for role in ("auditor", "maker", "auditor"):
        estate.command("db", "grant", login, role)
    engine = connect(url_as(estate.url(), login))
    assert count_decisions(engine) == 0
    assert "no longer" in estate.command("db", "revoke", login, "auditor").stderr
    assert "does not have" in estate.command("db", "revoke", login, "auditor").stderr
    with pytest.raises(NotPermitted, match="needs the auditor or"):
        count_decisions(engine)
    assert Registry(engine).register("loan", card()).is_new
    engine.dispose()
    estate.command("db", "revoke", login, "maker")
    # PostgreSQL refuses this while the login has any privilege left.
    postgres.execute(f"DROP ROLE {login}")


def test_a_group_passes_its_role_to_its_members(estate, postgres, login):
    postgres.execute(f"CREATE ROLE {login}_team ROLE {login}")
    estate.command("db", "grant", f"{login}_team", "maker")
    engine = connect(url_as(estate.url(), login))
    registry = Registry(engine)
    assert registry.version(registry.register("loan", card()).version).registered_by == login
    engine.dispose()
    assert (
        f"member of {login}_team" in estate.command("db", "revoke", login, "maker", status=2).stderr
    )


@pytest.mark.parametrize("command", [("grant", "maker", "checker"), ("upgrade",)])
def test_only_the_owner_grants_and_upgrades(estate, command):
    assert "owner" in estate.command("db", *command, role="maker", status=2).stderr


def test_a_refusal_names_the_role(estate):
    estate.register("loan", card())
    refusal = estate.command("model", "deploy", "loan@1", "--reason", "Go", role="worker", status=2)
    assert "db grant worker operator" in refusal.stderr
    refusal = estate.command("audit", "explain", "A1", role="maker", status=2)
    assert "auditor" in refusal.stderr


def test_an_upgrade_repairs_a_restore_without_privileges(tmp_path, estate, other_database, login):
    estate.command("db", "grant", login, "auditor")
    dump = subprocess.check_output([binary("pg_dump"), "--format=custom", estate.url()])
    restore = [binary("pg_restore"), "--no-privileges", "--exit-on-error", "-d", other_database.url]
    subprocess.run(restore, input=dump, check=True)
    with pytest.raises(NotPermitted, match="db upgrade"):
        connect(url_as(other_database.url, login))
    restored = Estate(tmp_path, other_database)
    assert privileges(other_database) == privileges(estate.database)
    # The copy's grants are its own from here on.
    restored.command("db", "revoke", login, "auditor")
    grants = json.loads(estate.command("db", "roles", "--json").stdout)
    assert {"login": login, "role": "auditor", "login_exists": True} in grants


def test_the_printed_script_makes_what_the_upgrade_makes(estate, other_database):
    script = upgrade_script(other_database.url)
    with pytest.raises(ScorestreamError, match="no scorestream schema"):
        connect(other_database.url)
    psql = [binary("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", other_database.url]
    subprocess.run(psql, input=script, text=True, check=True, stdout=subprocess.DEVNULL)
    assert schema_dump(other_database) == schema_dump(estate.database)


def test_every_function_resolves_names_in_pg_catalog_alone(estate):
    functions = estate.sql(
        "SELECT proname, proconfig, prosecdef AND prorettype <> 'trigger'::regtype "
        "FROM pg_proc WHERE pronamespace = 'public'::regnamespace"
    )
    assert len(functions) > 10
    safe = "search_path=pg_catalog, pg_temp"
    # This one has no settings, so that it can be inlined. It names its one operator in full.
    [(inlined,)] = estate.sql(
        "SELECT prosrc FROM pg_proc WHERE proname = 'first_seal_of_partition'"
    )
    assert inlined == "SELECT number OPERATOR(pg_catalog.*) 10000000000"
    unsafe = [name for name, settings, _ in functions if safe not in (settings or [])]
    assert unsafe == ["first_seal_of_partition"]
    # Otherwise every login could call it with the owner's rights.
    declared = {each.name.partition("(")[0] for each in PRIVILEGES if each.kind == "FUNCTION"}
    assert {name for name, _, runs_as_owner in functions if runs_as_owner} <= declared


def test_a_function_that_a_maker_plants_is_never_called(tmp_path, postgres, postgres_database):
    postgres.execute(f"\\connect {postgres_database.name}\nGRANT CREATE ON SCHEMA public TO PUBLIC")
    estate = Estate(tmp_path, postgres_database)
    assert "every login may create" in estate.command("db", "upgrade").stderr
    estate.register("loan", card())
    for signature in (
        "pg_has_role(name, text, text)",
        "pg_has_role(name, oid, text)",
        "pg_has_role(name, name, text)",
        "holds_role(text)",
        "require_role(text, text)",
    ):
        estate.sql(f"CREATE FUNCTION {signature} RETURNS boolean RETURN true", role="maker")
    with pytest.raises(ScorestreamError, match="needs the operator role"):
        estate.sql(
            "INSERT INTO model_events (model, version, action, role, reason, seal) "
            "VALUES ('loan', 1, 'deploy', 'champion', 'Mine', 1)",
            role="maker",
        )
