"""Batches that come over HTTP or are redriven, joint applications, and the outbox."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from scorestream_registry.audit import outbox
from scorestream_registry.audit.batch import Application, Batch
from scorestream_registry.audit.origins import HttpOrigin
from scorestream_registry.database.connection import connect
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.verification import time_slices
from tests.support.cards import APPROVED, application, card, lending_policy
from tests.support.desk import Desk


@pytest.fixture
def desk(office):
    desk = Desk(office)
    yield desk
    desk.close()


@pytest.fixture
def engine(office):
    engine = connect(office.url("worker"))
    yield engine
    engine.dispose()


def over_http(*messages, **options):
    origin = HttpOrigin("web", [json.dumps(each).encode() for each in messages], **options)
    return Batch(origin, [Application(**each) for each in messages])


def waiting(engine):
    with outbox.claimed(engine, Catalog(), 100) as claim:
        return [each.message for each in claim.messages]


def test_a_decision_over_http_is_published_once_through_the_outbox(desk, engine):
    batch = over_http(application(1), application(2, "lots"), application(3))

    recorded = desk.decider.decide(batch)
    again = desk.decider.decide(batch)

    first, _, third = recorded.messages
    assert again.messages == recorded.messages
    assert [(r.dead_letters[0].index, r.dead_letters[0].is_new) for r in (recorded, again)] == [
        (1, True),
        (1, False),
    ]
    assert json.loads(recorded.dead_letters[0].message)["source"] is None
    assert [desk.decider.find("loan", f"e{number}") for number in (1, 2)] == [first, None]
    assert waiting(engine) == [first, third]
    desk.decider.decide(over_http(application(4), publish=False))
    assert waiting(engine) == []


def test_the_outbox_is_cleared_only_after_delivery_and_in_order(office, desk, engine):
    for number in range(3):
        desk.decider.decide(over_http(application(number)))
    with pytest.raises(ConnectionError), outbox.claimed(engine, Catalog(), 2):
        raise ConnectionError

    with outbox.claimed(engine, Catalog(), 2) as claim:
        assert [each.application_id for each in claim.messages] == ["A0", "A1"]
        assert claim.has_more
        if office.database:
            assert waiting(engine) == []

    with office.transaction("maker") as connection:
        assert outbox.backlog(connection).count == 1
    office.lift_retention()
    office.notify("A2")
    office("audit erase A2 --reason Request --retention-months 0")
    assert waiting(engine) == []


def test_http_and_kafka_racing_for_an_event_give_one_decision(office, desk):
    server = Desk(office)
    for round in range(5):
        sent = [application(f"{round}-{number}") for number in range(30)]
        batches = desk.batch(*sent), over_http(*sent)
        with ThreadPoolExecutor() as pool:
            one, other = pool.map(lambda d, batch: d.decider.decide(batch), (desk, server), batches)
        assert one.messages == other.messages
    assert office.count() == 150
    server.close()


def test_an_offer_and_other_cards_are_sealed_repeated_and_replayed(office, desk):
    office.release("loan", lending_policy())
    sent = application(1) | {"features": APPROVED | {"amount": 20_000}}

    [first] = desk.decide(sent).messages

    decision = json.loads(first)
    assert (decision["outcome"], decision["decided_by"]) == ("counteroffer", "model")
    assert decision["offer"] == {"limit": 15_000, "apr": 9.9}
    assert decision["cards"] == {"fraud": {"score": 0, "outcome": "approve"}}
    assert desk.decide(sent).messages == [first]
    office("audit replay")
    office.tamper("UPDATE decisions SET details = replace(details, '15000', '25000')")
    assert office.json("audit replay", status=1)["differences"][0]["field"] == "details"
    assert "altered" in office("audit verify", status=1).stdout


def test_joint_applicants_are_sealed_apart_and_the_view_shows_the_primary(office, desk):
    people = [
        {"applicant_id": "P1", "credit_report": [{"bureau": "B"}, {"bureau": "C"}]},
        {"applicant_id": "P2", "language": "es"},
    ]
    answers = desk.settle(
        application(1, applicants=people),
        application(2, applicants=people[1:]),
        application(3, "lots", applicants=people),
        application(4, applicants=people, applicant_id="P3"),
        application(5, applicants=[people[1], people[1]]),
    )

    assert answers[2:] == ["invalid_value", "invalid_field", "invalid_field"]
    shown = "SELECT application_id, applicant_id, language FROM audit_log ORDER BY 1"
    assert office.sql(shown, role="auditor") == [("A1", "P1", None), ("A2", "P2", "es")]
    named = "SELECT application_id, applicant_id FROM joint_applicants ORDER BY 1, position"
    assert ["".join(row) for row in office.sql(named)] == [
        *("A1P1", "A1P2", "A3P1", "A3P2", "A4P1", "A4P2", "A4P3")
    ]
    assert office.json("audit verify")["intact_by_table"]["joint_applicants"] == 7
    office.tamper("UPDATE joint_applicants SET language = 'en' WHERE application_id = 'A1'")
    assert "joint_applicants" in office("audit verify", status=1).stdout


def test_an_event_id_reused_for_another_person_is_no_repeat(desk):
    first, same_batch = desk.settle(*(application(1, applicant_id=id) for id in ("P1", "P2")))
    assert desk.settle(application(1, applicant_id="P2"), application(1)) == [same_batch, first]
    assert same_batch == "conflicting_event"


def test_a_redriven_message_that_was_erased_meanwhile_stays_erased(office, desk):
    sent = [application(n, model="car", applicant_id=f"P{n}") for n in (1, 2)]
    desk.decide(*sent)
    keys = office.sql("SELECT CAST(key AS text) FROM dead_letter_records ORDER BY application_id")
    office.lift_retention()
    office("audit erase --applicant P1 --reason Request --retention-months 0")
    office.release("car", lending_policy())
    redriven = {n: bytes.fromhex(key.replace("-", "")) for n, (key,) in enumerate(keys)}

    erased, decided = desk.settle(*sent, redriven=redriven)

    assert (erased, decided["application_id"]) == (None, "A2")
    assert (office.count(), office.count("dead_letters")) == (1, 1)
    office("audit verify")


def test_an_erased_dead_letter_that_its_producer_sends_again_stays_erased(office, desk):
    person = {"applicant_id": "marked"}
    sent = [
        application(1, model="car", **person),
        application(2, "lots", **person),
        person,
        {**person, "note": "x" * 300_000},
    ]
    desk.offsets = itertools.count()
    desk.decide(*sent)
    office.lift_retention()
    office("audit erase --applicant marked --reason Request --retention-months 0")
    office.release("car", card())

    for number, message in enumerate(sent, start=10):
        # After a new application, the next batch is taken for an ordinary one.
        assert desk.settle(application(number))[0]["score"] == 530
        assert desk.settle(message) == [None]

    assert desk.decider.decide(over_http(*sent[:2])).messages == [None] * 2
    assert b"marked" not in office.dump()
    assert desk.settle(application(1, model="car", event_id="anew", **person))[0]["score"] == 530
    office("audit verify")
    if office.database:
        office.tamper("DELETE FROM event_keys WHERE seal = (SELECT max(seal) FROM event_keys)")
        assert "could be decided again" in office("audit verify", status=1).stdout


@pytest.mark.parametrize(
    "damage",
    [
        {"features": {"income": "lots"}},
        {"submitted_at": "soon"},
        {"applicants": [{"applicant_id": "marked"}]},
        {"features": None},
    ],
    ids=str,
)
def test_an_erased_event_is_not_stored_again_as_a_dead_letter(office, desk, damage):
    sent = application(1, 90_000, applicant_id="marked")
    desk.offsets = itertools.count()
    desk.decide(sent)
    office.lift_retention()
    office("audit erase --applicant marked --reason Request --retention-months 0")
    # After a new application, the next batch is taken for an ordinary one.
    desk.decide(application(2))

    assert desk.settle(sent | damage) == [None]
    assert b"marked" not in office.dump()
    office("audit verify")


def test_a_purged_message_that_named_nobody_is_a_dead_letter_again(office, desk):
    desk.decide(b"not JSON", b"")
    office.lift_retention()
    assert office.json("audit purge --reason Old --retention-months 0")["records"] == 2
    assert all(desk.settle(b"not JSON", b""))


def test_of_an_oversized_message_only_a_prefix_its_length_and_its_hash_are_kept(office, desk):
    payload = b"x" * 3_000_000

    assert desk.settle(payload) == ["too_large"]

    query = "SELECT length(payload), payload_length, payload_digest FROM dead_letter_records"
    [(kept, length, digest)] = office.sql(query)
    assert kept <= 256 * 1024
    assert (length, digest) == (len(payload), sha256(payload).digest())


def test_decisions_a_microsecond_apart_verify_wherever_the_log_is_sliced(embedded, monkeypatch):
    monkeypatch.setattr(time_slices, "ROWS_PER_SLICE", 1)
    embedded.decide(application(0))
    recorded = embedded.decide(*(application(1) | {"event_id": f"try-{n}"} for n in range(3)))
    embedded.decide(application(2))

    times = [json.loads(message)["decided_at"] for message in recorded.messages]
    assert times == sorted(set(times))
    assert embedded.json("audit verify")["intact_by_table"]["decisions"] == 5
    embedded.notify("A1")
    embedded("audit erase A1 --reason Request --retention-months 0")
    assert embedded.json("audit verify")["intact_by_table"]["decisions"] == 2


def test_only_what_a_batch_stores_as_decided_or_unscorable_is_tallied(desk):
    conflicts = [application(1, income=income) for income in (30_000, 40_000)]
    batch = [application(1), *conflicts, application(1), *[application(2, "lots")] * 2]

    recorded = desk.decider.decide(over_http(*batch))

    [counted] = recorded.tallies
    assert (counted.tally.volume, counted.tally.outcomes[2], counted.tally.errors) == (1, 1, 1)
