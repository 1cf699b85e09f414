"""What the database itself refuses, whoever asks and however."""

import re
from uuid import UUID

import pytest
from sqlalchemy import select

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.retention.erasure_orders import order_erasure
from scorestream_registry.compliance.staff_actions import ActionLog, locked_action_log
from scorestream_registry.database.connection import open_database
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.database.schema.compliance import ERASABLE, holds
from tests.support.cards import application
from tests.support.office import APPROVED

ORDER = {"kind": "erase", "reason": "Request", "retention_months": 0}


def emptying(table, order, spared=None):
    content = [
        c.name for c in table.c if c.nullable and c.name not in ("leaf", "erased_by", spared)
    ]
    nulls = ", ".join(f'"{name}" = NULL' for name in content)
    return f"UPDATE {table.name} SET {nulls}, leaf = :leaf, erased_by = {order}"


def fill_every_table(office):
    office.decide(application(1, applicant_id="P1"), b"not JSON")
    office.decide(application(2, applicants=[{"applicant_id": "P2"}, {"applicant_id": "P3"}]))
    office("audit override A1 --outcome decline --reason Why --notice-reason Income")
    office("notice issue A1 --output A1.pdf")
    office("notice sent A1")
    office("audit hold A1 --reason Lawsuit")
    office("audit hold A1 --release --reason Settled")


def test_not_even_the_owner_can_change_delete_or_quietly_empty_a_record(office):
    fill_every_table(office)

    for table in ERASABLE:
        attempts = {
            f"UPDATE {table.name} SET application_id = 'other'": "never changed",
            f"DELETE FROM {table.name}": "only ever added",
            emptying(table, 1): "no order lists",
            emptying(table, 1) + ", seal = 1": "never changed",
            emptying(table, 1, spared="salt"): "never changed",
        }
        if office.database:
            attempts[f"TRUNCATE {table.name}"] = "only ever added"
        for statement, refusal in attempts.items():
            with pytest.raises(ScorestreamError, match=refusal):
                office.sql(statement, leaf=bytes(32))
    office("audit verify")


def test_sqlites_triggers_name_every_column(embedded):
    triggers = dict(embedded.sql("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"))

    for table in ERASABLE:
        named = set(re.findall(r"NEW\.(\w+)", triggers[f"{table.name}_only_erased"]))
        assert named == set(table.c.keys())


def test_an_order_cannot_get_round_a_hold(office):
    office.decide(application(1, applicant_id="P1"), application(1, event_id="without the person"))
    office("audit hold --applicant P1 --reason Lawsuit")
    with office.transaction() as connection:
        rows = [(t, key) for t in (decisions, holds) for key in connection.scalars(select(t.c.key))]

    for table, key in rows:
        with (
            pytest.raises(ScorestreamError, match="legal hold"),
            office.transaction("privacy") as connection,
            locked_action_log(connection) as log,
        ):
            order_erasure(log, {table: [key]}, **ORDER)
    assert len(rows) == 3


def test_an_order_covers_only_the_rows_that_it_lists(office):
    office.lift_retention()
    office.decide(application(1, **APPROVED), application(2, **APPROVED))
    office("audit erase A1 --reason Request --retention-months 0")
    [(order,)] = office.sql("SELECT seal FROM erasures")

    with pytest.raises(ScorestreamError, match="no order lists"):
        office.sql(
            emptying(decisions, order) + " WHERE erased_by IS NULL", "privacy", leaf=bytes(32)
        )
    with pytest.raises(ScorestreamError, match="only ever added"):
        office.sql("DELETE FROM erasure_orders")


def test_an_erasure_cannot_hide_from_a_hold_in_an_old_snapshot(served):
    served.decide(application(1, **APPROVED))
    [(key,)] = served.sql("SELECT CAST(key AS text) FROM decisions")
    engine = open_database(served.url("privacy"))

    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        log = ActionLog(connection)
        with pytest.raises(ScorestreamError, match="READ COMMITTED"):
            order_erasure(log, {decisions: [UUID(key)]}, **ORDER)
    engine.dispose()


def test_the_database_says_who_acted_and_when(served):
    insert = (
        "INSERT INTO holds (key, seal, recorded_at, actor, self_declared) "
        "VALUES (gen_random_uuid(), (SELECT min(id) FROM seals), {}, 'someone else', true) "
        "RETURNING actor, self_declared"
    )

    assert served.sql(insert.format("now()"), "privacy") == [("privacy", False)]
    with pytest.raises(ScorestreamError, match="recorded now"):
        served.sql(insert.format("now() - interval '1 day'"), "privacy")


def test_each_role_does_only_its_own_work(served):
    served.decide(application(1))
    acts = [
        "notice issue A1",
        "audit override A1 --outcome approve --reason Why",
        "audit hold A1 --reason Why",
        "audit erase A1 --reason Why --retention-months 0",
    ]

    for command in acts:
        for role in ("auditor", "worker", "operator"):
            assert "privacy" in served(command, role=role, status=2).stderr
    for command in acts[:1] + acts[2:]:
        assert "privacy" in served(command, role="underwriter", status=2).stderr
    for role in ("maker", "checker"):
        assert "auditor" in served("audit explain A1", role=role, status=2).stderr


@pytest.mark.parametrize(
    ("outcome", "notice_reasons", "offer"),
    [
        ("maybe", "[]", None),
        ("decline", "[1]", None),
        ("decline", None, None),
        ("approve", "[]", '{"limit": [1]}'),
        ("approve", "[]", '{"limit": 1e999}'),
    ],
)
def test_a_malformed_override_is_refused(served, outcome, notice_reasons, offer):
    insert = (
        "INSERT INTO override_records (key, seal, recorded_at, application_id, decision, reason, "
        "outcome, notice_reasons, offer) VALUES (gen_random_uuid(), 1, now(), 'A1', "
        "gen_random_uuid(), 'Why', :outcome, :words, :offer)"
    )

    with pytest.raises(ScorestreamError, match="malformed"):
        served.sql(insert, "underwriter", outcome=outcome, words=notice_reasons, offer=offer)


def test_staff_can_neither_hide_a_referral_nor_lock_workers_out(served):
    served.decide(application(1, income=20_000, home="own"))

    served.sql(
        "INSERT INTO referral_closings SELECT decided_at, seal, position FROM referral_queue",
        "underwriter",
    )

    assert len(served.json("referrals")) == 1
    for role in ("underwriter", "privacy"):
        for name in ("referral_queue", "referral_closings", "decisions", "override_records"):
            with pytest.raises(ScorestreamError, match="role"):
                served.sql(f"LOCK TABLE {name}", role)
