"""The guarantee, batch by batch, on both databases."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.positions import Start
from tests.support.cards import application, card
from tests.support.desk import Desk
from tests.support.estate import Estate


@pytest.fixture
def lender(tmp_path, database):
    estate = Estate(tmp_path, database)
    estate.release("loan", card())
    return estate


@pytest.fixture
def desk(lender):
    desk = Desk(lender)
    desk.settle(application("warm-up", model="none"))
    yield desk
    desk.close()


def inputs(lender):
    rows = lender.sql("SELECT CAST(inputs AS text) FROM audit_log ORDER BY application_id")
    return [json.loads(text) for (text,) in rows]


def test_a_repeat_gets_the_first_answer_however_its_inputs_are_spelt(lender, desk):
    [first] = desk.settle(application(1))
    lender.release("loan", card(cutoff=500))
    respelt = application(1) | {"features": {"Home": "rent", "income": "20000.0", "other": 1}}
    assert desk.settle(application(1), respelt) == [first, first]
    assert lender.count() == 1


def test_a_repeat_is_answered_though_the_live_version_could_not_score_it(lender, desk):
    [first] = desk.settle(application(1, home=None) | {"features": {"income": 1}})
    lender.release("loan", card(income="salary"))
    assert desk.settle(application(1) | {"features": {"income": 1}}) == [first]


def test_an_event_id_reused_for_other_inputs_or_another_application_is_a_dead_letter(desk):
    desk.settle(application(1))
    other_application = application(1) | {"application_id": "B"}
    assert desk.settle(application(1, 90_000), other_application) == ["conflicting_event"] * 2


def test_within_a_batch_the_first_event_that_can_be_scored_is_the_decision(lender, desk):
    sent = [application(1, "lots"), application(1), application(1), application(1, 90_000)]
    bad, first, repeat, conflict = desk.settle(*sent)
    assert (bad, first["score"], repeat, conflict) == (
        "invalid_value",
        530,
        first,
        "conflicting_event",
    )
    [(summary,)] = lender.sql("SELECT summary FROM seals ORDER BY id DESC LIMIT 1")
    assert json.loads(summary)["rows"] == {"decisions": 1, "dead_letter_records": 2}
    assert json.loads(summary)["repeats"] == 1


def test_a_dead_letter_does_not_block_its_correction(desk):
    assert desk.settle(application(1, "lots")) == ["invalid_value"]
    assert desk.settle(application(1))[0]["score"] == 530


def test_each_model_decides_an_event_id_for_itself(lender, desk):
    lender.release("card", card(cutoff=500))
    answers = desk.settle(application(1), application(1, model="card"))
    assert [answer["outcome"] for answer in answers] == ["decline", "approve"]


def test_only_the_inputs_of_live_versions_and_kept_fields_are_stored_as_received(lender, desk):
    features = {"Income": "20000", "home": None, "channel": "web", "salary": 7, "ssn": "123"}
    desk.settle(application(1) | {"features": features})
    lender.release("loan", card(income="salary", more='[audit]\nkeep = ["channel"]'), role="shadow")
    desk.settle(application(2) | {"features": features})
    assert inputs(lender) == [
        {"Income": "20000", "home": None},
        {"Income": "20000", "home": None, "channel": "web", "salary": 7},
    ]


def test_the_reasons_of_declines_alone_are_adverse_action_reasons(lender, desk):
    desk.settle(application(1), application(2, home="own"))
    query = "SELECT application_id, rank, code, text, points FROM adverse_action_reasons ORDER BY 2"
    assert lender.sql(query, role="auditor") == [
        ("A1", 1, "income", "Level of income", 40),
        ("A1", 2, "home", "Type of residence", 20),
    ]


def test_a_fired_rule_is_the_first_reason_and_repeats_with_null_points(lender, desk):
    rule = 'rented = "Renting"\n[[policy.rules]]\nfield = "home"\noperator = "equal"\n'
    lender.release("loan", card(more=rule + 'value = "rent"\noutcome = "decline"\ncode = "rented"'))
    first, repeat = desk.settle(application(1, 90_000), application(1, 90_000))
    assert first == repeat
    assert first["reasons"][0] == {"code": "rented", "text": "Renting", "points": None}
    assert lender.sql("SELECT points FROM adverse_action_reasons WHERE rank = 1") == [(None,)]


def test_a_challenger_always_meets_the_same_share_of_applicants(lender, desk):
    lender.release("loan", card(cutoff=500), role="challenger", percent=10)
    first, second = (
        [
            d["version"]
            for d in desk.settle(
                *(application(f"{n}{visit}", applicant_id=f"P{n}") for n in range(2000))
            )
        ]
        for visit in "ab"
    )
    assert first == second
    # Three standard deviations of 2,000 draws at 10% are 40.
    assert 160 <= first.count(2) <= 240


def test_a_shadow_is_recorded_apart_and_its_failure_touches_nothing(lender, desk):
    lender.release("loan", card(high_income_points=60), role="shadow")
    assert desk.settle(application(1, 90_000))[0]["score"] == 570
    assert lender.sql("SELECT version, score FROM shadow_scores") == [(2, 580)]
    lender.sql("ALTER TABLE shadow_scores RENAME TO elsewhere")
    assert desk.settle(application(2, 90_000))[0]["score"] == 570
    assert lender.sql("SELECT DISTINCT version FROM audit_log") == [(1,)]


def test_workers_that_meet_the_same_events_in_opposite_order_publish_the_same(lender):
    desks = [Desk(lender, partition) for partition in (0, 1)]
    for round in range(5):
        sent = [application(f"{round}-{number}") for number in range(300)]
        with ThreadPoolExecutor() as pool:
            one, other = pool.map(lambda d, batch: d.settle(*batch), desks, [sent, sent[::-1]])
        assert one == other[::-1]
    assert lender.count() == 1500
    for desk in desks:
        desk.close()


def test_an_offset_beyond_the_log_is_refused_with_the_way_on(lender, desk):
    [(reached,)] = lender.sql("SELECT next_offset FROM positions")
    with pytest.raises(ScorestreamError, match="topics resume"):
        desk.settle(application(1), starts={0: Start(reached + 1, committed=True)})
    assert (
        desk.settle(application(1), starts={0: Start(reached, committed=True)})[0]["score"] == 530
    )


@pytest.mark.parametrize("group", ["group", "a new group"])
def test_a_dead_letter_that_is_read_again_is_not_decided_behind_anyones_back(lender, group):
    erased, stale, redriven = (application(number, model="car") for number in (1, 2, 3))
    desk, again = Desk(lender), Desk(lender, group=group)
    desk.offsets, again.offsets = itertools.count(), itertools.count()
    desk.settle(erased, stale, redriven)
    lender.run("audit", "retention", "--months", 0, "--reason", "Test", role="owner")
    lender.run("audit", "erase", "A1", "--reason", "Asked", role="privacy")
    lender.release("car", card())
    corrected = application(2, income=90_000, model="car", event_id="corrected")
    answers = desk.settle(corrected, redriven)

    replayed = again.settle(erased, stale, redriven, corrected, redriven)

    assert replayed == [None, "unknown_model", answers[1], *answers]
    assert lender.sql("SELECT event_id FROM audit_log ORDER BY 1") == [("corrected",), ("e3",)]
    assert lender.count("dead_letters") == 2
    desk.close()
    again.close()
