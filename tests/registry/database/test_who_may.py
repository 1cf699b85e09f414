"""Every role against every act, in raw SQL. Each attempt is rolled back."""

import itertools
from contextlib import closing

import psycopg
import pytest

from scorestream.errors import ScorestreamError
from scorestream_registry import Role
from scorestream_registry.audit.positions import Positions, Stream, reset_positions
from scorestream_registry.models.heartbeats import forget_worker, note_worker
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.office import Office

EVERYONE = " ".join(Role)
READERS = "auditor underwriter privacy"


def event(action, version="NULL", role="NULL"):
    return (
        "INSERT INTO model_events (model, version, action, role, reason, seal) "
        f"VALUES ('loan', {version}, '{action}', {role}, 'Why', 1)"
    )


def seal(chain):
    return (
        "INSERT INTO seals SELECT nextval('seal_ids'), "
        f"'{chain}', coalesce(max(sequence), 0) + 1, 2, recorded_now(), '{{}}', '', '', '' "
        f"FROM seals WHERE chain = '{chain}'"
    )


def add_to(table, column="key"):
    """PostgreSQL checks the privilege although there is no row."""
    return f"INSERT INTO {table} ({column}) SELECT NULL WHERE false"


# Each act, the roles that may do it, and its SQL.
ACTS = {
    "read models": (EVERYONE, "SELECT * FROM versions, model_versions, deployment_history"),
    "read status": (EVERYONE, "SELECT count(outbox.id) FROM workers, positions, alerts, outbox"),
    "store a version": ("maker", add_to("versions", "model")),
    "approve": ("checker", event("approve", 3)),
    "reject": ("checker", event("reject", 3)),
    "retire": ("checker operator", event("retire", 2)),
    "deploy": ("operator", event("deploy", 2, "'champion'")),
    "roll back": ("operator", event("rollback", 1, "'champion'")),
    "withdraw": ("operator", event("withdraw", role="'champion'")),
    "cancel": ("operator", event("cancel")),
    "move a position": ("worker", "UPDATE positions SET next_offset = 0 WHERE false"),
    "lock a position": ("worker", "SELECT FROM positions FOR UPDATE"),
    "add a position": ("worker", add_to("positions", "topic")),
    "resume a group": ("operator worker", "SELECT reset_position('stopped', 'topic', 'id', 0, 0)"),
    "clear a reset": ("worker", "DELETE FROM position_resets WHERE false"),
    "lock a reset": ("", "SELECT FROM position_resets FOR UPDATE"),
    "hash with the key of event ids": ("worker", "SELECT keyed_hash('')"),
    "forget an erased message": ("", "DELETE FROM erased_messages WHERE false"),
    "decide": ("worker", add_to("decisions")),
    "add a dead letter": ("worker", add_to("dead_letter_records")),
    "read the key of event ids": ("worker", "SELECT * FROM installation"),
    "read feature names' hashes": ("worker", "SELECT * FROM seen_features"),
    "read stored decisions": (f"worker {READERS}", "SELECT * FROM decisions"),
    "read the audit log": (READERS, "SELECT * FROM audit_log, adverse_action_reasons"),
    "read what stands": (f"worker {READERS}", "SELECT * FROM final_decisions"),
    "read letters and holds": (READERS, "SELECT * FROM notices, legal_holds"),
    "override": ("underwriter privacy", add_to("override_records")),
    "issue a letter": ("privacy", add_to("notice_records")),
    "mark a letter sent": ("privacy", add_to("sendings")),
    "place a hold": ("privacy", add_to("holds")),
    "release a hold": ("privacy", add_to("releases")),
    "order an erasure": ("privacy", add_to("erasure_orders", "seal")),
    "empty a decision": ("privacy", "UPDATE decisions SET inputs = NULL WHERE false"),
    "clear the outbox": ("worker", "DELETE FROM outbox"),
    "seal the registry": ("maker checker operator", seal("registry")),
    "seal staff actions": ("underwriter privacy", seal("compliance")),
    "seal a batch": ("worker", seal("applications/0")),
    "seal a resumption": ("operator worker", seal("resumptions")),
    "set the retention period": ("", add_to("retention_periods", "seal")),
    "grant a role": ("", "INSERT INTO role_grants VALUES (session_user, 'privacy')"),
    "excuse a version from the check": ("", add_to("grandfathered_versions", "model")),
    "change a version": ("", "UPDATE versions SET settings = '{}' WHERE false"),
    "change the history": ("", "DELETE FROM model_events WHERE false"),
    "change a seal": ("", "UPDATE seals SET summary = '' WHERE false"),
    "delete a decision": ("", "DELETE FROM decisions WHERE false"),
    "switch the guards off": ("", "ALTER TABLE decisions DISABLE TRIGGER USER"),
}


@pytest.fixture(scope="module")
def office(postgres, tmp_path_factory):
    """loan@1 is live and has decided, @2 is approved, and @3 is only registered."""
    database = postgres.create_database()
    office = Office(tmp_path_factory.mktemp("who-may"), database)
    office.release("loan", card())
    office.register("loan", card(502))
    office.register("loan", card(503), approve=False)
    office.decide(application(1))
    yield office
    postgres.drop_database(database)


@pytest.fixture(scope="module")
def allowed(office):
    """A function that gives the roles for which a statement runs."""
    sessions = {role: psycopg.connect(office.url(role)) for role in Role}

    def runs(session, statement):
        try:
            session.execute(statement)
        except psycopg.errors.InsufficientPrivilege:
            return False
        except psycopg.errors.RaiseException as error:
            if "db grant" not in str(error):
                raise
            return False
        finally:
            session.rollback()
        return True

    yield lambda statement: {role.value for role in Role if runs(sessions[role], statement)}
    for session in sessions.values():
        session.close()


@pytest.mark.parametrize("act", ACTS)
def test_only_these_roles_may(allowed, act):
    roles, statement = ACTS[act]
    assert allowed(statement) == set(roles.split())


def test_no_other_role_can_lock_a_table_that_a_batch_uses(office, allowed):
    used_by_workers = office.sql(
        "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace "
        "AND relkind IN ('r', 'p') AND has_any_column_privilege('worker', oid, 'SELECT, INSERT')"
    )
    # Only the monitor and the upkeep between batches use these.
    aside = {"tally_totals", "running_totals", "loan_outcomes"}
    tables = {name for (name,) in used_by_workers} - aside
    assert {"decisions", "positions", "model_events"} < tables
    lockers = {table: allowed(f"LOCK TABLE {table} IN SHARE MODE") - {"worker"} for table in tables}
    assert {table: roles for table, roles in lockers.items() if roles} == {}


def test_an_operators_open_change_of_a_position_is_ended_soon(office):
    with psycopg.connect(office.url("operator")) as session:
        session.execute("SELECT reset_position('stopped', 'topic', 'id', 0, 0)")
        assert session.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("5s",)


def test_an_operator_cannot_hold_the_position_of_a_running_worker(office):
    def reset(offset):
        with office.transaction("operator") as connection:
            reset_positions(connection, Stream("running", "topic", "id"), {3: offset})

    reset(2**40)
    with office.transaction("worker") as connection:
        note_worker(connection, "host/1", "running", [2, 3], [])
    with pytest.raises(ScorestreamError, match="stop its workers"):
        reset(7)
    with office.transaction("worker") as connection:
        forget_worker(connection, "host/1")
    reset(7)
    with office.transaction("worker") as connection:
        assert Positions(connection, Stream("running", "topic", "id")).own == {3: 7}


def test_a_reset_that_is_left_open_holds_up_no_batch_and_is_then_void(office):
    def desk_at(offset, partition):
        desk = Desk(office, partition, group="held")
        desk.offsets = itertools.count(offset)
        return desk

    def recorded():
        with office.transaction("operator") as connection:
            return Positions(connection, stream).own

    stream = Stream("held", "applications", "")
    with closing(desk_at(10, partition=0)) as desk:
        desk.decide(application("before"))
    with office.transaction("operator") as busy:
        reset_positions(busy, stream, {0: 2, 1: 2})
        busy.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        for partition in (0, 1):
            with closing(desk_at(11, partition)) as desk:
                assert desk.settle(application(f"during-{partition}"))[0]["score"] == 530
    assert recorded() == {0: 12, 1: 12}

    for offset in (3, 5):
        with office.transaction("operator") as connection:
            reset_positions(connection, stream, {0: offset})
    assert recorded() == {0: 5, 1: 12}
    with closing(desk_at(5, partition=0)) as desk:
        desk.decide(application("after"))
    assert recorded() == {0: 6, 1: 12}


def test_no_other_role_can_take_the_seal_id_that_a_worker_has_drawn(office):
    with psycopg.connect(office.url("maker")) as maker:
        maker.execute("SELECT nextval('seal_ids')")
        [(drawn,)] = office.sql("SELECT nextval('seal_ids')", role="worker")
        with pytest.raises(psycopg.Error, match="from the sequence"):
            maker.execute(seal("registry").replace("nextval('seal_ids')", str(drawn)))
