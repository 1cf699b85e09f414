import json
import stat
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import count
from threading import Event

import pytest
from sqlalchemy import select

from scorestream.scoring import build
from scorestream.scoring.config import to_config
from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_registry.database.schema.audit import decisions, seals
from scorestream_registry.seals.fields import SEALED_FIELDS
from scorestream_registry.seals.stored_rows import stored_rows
from scorestream_registry.verification import time_slices
from tests.support.cards import application, card, pmml
from tests.support.office import APPROVED

COLUMNS = ", ".join(SEALED_FIELDS["decisions"])
NULLS = ", ".join(f"{name} = NULL" for name in SEALED_FIELDS["decisions"][3:])
A2 = "WHERE application_id = 'A2'"
SECOND_BATCH = "WHERE (chain, sequence) = ('applications/0', 2)"
NEW_KEY = "'0123456789abcdef0123456789abcdef'"
OLD_TIME = "'2020-01-01 00:00:00.000000'"


def copy_of_a2(**changed):
    values = ", ".join(changed.get(name, name) for name in SEALED_FIELDS["decisions"])
    return f"INSERT INTO decisions ({COLUMNS}) SELECT {values} FROM decisions {A2}"


def fill(office):
    """Batches 1 to 3 of the chain applications/0."""
    office.decide(application(1), b"not JSON")
    office.decide(application(2), application(3, **APPROVED))
    office.decide(application(4))


def findings(office):
    return office("audit verify", status=1).stdout.partition("FAILED")[2]


def test_without_a_checkpoint_the_log_is_only_internally_consistent(office):
    fill(office)

    unsigned = office("audit verify").stdout
    assert "internally consistent" in unsigned
    assert "verified" not in unsigned.lower()

    office("audit checkpoint")
    office.decide(application(5))
    result = office.json("audit verify")
    assert (result["status"], result["not_checkpointed"]) == ("verified", 1)
    assert result["intact_by_table"]["decisions"] == 5
    assert stat.S_IMODE((office.folder / "scorestream-checkpoint.key").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (f"UPDATE decisions SET outcome = 'approve' {A2}", ["batch 2", "A2", "altered"]),
        (f"DELETE FROM decisions {A2}", ["batch 2", "missing: 1 of 2"]),
        (copy_of_a2(key=NEW_KEY, application_id="'A9'"), ["batch 2", "A9", "inserted"]),
        (copy_of_a2(key=NEW_KEY, seal="99", application_id="'A9'"), ["A9", "outside any batch"]),
        (f"UPDATE decisions SET decided_at = {OLD_TIME} {A2}", ["A2", "outside any batch"]),
        (f"UPDATE decisions SET erased_by = 1 {A2}", ["A2", "false erasure"]),
        ("UPDATE dead_letter_records SET code = 'other'", ["batch 1", "dead_letter_records"]),
        (f"UPDATE seals SET summary = '{{}}' {SECOND_BATCH}", ["batch 2", "seal is altered"]),
        (f"DELETE FROM seals {SECOND_BATCH}", ["batch 3", "missing", "A2"]),
        ("UPDATE versions SET settings = replace(settings, '540', '520')", ["loan@1", "digest"]),
        ("UPDATE reason_texts SET text = 'Other' WHERE code = 'home'", ["reason home", "wording"]),
        ("UPDATE model_events SET actor = 'x' WHERE action = 'approve'", ["approve loan@1"]),
        ("DELETE FROM model_events WHERE action = 'approve'", ["chain registry, batch 2"]),
        ("UPDATE notice_records SET text = 'Other'", ["chain compliance", "notice_records", "A4"]),
    ],
)
def test_tampering_is_found_and_its_place_named(office, statement, named):
    fill(office)
    office("notice issue A4")
    office.tamper(statement)

    found = findings(office)

    assert [part for part in named if part not in found] == []
    assert "A3" not in found or "FROM seals" in statement


def test_every_column_of_a_decision_is_covered(embedded):
    fill(embedded)
    others = {"key": NEW_KEY, "override": NEW_KEY, "input_layout": NEW_KEY, "inputs_changed": "1"}
    others |= {"salt": "x'00'", "leaf": "x'00'"}
    embedded.tamper(f"CREATE TABLE original AS SELECT * FROM decisions {A2}")

    for name in decisions.c.keys():  # noqa: SIM118
        value = OLD_TIME if name.endswith("_at") else others.get(name, "77")
        embedded.tamper(f"UPDATE decisions SET {name} = {value} {A2}")
        assert findings(embedded), name
        embedded.tamper(
            "DELETE FROM decisions WHERE event_id IN ('e2', '77')",
            "INSERT INTO decisions SELECT * FROM original",
        )
    embedded("audit verify")


@pytest.mark.parametrize(
    "change",
    [
        f"decisions SET score = 'high' {A2}",
        f"decisions SET application_id = CAST('A2' AS BLOB) {A2}",
        f"decisions SET decided_at = '2027-02-30 00:00:00.000000' {A2}",
        f"seals SET sealed_at = 'never' {SECOND_BATCH}",
        "versions SET pmml = '<PMML/>'",
    ],
)
def test_a_value_of_the_wrong_type_in_sqlite_is_a_finding_not_a_crash(embedded, change):
    fill(embedded)
    embedded.tamper(f"UPDATE {change}")

    assert "not of its column's type" in findings(embedded)


def test_a_deletion_dressed_as_an_erasure_is_found(office):
    fill(office)
    office.lift_retention()
    office("audit erase A3 --reason Request --retention-months 0")
    with office.transaction() as connection:
        [row] = stored_rows(connection, decisions, decisions.c.application_id == "A2")

    office.tamper(
        f"UPDATE decisions SET {NULLS}, leaf = :leaf, erased_by = (SELECT seal FROM erasures) {A2}",
        leaf=sha256(row).digest(),
    )

    assert "a false erasure: no order lists it" in findings(office)


def test_erasure_does_not_hide_an_edit(embedded):
    fill(embedded)
    embedded.tamper("UPDATE decisions SET score = 591 WHERE application_id = 'A3'")

    embedded("audit erase A3 --reason Request --retention-months 0")

    assert "the row is altered" in findings(embedded)


def test_an_erased_row_that_came_back_from_a_backup_is_found(embedded):
    fill(embedded)
    embedded.sql("CREATE TABLE backup AS SELECT * FROM decisions")
    embedded("audit erase A3 --reason Request --retention-months 0")

    embedded.tamper("REPLACE INTO decisions SELECT * FROM backup")

    assert "it lists 1 rows, but 0 are empty" in findings(embedded)


@pytest.mark.parametrize("rewritten", [False, True])
def test_only_a_checkpoint_shows_a_cut_tail_or_a_rewritten_chain(office, rewritten):
    fill(office)
    office("audit checkpoint --output signed.json")
    [(first,)] = office.sql(
        "SELECT id FROM seals WHERE chain = 'applications/0' AND sequence = :sequence",
        sequence=1 if rewritten else 3,
    )
    tables = "decisions", "event_keys", "dead_letter_records", "tallies"
    office.tamper(
        *(f"DELETE FROM {table} WHERE seal >= {first}" for table in tables),
        f"DELETE FROM seals WHERE id >= {first}",
    )
    for number in range(4 * rewritten):
        office.decide(application(number, **APPROVED))

    office("audit verify")
    [found] = office.json("audit verify --checkpoint signed.json", status=1)["findings"]

    assert (found["chain"], found["sequence"]) == ("applications/0", 3)
    assert ("rewritten" if rewritten else "cut off") in found["problem"]
    signed = (office.folder / "signed.json").read_bytes()
    assert office("audit checkpoint --output signed.json", status=1).stdout == ""
    assert (office.folder / "signed.json").read_bytes() == signed


def test_a_checkpoint_counts_only_under_the_trusted_key(embedded):
    fill(embedded)
    signed = json.loads(embedded("audit checkpoint").stdout)
    embedded("audit checkpoint --key other.key --output other.json")
    assert "another key" in embedded("audit verify --checkpoint other.json", status=1).stdout
    embedded("audit verify --checkpoint other.json --public-key other.pub")
    embedded("audit verify --public-key absent.pub", status=2)
    embedded("audit checkpoint --key absent.key", status=2)

    del signed["checkpoint"]["heads"]["applications/0"]
    (embedded.folder / "scorestream-checkpoint.json").write_text(json.dumps(signed))

    assert "is altered" in findings(embedded)
    embedded("audit checkpoint", status=1)


def test_verifying_while_workers_write(office):
    stop, numbers = Event(), count()

    def write(partition):
        while not stop.wait(0.005):
            office.decide(
                application(next(numbers)), application(next(numbers)), partition=partition
            )

    office.decide(application("first"))
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, partition) for partition in (0, 1)]
        try:
            seen = set()
            while len(seen) < 4 and not any(writer.done() for writer in writers):
                office("audit checkpoint")
                seen.add(office.json("audit verify")["intact"])
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None, None]


def test_a_long_log_is_shared_among_processes(served, monkeypatch):
    monkeypatch.setattr(time_slices, "ROWS_PER_SLICE", 1)
    for number in range(14):
        served.decide(application(number), partition=number % 3)
    served.tamper(f"UPDATE decisions SET score = 531 {A2}")

    verified, replayed = (served.json(f"audit {act}", status=1) for act in ("verify", "replay"))

    assert verified["intact_by_table"]["decisions"] == 13
    assert [finding["chain"] for finding in verified["findings"]] == ["applications/2"]
    assert (replayed["replayed"], replayed["differing"]) == (14, 1)


def test_the_hashes_are_as_the_manual_says(served):
    served.decide(application(1))
    with served.transaction() as connection:
        row = connection.execute(select(*decisions.c[SEALED_FIELDS["decisions"]])).one()
        seal = connection.execute(select(seals).where(seals.c.id == row.seal)).one()

    def microseconds(moment, year):
        return (moment - datetime(year, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)

    def field(name, value):
        if isinstance(value, datetime):
            return struct.pack("!q", microseconds(value, 2000))
        if isinstance(value, int | float):
            small = name in ("version", "source_partition")
            return struct.pack("!d" if isinstance(value, float) else "!i" if small else "!q", value)
        return value.encode() if isinstance(value, str) else getattr(value, "bytes", value)

    def sized(parts):
        return b"".join(b"\xff" * 4 if p is None else struct.pack("!i", len(p)) + p for p in parts)

    leaf = sha256(struct.pack("!h", len(row)) + sized(map(field, row._fields, row))).digest()
    root = sha256(b"decisions\0" + sha256(leaf).digest()).digest()
    numbers = struct.pack("!4q", 2, seal.id, 1, microseconds(seal.sealed_at, 1970))
    texts = sized([b"applications/0", seal.summary.encode(), root, leaf[:4]])
    assert seal.digest == sha256(bytes(32) + numbers + texts).digest()


def test_replay_uses_each_decisions_own_version(office):
    office.decide(application(1, income=50_000), application(2, income=None))
    office.release("loan", card(high_income_points=70))
    [message] = office.decide(application(3, income=50_000)).messages
    later = json.loads(message)["decided_at"]

    result = office.json("audit replay")

    assert (result["versions"], result["differing"]) == ({"loan@1": 2, "loan@2": 1}, 0)
    assert office.json("audit replay --from", later)["versions"] == {"loan@2": 1}
    office("audit replay --to 2020-01-01", status=1)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (f"decisions SET score = 531 {A2}", "score"),
        (f"decisions SET score = 'high' {A2}", "score"),
        (f"decisions SET outcome = NULL {A2}", "outcome"),
        (f"decisions SET reasons = '[[0,20],[1,40]]' {A2}", "reasons"),
        (f"decisions SET inputs = replace(inputs, '20000', '40000') {A2}", "score"),
        (f"decisions SET inputs = 'torn' {A2}", "error"),
        (f"decisions SET version = 7 {A2}", "version"),
    ],
)
def test_replay_names_what_differs(embedded, change, field):
    fill(embedded)
    embedded.tamper(f"UPDATE {change}")

    result = embedded.json("audit replay", status=1)

    first = result["differences"][0]
    assert (result["differing"], first["application_id"], first["field"]) == (1, "A2", field)
    assert "A2" in embedded("audit replay", status=1).stdout


def test_a_score_of_minus_zero_is_not_taken_for_tampering(office):
    rounded_up = b'<Targets><Target castInteger="ceiling"/></Targets><Characteristics>'
    near_zero = pmml().replace(b'"500"', b'"-30.25"').replace(b"<Characteristics>", rounded_up)
    office.release("zero", build(near_zero, to_config({})))
    office.decide(application(1, model="zero"))

    assert office.json("audit verify")["status"] == "internally consistent"
    assert office.json("audit replay")["differing"] == 0


def test_every_message_that_was_read_is_accounted_for(office):
    fill(office)
    office.decide(application(1), application(2, income=1), application(5))

    assert office.json("audit verify")["messages"] == {
        "read": 8,
        "decisions": 5,
        "repeats": 1,
        "dead_letters": 2,
        "repeated_dead_letters": 0,
        "skipped": 0,
    }


def test_a_batch_that_dropped_a_message_is_found(embedded, monkeypatch):
    monkeypatch.setattr(KafkaOrigin, "summary", lambda _: {"read": 2})
    embedded.decide(application(1))

    assert "read 2 messages, but accounts for 1" in findings(embedded)
