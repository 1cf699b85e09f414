"""How decisions lie on PostgreSQL: keys, partitions, compact inputs and the one round trip."""

import gc
import gzip
import itertools
import json
import struct
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry
from sqlalchemy import select

from ops.local import folder
from ops.local.pgbouncer import PgBouncer
from ops.local.postgres import binary
from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit import recording, store
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.emptying import row_leaves
from scorestream_registry.audit.feed import read_feed
from scorestream_registry.database.connection import connect, reading
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.seals.fields import FIELDS_BY_FORMAT
from scorestream_worker.heartbeat import Heartbeat
from scorestream_worker.metrics import Metrics
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.office import Office

RELEASED = Path(__file__).parents[1] / "database/released/0001/postgresql.sql.gz"


@pytest.fixture
def desk(served):
    """It has decided one batch, so its next may be an ordinary one."""
    desk = Desk(served)
    desk.offsets = itertools.count()
    desk.decide(application("first"))
    yield desk
    desk.close()


@pytest.fixture
def transactions(monkeypatch):
    """The batches that were not recorded in one round trip."""
    batches = []
    record = store.Store.record
    monkeypatch.setattr(store.Store, "record", lambda s, b: batches.append(b) or record(s, b))
    return batches


def verified(office):
    return office.json("audit verify")["intact_by_table"]


@pytest.mark.parametrize("size", [1, 3, 30, 250])
def test_an_ordinary_batch_asks_the_database_nothing_first(served, desk, transactions, size):
    for batch in range(5):
        desk.decide(*(application(f"{batch}-{number}") for number in range(size)))

    # A batch that is held up for a second, as on a busy machine, is decided again.
    assert len(transactions) < 5
    assert verified(served)["decisions"] == 1 + 5 * size
    assert served.sql("SELECT next_offset FROM positions") == [(1 + 5 * size,)]


def test_one_round_trip_is_durable_through_a_pooler(served, postgres, transactions, monkeypatch):
    postgres.execute(f"ALTER DATABASE {served.database.name} SET synchronous_commit = off")
    served.sql(
        "CREATE FUNCTION require_durable() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "IF current_setting('synchronous_commit') = 'off' THEN RAISE 'a lazy commit'; END IF; "
        "RETURN NULL; END $$; CREATE CONSTRAINT TRIGGER durable AFTER INSERT ON seals "
        "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION require_durable()"
    )
    with folder.temporary() as home:
        pooler = PgBouncer.launch(home / "pgbouncer", postgres, pool_size=1)
        try:
            monkeypatch.setattr(served, "url", lambda role: pooler.url_for(served.database, role))
            desks = [Desk(served, partition) for partition in (0, 1)]
            for each in desks:
                each.offsets = itertools.count()
            for batch, size in enumerate([1, 1, 30, 30] * 5):
                desks[batch % 2].decide(*(application(f"{batch}-{n}") for n in range(size)))
            for each in desks:
                each.close()
            assert served.sql("SELECT count(*) FROM audit_log", role="auditor") == [(310,)]
        finally:
            pooler.stop()
    # Had all the small batches or all the large ones been refused, there would be over ten.
    assert len(transactions) < 10


def test_what_a_worker_remembers_never_outlives_a_deployment_or_an_override(served, desk):
    served.release("loan", card(cutoff=500))
    [approved] = desk.settle(application(1))
    served("audit override A1 --outcome decline --reason Fraud --notice-reason Identity")
    [again] = desk.settle(application(1) | {"event_id": "again"})

    assert (approved["version"], approved["outcome"]) == (2, "approve")
    assert (again["outcome"], again["decided_by"]) == ("decline", "underwriter")
    assert desk.settle(application(1) | {"event_id": "again"}) == [again]


@pytest.mark.parametrize("company", [0, 250])
def test_an_ordinary_batch_makes_no_dead_letter_of_a_repeat(served, desk, company):
    def settle(message, batch):
        others = [application(f"{batch}-{n}") for n in range(company)]
        # Whatever came before, the next batch is taken for an ordinary one.
        desk.decider._batches_with_lookup = 0
        return desk.settle(message, *others)[0]

    sent = application(1) | {"features": {"income": 1}}
    first = settle(sent, "a")
    assert settle(application(1, "lots"), "b") == "conflicting_event"
    served.release("loan", card(income="salary"))
    settle(application(2), "c")
    assert settle(sent, "d") == first
    assert served.sql("SELECT code FROM dead_letters") == [("conflicting_event",)]


def test_a_dead_letter_of_a_new_event_leaves_a_batch_ordinary(served, desk, transactions):
    for number in range(5):
        sent = [application(number, "lots"), application(number), b"{" * (number + 1)]
        assert desk.settle(*sent)[::2] == ["invalid_value", "malformed_message"]
    # A batch that is held up for a second, as on a busy machine, is decided again.
    assert len(transactions) < 5


def test_recorded_time_goes_on_when_the_clock_has_stepped_back(served, desk):
    ahead = datetime.now(UTC) + timedelta(seconds=60)
    served.tamper("UPDATE seals SET sealed_at = :ahead WHERE chain = 'registry'", ahead=ahead)

    answers = desk.settle(application(1), application(1) | {"event_id": "later"})
    answers += desk.settle(application(2))

    times = [ahead, *(datetime.fromisoformat(answer["decided_at"]) for answer in answers)]
    assert all(earlier < later for earlier, later in itertools.pairwise(times))


@pytest.mark.parametrize("together", [True, False])
def test_events_whose_short_keys_collide_are_all_decided_once(served, desk, monkeypatch, together):
    real_keys = recording.event_keys
    monkeypatch.setattr(
        recording, "event_keys", lambda *given: [bytes(8) + key[8:] for key in real_keys(*given)]
    )
    sent = [application(number, income=number * 20_000) for number in (1, 2, 3)]

    first = desk.settle(*sent) if together else [desk.settle(each)[0] for each in sent]

    assert [answer["application_id"] for answer in first] == ["A1", "A2", "A3"]
    assert desk.settle(*sent[::-1]) == first[::-1]
    assert served.sql("SELECT count(*) FROM event_keys WHERE 0 IN (short_key, rest)") == [(3,)]
    assert verified(served)["decisions"] == 4


def test_a_batch_that_the_database_refused_is_freed_at_the_next_heartbeat(served, desk):
    heartbeat = Heartbeat(desk.decider._engine, desk.decider, Metrics(CollectorRegistry()))
    batch = desk.batch(application("first"), application(1))
    reference = weakref.ref(batch)
    gc.disable()
    try:
        assert desk.decider.decide(batch).repeat_count == 1
        del batch
        heartbeat.beat()
        assert reference() is None
    finally:
        gc.enable()


def test_compact_inputs_come_back_as_they_were_sent(served, desk):
    served.release("loan", card(more='[audit]\nkeep = ["note"]'))
    batches = [
        [
            {"income": 1.5, "home": None, "note": 'é "x"'},
            {"income": 2},
            {"home": "own", "note": [1]},
        ],
        [{"income": 10**20, "home": "rent", "note": {}}, {"income": 3, "note": "{}"}],
        [{"Income": 4, "home": "own"}, {"income": 5, "home": "own"}],
    ]
    numbers = itertools.count()
    for batch in batches:
        sent = [application(next(numbers)) | {"features": features} for features in batch]
        assert desk.settle(*sent) == desk.settle(*sent)

    stored = served.sql('SELECT inputs FROM audit_log WHERE version = 2 ORDER BY "offset"')
    assert [inputs for (inputs,) in stored] == list(itertools.chain(*batches))
    assert served.sql("SELECT inputs FROM decisions WHERE event_id = 'e1'") == [("[{},2,{}]",)]
    assert served.json("audit replay")["differing"] == 0


def test_a_long_batch_read_by_its_shape_is_stored_and_answered_as_any_other(served, desk):
    served.release("loan", card(more='[audit]\nkeep = ["note", "never_sent"]'))
    kinds = [{"income": 2}, {"income": 40_000, "home": "own", "note": "{}"}, {"home": None}]
    sent = [
        application(number) | {"features": kinds[number % 3] | {"unused": number}}
        for number in range(2100)
    ]
    desk.decide(*sent[:700])
    batch = desk.batch(*sent[700:1400])
    assert batch.applications[0].feature_names
    recorded = desk.decider.decide(batch)
    answers = list(map(json.loads, recorded.messages))
    answers += desk.settle(*sent[1400:], sent[-1], sent[-1] | {"features": kinds[0]})

    assert answers[-2:] == [answers[-3], "conflicting_event"]
    assert [each["event_id"] for each in answers[:-2]] == [f"e{n}" for n in range(700, 2100)]
    assert [each["score"] for each in answers[2:-2]] == [530, 590, 525] * 466
    assert desk.settle(*sent[700:]) == answers[:-2]
    stored = served.sql('SELECT inputs FROM audit_log WHERE version = 2 ORDER BY "offset"')
    assert [inputs for (inputs,) in stored] == kinds * 700
    assert served.json("audit replay")["differing"] == 0
    assert verified(served)["decisions"] == 2101


@pytest.mark.parametrize(
    ("statements", "named"),
    [
        (["DELETE FROM input_layouts"], "inputs are missing"),
        (["DELETE FROM event_keys"], "could be decided again"),
        (
            [
                "ALTER TABLE input_layouts DROP CONSTRAINT input_layouts_id_check",
                """UPDATE input_layouts SET names = '["income","home"]'""",
            ],
            "inputs are altered",
        ),
    ],
)
def test_tampering_with_what_decisions_rest_on_is_found(served, desk, statements, named):
    served.tamper(*statements)
    assert named in served("audit verify", status=1).stdout


def partitions(office):
    """Each new partition's number of rows and of indexes."""
    query = """
        SELECT (SELECT count(*) FROM decisions WHERE seal / 10000000000 = number),
            (SELECT count(*) FROM pg_indexes WHERE tablename = 'decisions_' || number)
        FROM decision_partitions ORDER BY number
    """
    return office.sql(query)


def tend(office, desk, change):
    """Have the worker's heartbeat find the open partition in another state."""
    office.sql(f"UPDATE decision_partitions SET measured_at = now() - interval '1 s', {change}")
    desk.heartbeat()
    desk.decider._partitions.close()
    # Or its next batch would still go into the partition that was open before.
    desk.decider._store.forget()


def test_a_backlog_is_indexed_in_bulk_and_ordinary_traffic_as_it_comes(served, desk):
    other = Desk(served, partition=1)
    other.offsets = itertools.count()
    [early] = other.settle(application("early"))

    tend(served, desk, "measured_bytes = -1e12")
    desk.decide(application(1))
    other.decide(application(2))
    other.decide(application("later"))
    assert partitions(served) == [(3, 3), (2, 1)]

    tend(served, desk, "measured_bytes = -1e12, full_bytes = 1")
    [scanned] = desk.settle(application(3))
    assert partitions(served) == [(3, 3), (2, 3), (1, 1)]
    assert desk.settle(application("early"), application(3)) == [early, scanned]

    tend(served, desk, "full_bytes = 1e9, busy_at = now() - interval '1 minute'")
    desk.decide(application(4))
    tend(served, desk, "opened_at = now() - interval '1 week'")
    assert partitions(served) == [(3, 3), (2, 3), (1, 3), (1, 3)]

    tend(served, desk, "opened_at = now() - interval '32 days'")
    assert partitions(served)[4:] == [(0, 3)]
    assert verified(served)["decisions"] == served.count() == 7
    other.close()


def test_a_partition_that_was_made_but_never_opened_loses_nothing(served, desk):
    served.sql(
        "UPDATE decision_partitions SET measured_at = '2020-01-01', opened_at = '2020-01-01'"
    )
    assert served.sql("SELECT tend_decisions()", role="worker") == [("again",)]
    desk.decide(application(1))
    desk.heartbeat()
    desk.decide(application(2))
    desk.decide(application(3))
    assert partitions(served) == [(3, 3), (1, 3)]


def test_a_batch_does_not_wait_for_a_closed_partition_that_is_being_indexed(served, desk):
    served.sql("SELECT create_decision_partition(2, false, 1000000)")
    served.sql("SELECT tend_decisions()", role="worker")
    with served.transaction() as indexing:
        indexing.exec_driver_sql("LOCK TABLE decisions_1 IN SHARE MODE")
        desk.decide(application(1))
    assert partitions(served) == [(1, 3), (1, 1)]


@pytest.mark.parametrize(
    ("role", "statement"),
    [
        ("worker", "SELECT create_decision_partition(9, true, 1)"),
        ("worker", "SELECT * FROM decisions_1"),
        ("worker", "UPDATE decision_partitions SET full_bytes = 1"),
        ("worker", "SELECT setval('seal_ids', 1)"),
        (None, "UPDATE decisions_1 SET outcome = 'approve'"),
        (None, "TRUNCATE decisions_1"),
        (None, "DELETE FROM event_keys"),
        (
            "underwriter",
            "INSERT INTO outbox (added_at, records, record_keys) "
            "VALUES (now(), 1, uuid_send(gen_random_uuid()))",
        ),
    ],
)
def test_nobody_gets_round_the_guards(served, desk, role, statement):
    with pytest.raises(ScorestreamError, match=r"permission denied|only ever added|on record"):
        served.sql(statement, role=role)


def test_whoever_holds_a_batch_up_is_named(served):
    problems = []
    desk = Desk(served)
    desk.decider = Decider(
        connect(served.url("worker"), worker=True), lambda _, error, __: problems.append(str(error))
    )
    batch = desk.batch(application(1))
    with served.transaction() as connection:
        connection.exec_driver_sql("LOCK TABLE event_keys IN EXCLUSIVE MODE")
        process = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with pytest.raises(Outage):
            desk.decider.decide(batch)

    assert f"process {process}" in problems[0]
    assert json.loads(desk.decider.decide(batch).messages[0])["score"] == 530
    desk.close()


def test_a_forged_seal_cannot_hold_a_chain_up(served, desk):
    def forge(role, chain="applications/0", **changed):
        values = {"id": "nextval('seal_ids')", "sequence": 2, "format": 2, "at": "now()"} | changed
        row = "{id}, :chain, {sequence}, {format}, {at}, '{{}}', '', '', ''".format(**values)
        served.sql(f"INSERT INTO seals VALUES ({row})", role=role, chain=chain)

    for role in ("maker", "checker", "operator", "underwriter", "privacy"):
        with pytest.raises(ScorestreamError, match="needs the worker role"):
            forge(role)
    for chain in ("registry", "compliance"):
        with pytest.raises(ScorestreamError, match="role"):
            forge("worker", chain)
    for changed, refusal in [
        ({"at": "'infinity'"}, "made now"),
        ({"at": "now() + interval '1 hour'"}, "made now"),
        ({"at": "'-infinity'"}, "made now"),
        ({"sequence": 2**63 - 1}, "follow the last"),
        ({"id": 2**62}, "from the sequence"),
        ({"format": 1}, "upgrade scorestream"),
    ]:
        with pytest.raises(ScorestreamError, match=refusal):
            forge("worker", **changed)

    forge("worker")
    assert desk.settle(application(1))[0]["score"] == 530
    assert "batch 2" in served("audit verify", status=1).stdout


def test_a_seal_of_infinite_time_that_is_already_there_is_a_finding(served, desk):
    served.tamper("UPDATE seals SET sealed_at = 'infinity' WHERE chain = 'applications/0'")
    assert desk.settle(application(1))[0]["score"] == 530
    assert "not of its column's type" in served("audit verify", status=1).stdout
    served("audit replay")


def test_erasure_works_under_a_publication_of_all_tables(served, desk):
    served.release("loan", card(cutoff=500), role="shadow")
    served.sql("CREATE PUBLICATION everything FOR ALL TABLES", role="postgres")
    desk.decide(application(1, 90_000), application(1, "lots") | {"event_id": "bad"})
    desk.heartbeat()
    served.lift_retention()

    served("audit erase A1 --reason Request --retention-months 0")

    assert (served.count(), served.count("shadow_scores")) == (1, 0)


def test_no_result_depends_on_the_servers_settings(tmp_path, postgres, postgres_database):
    for setting in (
        "extra_float_digits = 0",
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Kathmandu'",
        "bytea_output = escape",
        "default_transaction_isolation = serializable",
    ):
        postgres.execute(f"ALTER DATABASE {postgres_database.name} SET {setting}")
    office = Office(tmp_path, postgres_database)
    office.release("loan", card(high_income_points=50.1 + 1e-13))
    desk = Desk(office)
    desk.offsets = itertools.count()
    sent = [application(number, 90_000) for number in range(3)]

    first = [desk.decide(each).messages[0] for each in sent]

    assert desk.decide(*sent).messages == first
    assert verified(office)["decisions"] == 3
    desk.close()


def test_a_huge_released_dead_letter_is_hashed_by_the_server(tmp_path, postgres_database):
    psql = [binary("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", postgres_database.url]
    dump = gzip.decompress(RELEASED.read_bytes())
    subprocess.run(psql, input=dump, check=True, stdout=subprocess.DEVNULL)
    office = Office(tmp_path, postgres_database)
    unerased = "WHERE salt IS NOT NULL"
    office.tamper(
        f"UPDATE dead_letter_records SET payload = repeat('x', 5000000)::bytea {unerased}"
    )
    fields = ", ".join(FIELDS_BY_FORMAT[1]["dead_letter_records"])
    query = f"COPY (SELECT {fields} FROM dead_letter_records {unerased}) TO STDOUT BINARY"
    row = subprocess.check_output([*psql, "-c", query])[19:-2]
    assert struct.pack("!i", 5_000_000) in row

    with office.transaction("privacy") as connection:
        letter = dead_letter_records.c
        keys = connection.scalars(select(letter.key).where(letter.salt.is_not(None))).all()
        assert list(row_leaves(connection, dead_letter_records, keys).values()) == [
            sha256(row).digest()
        ]


def test_the_feed_misses_no_batch_that_commits_late(served, desk):
    engine = connect(served.url("auditor"))
    cursor = {}

    def poll():
        with reading(engine) as connection:
            feed = read_feed(connection, cursor)
            found = [row.event_id for rows in feed.decisions() for row in rows]
        cursor.update(feed.cursor)
        return found

    def write(partition):
        writer = Desk(served, partition)
        writer.offsets = itertools.count()
        for batch in range(25):
            sent = application(f"{partition}-{batch}")
            writer.decide(sent, sent | {"event_id": f"again-{partition}-{batch}"})
        writer.close()

    seen = []
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, partition) for partition in (1, 2, 3)]
        while not all(writer.done() for writer in writers):
            seen += poll()
    assert [writer.result() for writer in writers] == [None] * 3
    seen += poll()

    assert sorted(seen) == sorted(id for (id,) in served.sql("SELECT event_id FROM audit_log"))
    assert len(seen) == 151
    cursor["applications/1"] += 1
    with pytest.raises(ScorestreamError, match="restored"):
        poll()
    engine.dispose()
