"""What another login, or the clock, can do to the registry, and how scoring goes on."""

import threading
import tomllib
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition, Model, build
from scorestream.scoring.config import to_config
from scorestream_registry import connect
from scorestream_registry.audit.decider import Decider
from scorestream_registry.database.schema.registry import versions as versions_table
from scorestream_registry.models import catalog, rollout, versions
from scorestream_registry.models.events import changing
from tests.support import cards
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate, wait_until

DEPLOY = (
    "INSERT INTO model_events (model, version, action, role, reason, seal, effective_at) "
    "VALUES ('loan', 2, 'deploy', 'champion', 'By hand', (SELECT max(id) FROM seals), {at})"
)


def two_versions(folder, database):
    """loan@1 is live and declines 530. loan@2 is approved, and refers it."""
    estate = Estate(folder, database)
    estate.release("loan", card())
    estate.register("loan", card(520))
    return estate


@pytest.fixture
def estate(tmp_path, database):
    return two_versions(tmp_path, database)


@pytest.fixture
def served(tmp_path, postgres_database):
    return two_versions(tmp_path, postgres_database)


def settle(estate, *messages):
    desk = Desk(estate)
    try:
        return desk.settle(*messages)
    finally:
        desk.close()


def store_by_hand(estate, definition):
    """Store loan@3 as a maker can in plain SQL."""
    row = {"digest": definition.digest, "pmml": definition.pmml, "settings": definition.settings}
    with estate.transaction("maker") as connection, changing(connection) as change:
        change.seal.add(versions_table, model="loan", version=3, **row)
        change.add_event("register", "loan", 3, "")


def unworded():
    settings = cards.toml().replace('home = "Type of residence"', "")
    return build(cards.pmml(), to_config(tomllib.loads(settings)))


def in_the_first_format(model):
    settings = model.definition.settings.replace('"format":2', '"format":1')
    return Model(Definition(model.definition.pmml, settings))


@pytest.mark.parametrize(
    ("model", "refusal"),
    [(unworded, "home"), (lambda: in_the_first_format(card()), "earlier release's format")],
)
def test_a_version_that_skipped_the_check_never_decides(estate, model, refusal):
    with estate.transaction("maker") as connection:
        version, _ = versions.add_version(connection, "loan", model())
    with estate.registry("checker") as registry, pytest.raises(ScorestreamError, match=refusal):
        registry.approve(version, "Fine")
    with estate.transaction("checker") as connection:
        versions.review(connection, "approve", version, "Fine")
    with pytest.raises(ScorestreamError, match=refusal):
        estate.deploy(version)
    with estate.transaction("operator") as connection:
        rollout.deploy(connection, version, "By hand")
    with pytest.raises(ScorestreamError, match=f"(?s)loan@3 may not decide.*{refusal}"):
        settle(estate, application(1))
    assert estate.count() == estate.count("dead_letters") == 0
    with estate.registry("operator") as registry:
        registry.rollback("loan", "It was never checked")
    assert settle(estate, application(1))[0]["version"] == 1


def test_a_live_version_that_may_not_decide_stops_no_other_model(estate):
    estate.release("car", card())
    with estate.transaction("maker") as connection:
        version, _ = versions.add_version(connection, "loan", unworded())
    with estate.transaction("checker") as connection:
        versions.review(connection, "approve", version, "Fine")
    with estate.transaction("operator") as connection:
        rollout.deploy(connection, version, "By hand")
    settle(estate, application(1), application(2, model="car"))
    assert estate.sql("SELECT application_id, model FROM audit_log") == [("A2", "car")]
    assert estate.sql("SELECT application_id, model FROM dead_letters") == [("A1", "loan")]
    with estate.registry("operator") as registry:
        registry.rollback("loan", "It was never checked")
    assert settle(estate, application(3))[0]["version"] == 1


@pytest.mark.parametrize("settings", ["not JSON", "[]"])
def test_the_database_refuses_settings_that_are_no_json_object(served, settings):
    with pytest.raises(ScorestreamError, match="a JSON object"):
        store_by_hand(served, Definition(cards.pmml(), settings))


def test_a_damaged_version_is_a_finding_about_itself_alone(estate):
    store_by_hand(estate, Definition(cards.pmml(), "{}"))
    settle(estate, application(1))
    assert "loan@3: the stored version's settings" in estate.command("model", "list").stderr
    estate.command("status")
    estate.command("audit", "explain", "A1", role="auditor")
    estate.command("notice", "due", role="auditor")
    estate.command("audit", "erase", "A1", "--reason", "Request", role="privacy")
    assert "loan@3" in estate.command("audit", "verify", role="auditor", status=1).stdout
    estate.command("model", "reject", "loan@3", "--reason", "Damaged", role="checker")


@pytest.mark.parametrize("at", ["infinity", "-infinity", "10000-01-01", "9999-12-31 23:59-12"])
def test_the_database_refuses_a_time_that_never_comes(served, at):
    with pytest.raises(ScorestreamError, match="before the year 9999"):
        served.sql(DEPLOY.format(at=f"'{at}'"), role="operator")


def test_a_time_past_the_calendar_is_a_plain_refusal(estate):
    deploy = "model", "deploy", "loan@2", "--reason", "Later", "--at", "9999-12-31T23:59:59-12:00"
    assert "year 9999" in estate.command(*deploy, role="operator", status=2).stderr


def test_an_infinite_time_that_is_already_stored_stops_nothing(served):
    served.deploy("loan@2", at=datetime.now(UTC) + timedelta(days=1))
    served.tamper("UPDATE model_events SET effective_at = 'infinity' WHERE id = 6")
    assert settle(served, application(1))[0]["version"] == 1
    served.command("status")
    assert "9999" in served.command("model", "history", "loan").stdout


def test_order_survives_a_clock_that_steps_back(estate):
    estate.deploy("loan@2")
    settle(estate, application(1))
    with estate.registry("operator") as registry:
        registry.rollback("loan", "Too lenient")
        registry.retire("loan@2", "Too lenient")
    # To move the record a minute ahead is to move the clock a minute back.
    later = "{0} = {0} + interval '1 minute'"
    if estate.database is None:
        later = "{0} = datetime(substr({0}, 1, 19), '+1 minute') || substr({0}, 20)"
    estate.tamper(
        f"UPDATE model_events SET {later.format('recorded_at')}, {later.format('effective_at')}",
        f"UPDATE seals SET {later.format('sealed_at')}",
    )
    assert settle(estate, application(2))[0]["version"] == 1
    estate.release("loan", card(510))
    assert settle(estate, application(3))[0]["version"] == 3
    with estate.registry() as registry:
        times = [event.recorded_at for event in registry.history("loan")]
    assert times == sorted(set(times))


def test_a_change_that_is_left_open_holds_up_neither_scoring_nor_a_rollback(served):
    problems = []
    desk = Desk(served)
    desk.decider = Decider(
        connect(served.url("worker"), worker=True), lambda _, error, __: problems.append(str(error))
    )
    desk.settle(application(1))
    with psycopg.connect(served.url("operator")) as careless:
        careless.execute(DEPLOY.format(at="NULL"))
        assert desk.settle(application(2))[0]["version"] == 1
        assert f"login operator, process {careless.info.backend_pid}" in problems[0]
        assert "login operator" in served.command("status", role="maker").stdout
        # This waits until the server ends the idle session.
        assert served.deploy("loan@2").reason == "Release"
        careless.close()
    desk.close()


def test_a_change_that_scoring_has_overtaken_cannot_commit(served):
    with psycopg.connect(served.url("operator")) as slow:
        slow.execute(DEPLOY.format(at="NULL"))
        assert settle(served, application(1))[0]["version"] == 1
        with pytest.raises(psycopg.Error, match="within four seconds"):
            slow.commit()


def test_a_maker_has_no_lock_that_scoring_or_a_rollback_waits_for(served):
    with psycopg.connect(served.url("maker"), autocommit=True) as maker:
        maker.execute("SELECT pg_advisory_lock(376878, 1725173381)")
        for statement in (
            "SELECT take_lock('applications/0', false)",
            "SELECT close_registry_gate()",
            "BEGIN; LOCK TABLE registry_gate",
            "BEGIN; LOCK TABLE model_events",
            "BEGIN; LOCK TABLE seals IN SHARE MODE",
        ):
            with pytest.raises(psycopg.Error, match=r"permission denied|needs the worker role"):
                maker.execute(statement)
            maker.execute("ROLLBACK")
        served.deploy("loan@2")
        assert settle(served, application(1))[0]["version"] == 2


def test_other_models_decide_while_one_is_compiled_ahead_and_only_once(tmp_path, monkeypatch):
    estate = two_versions(tmp_path, None)
    slow = estate.register("car", card(500))
    finish = threading.Event()
    prepared = []

    def prepare(model):
        if model.config.policy.decline_at_or_below == 500:
            prepared.append(model)
            assert finish.wait(60)

    monkeypatch.setattr(Model, "prepare", prepare)
    monkeypatch.setattr(catalog, "_SHORT_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(catalog, "_LONG_WAIT_SECONDS", 1)
    desk = Desk(estate)
    try:
        desk.heartbeat()
        wait_until(lambda: prepared)
        estate.deploy(slow)
        wait_until(lambda: desk.heartbeat())
        assert desk.settle(application(1))[0]["outcome"] == "decline"
        with pytest.raises(catalog.VersionNotReady, match="car@1"):
            desk.settle(application(2, model="car"), partition=1)
        desk.decider.reset_after_outage()
    finally:
        finish.set()
    assert desk.settle(application(2, model="car"))[0]["outcome"] == "approve"
    assert len(prepared) == 1
    desk.close()
