"""A long batch is decided a part at a time, and comes to what it would have come to at once."""

import itertools
import json
import random
from contextlib import closing
from datetime import datetime

import pytest

from scorestream_registry.audit.history import NoHistory, StoredHistory
from scorestream_registry.audit.tally_totals import roll_tallies
from scorestream_registry.models.versions import VersionId
from scorestream_registry.monitoring.tallies import version_totals
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.letters import DECLINE, couple
from tests.support.office import APPROVED, REFERRED


@pytest.fixture(autouse=True)
def _short_parts(monkeypatch):
    monkeypatch.setattr(NoHistory, "part_size", 4)
    monkeypatch.setattr(StoredHistory, "part_size", 7)


def mixed_batches(seed, model):
    """New events, corrections and dead letters. Later batches have repeats too."""
    rng = random.Random(seed)
    inputs = [{}, APPROVED, REFERRED, {"income": "plenty"}, {"applicants": couple()}]
    sent = []
    for batch in range(4):
        for _ in range(30):
            if batch > 1 and rng.random() < 0.2:
                sent.append(rng.choice(sent[-40:]))
            elif rng.random() < 0.05:
                sent.append(b"{broken")
            else:
                details = {"event_id": f"e{len(sent)}", "model": model, **rng.choice(inputs)}
                sent.append(application(rng.randrange(25), **details))
        yield sent[-30:]


def outcome(office, model, seed, unread):
    """What is published, what stands and what was counted, without the model's name or a time."""
    office.release(model, card())
    office.release(model, card(cutoff=500), role="shadow")
    answers = []
    with closing(Desk(office, topic=model)) as desk:
        desk.offsets = itertools.count()
        for number, batch in enumerate(mixed_batches(seed, model)):
            answers += desk.settle(*batch, unread=unread)
            if number == 0:
                desk.settle(application(0, event_id="decided", model=model))
                office(f"audit override A0 --model {model} {DECLINE}")
    queries = [
        "SELECT application_id, coalesce(applicant_id, ''), outcome, decided_by, score "
        "FROM final_decisions",
        "SELECT application_id, key IS NULL FROM referral_queue",
        "SELECT coalesce(score, 0) FROM shadow_scores",
        "SELECT volume, approve, refer, decline FROM version_traffic",
    ]
    stored = [sorted(office.sql(f"{each} WHERE model = :model", model=model)) for each in queries]
    due = [row for row in office.json("notice due") if row["model"] == model]
    stored.append(sorted((row["application_id"], row["waiting_for"]) for row in due))
    varying = {"model": None, "decided_at": None}
    return [each | varying if isinstance(each, dict) else each for each in answers], stored


@pytest.mark.parametrize("seed", range(3))
def test_parts_come_to_the_same_as_the_whole(office, seed):
    assert outcome(office, "parts", seed, unread=True) == outcome(office, "whole", seed, False)
    office("audit verify")
    assert office.json("audit replay")["differing"] == 0


def test_the_last_event_of_an_application_stands_whichever_part_it_is_in(office):
    sent = [application(1, event_id=f"e{number}") for number in range(20)]
    with closing(Desk(office)) as desk:
        recorded = desk.decide(*sent, application(1, event_id="last", **APPROVED), unread=True)

    times = [json.loads(message)["decided_at"] for message in recorded.messages]
    assert times == sorted(set(times))
    assert office.sql("SELECT event_id FROM final_decisions") == [("last",)]
    assert office.sql("SELECT count(*) FROM seals WHERE chain = 'applications/0'") == [(1,)]


def test_an_event_that_is_in_two_parts_is_decided_once(office):
    sent = list(map(application, range(20)))
    with closing(Desk(office)) as desk:
        answers = desk.settle(*sent, sent[0], application(1, **APPROVED), unread=True)

    assert answers[20:] == [answers[0], "conflicting_event"]
    assert office.count() == 20


@pytest.mark.parametrize("between", [0, 10])
def test_a_decision_answers_only_the_dead_letters_that_came_before_it(office, between):
    others = [application(9, event_id=f"other-{n}", **APPROVED) for n in range(between + 2)]
    with closing(Desk(office)) as desk:
        desk.decide(
            application("corrected", "plenty", event_id="bad"),
            application("spoilt", **APPROVED),
            *others[:between],
            application("corrected", **APPROVED),
            application("spoilt", "plenty", event_id="worse"),
            *others[between:],
            unread=True,
        )

    due = [(row["application_id"], row["waiting_for"]) for row in office.json("notice due")]
    assert due == [("Aspoilt", "scoring")]
    office("audit verify")


@pytest.mark.parametrize("is_rolled_up", [False, True])
def test_a_tally_spans_the_times_of_all_its_parts(office, is_rolled_up):
    with closing(Desk(office)) as desk:
        recorded = desk.decide(*map(application, range(20)), unread=True)
    with office.transaction() as connection:
        if is_rolled_up:
            roll_tallies(connection)
        [total] = version_totals(connection, VersionId("loan", 1))

    times = [datetime.fromisoformat(json.loads(each)["decided_at"]) for each in recorded.messages]
    assert min(times) < max(times)
    assert (total.first_at, total.last_at) == (min(times), max(times))


def test_an_unscorable_repeat_is_a_conflict_whichever_part_it_is_in(office):
    with closing(Desk(office)) as desk:
        answers = desk.settle(
            *map(application, range(20)), application(0, income="plenty"), unread=True
        )

    assert answers[-1] == "conflicting_event"
