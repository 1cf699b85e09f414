"""What PostgreSQL itself refuses, whatever the client."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import make_url

from scorestream.errors import ScorestreamError
from scorestream_registry.models import versions
from tests.support.cards import card
from tests.support.estate import Estate


@pytest.fixture(scope="module")
def estate(postgres, tmp_path_factory):
    """loan@1 is live, @2 only registered, @3 retired, @4 rejected, and @5 made by the owner."""
    database = postgres.create_database()
    estate = Estate(tmp_path_factory.mktemp("four-eyes"), database)
    estate.release("loan", card())
    estate.register("loan", card(502), approve=False)
    retired, rejected = (
        estate.register("loan", card(503)),
        estate.register("loan", card(504), False),
    )
    with estate.transaction("checker") as connection:
        versions.review(connection, "retire", retired, "Old")
        versions.review(connection, "reject", rejected, "Wrong")
    with estate.registry() as registry:
        registry.register("loan", card(505))
    yield estate
    postgres.drop_database(database)


def event(action, version, role="NULL", effective_at="NULL"):
    """Raw SQL that also claims another actor, and that the approval is only self-declared."""
    return f"""
        INSERT INTO model_events
            (id, model, version, action, role, effective_at, actor, self_declared, reason, seal)
        VALUES (0, 'loan', {version}, '{action}', {role}, {effective_at}, 'other', true, 'why', 1)
    """


CHAMPION = "'champion'"


@pytest.mark.parametrize(
    ("login", "statement", "refusal"),
    [
        ("maker", event("approve", 2), "needs the checker role"),
        ("operator", event("approve", 2), "needs the checker role"),
        (None, event("approve", 5), "owner registered loan@5 and so cannot approve"),
        ("checker", event("approve", 4), "was rejected"),
        ("checker", event("deploy", 1, CHAMPION), "needs the operator role"),
        ("checker", event("retire", 1), "is live or scheduled"),
        ("operator", event("deploy", 2, CHAMPION), "not approved"),
        ("operator", event("deploy", 2, "'shadow'"), "not approved"),
        ("operator", event("rollback", 2, CHAMPION), "not approved"),
        ("operator", event("withdraw", 2, CHAMPION), "do not go together"),
        ("operator", event("deploy", 3, CHAMPION), "retired"),
        ("operator", event("deploy", 1, CHAMPION, "'2020-01-01'"), "only for the future"),
        ("maker", event("register", 2), "already registered"),
        (
            "maker",
            "INSERT INTO versions SELECT 'loan', 9, 'd', '', '', min(id) FROM seals",
            "with its registration",
        ),
        (
            "maker",
            "INSERT INTO reason_texts SELECT 'loan', 1, 9, 'c', 't', min(id) FROM seals",
            "stored whole",
        ),
        ("maker", "UPDATE versions SET settings = '{}'", "permission denied"),
        ("worker", event("deploy", 1, CHAMPION), "permission denied"),
        ("worker", "UPDATE versions SET settings = '{}'", "permission denied"),
        ("worker", "UPDATE decisions SET outcome = 'approve'", "permission denied"),
        ("worker", "DELETE FROM decisions", "permission denied"),
        ("worker", "TRUNCATE decisions", "permission denied"),
        ("worker", "ALTER TABLE decisions DISABLE TRIGGER USER", "must be owner"),
        ("auditor", "INSERT INTO decisions (key) VALUES (gen_random_uuid())", "permission denied"),
        ("auditor", "SELECT * FROM installation", "permission denied"),
        (None, "UPDATE model_events SET actor = 'other'", "only ever added"),
        (None, "DELETE FROM model_events", "only ever added"),
        (None, "TRUNCATE versions CASCADE", "only ever added"),
        (None, "UPDATE seals SET summary = ''", "only ever added"),
    ],
)
def test_a_forbidden_act_fails_in_raw_sql(estate, login, statement, refusal):
    with pytest.raises(ScorestreamError, match=refusal):
        estate.sql(statement, role=login)


@pytest.mark.parametrize("login", ["maker", "checker", "operator"])
def test_those_who_run_models_cannot_read_applicants(estate, login):
    readable = estate.sql(
        "SELECT DISTINCT table_name FROM information_schema.columns WHERE table_schema = 'public' "
        "AND column_name IN "
        "('application_id', 'applicant_id', 'inputs', 'payload', 'tally', 'key') "
        "AND has_column_privilege(table_schema || '.' || table_name, column_name, 'SELECT')",
        role=login,
    )
    assert readable == []
    with pytest.raises(ScorestreamError, match="permission denied"):
        estate.sql("SELECT * FROM audit_log", role=login)


def test_a_temporary_table_cannot_stand_in_for_the_rules(estate):
    stand_in = "CREATE TEMP TABLE model_event_refusals (id integer, refusal text);"
    with pytest.raises(ScorestreamError, match="not approved"), estate.transaction("operator") as c:
        c.exec_driver_sql(stand_in + event("deploy", 2, CHAMPION))


def test_the_actor_and_the_time_are_the_databases_own(estate):
    with estate.transaction("checker") as connection:
        returning = " RETURNING actor, self_declared, recorded_at >= now(), id > 0"
        stamped = connection.exec_driver_sql(event("approve", 2) + returning).one()
        connection.rollback()
    assert stamped == ("checker", False, True, True)


def test_a_login_with_both_roles_still_cannot_approve_its_own_version(estate, postgres):
    login = f'Both "{secrets.token_hex(4)}'
    quoted = login.replace('"', '""')
    postgres.execute(f"CREATE ROLE \"{quoted}\" LOGIN PASSWORD 'secret'")
    for role in ("maker", "checker"):
        estate.run("db", "grant", login, role)
    url = make_url(estate.url()).set(username=login, password="secret")
    as_login = {"SCORESTREAM_DATABASE_URL": url.render_as_string(hide_password=False)}
    (estate.folder / "card.pmml").write_bytes(card().definition.pmml)
    assert estate.run("model", "register", "own", "card.pmml", env=as_login).stdout == "own@1\n"
    refusal = estate.run("model", "approve", "own@1", "--reason", "Fine", env=as_login, status=2)
    assert "ask someone else" in refusal.stderr


def test_concurrent_makers_get_one_version_for_each_content(estate):
    cards = [card(500 + number % 4) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda model: estate.register("race", model, False).version, cards))
    assert sorted(made) == [1, 1, 2, 2, 3, 3, 4, 4]
    assert made[:4] == made[4:]
