"""Reading by a learnt shape changes no answer."""

import json
import random

import msgspec
import pytest

from scorestream.scoring.inputs.feature_rows import ABSENT, FeatureRows
from scorestream_worker.messages.shapes import MESSAGES_TO_LEARN_FROM
from tests.support.cards import application, card
from tests.support.producers import codes, decoder
from tests.worker.messages.test_fuzzing import damaged, reshaped

REPORT = {"bureau": "B: C", "score_range": [300, 850], "factors": [{"text": "é"}]}
FULL = application(1, credit_report=REPORT, submitted_at="2027-01-04T09:30:00Z", channel={"a": 1})
SPARSE = application(2) | {"features": {"income": 1.5}}


def having_seen(*messages, **options):
    decode = decoder(**options)
    decode(*messages * MESSAGES_TO_LEARN_FROM)
    return decode


def outcome(batch):
    """What was read of a batch's one message, with the types of its values."""
    [read] = batch.applications
    members = {name: getattr(read, name) for name in (*FULL, "applicant_id") if name != "channel"}
    members |= {"features": read.feature_dict(), "people": read.applicants}
    errors = [error.args for error in batch.unreadable.values()]
    return msgspec.json.encode(members, order="sorted"), errors


@pytest.mark.parametrize("seen", [[FULL], [FULL, SPARSE]])
def test_any_message_is_read_as_it_is_by_a_new_worker(seen, monkeypatch):
    trained = having_seen(*seen)
    monkeypatch.setattr("scorestream_worker.messages.shapes.MESSAGES_TO_LEARN_FROM", 10**9)
    new = decoder()
    rng = random.Random(4)
    good = json.dumps(FULL)
    changes = [
        *((key, f"{key}: 1, {key}") for key in ('"home"', '"text"', '"a"')),
        ('"event_id"', '"event_id": "x", "event_id"'),
        ('"home"', '"\\u0069ncome": 1, "home"'),
        ('"home": "rent"', '"income": 2'),
        ('"rent"', '"{}"'),
        ('"rent"', '"\\u0000"'),
        ('"B: C"', '{"string": "B"}'),
        ("2027", "1027"),
        ("20000", "1" + "0" * 40),
        *(("300", "[" * depth + "{}" + "]" * depth) for depth in range(25, 32)),
    ]
    payloads = [good.replace(*change).encode() for change in changes]
    payloads += [damaged(good.encode(), rng) for _ in range(2500)]
    payloads += [reshaped(rng.choice(seen), rng) for _ in range(500)]
    by_shape = 0
    for payload in payloads:
        batch = trained(payload)
        assert outcome(batch) == outcome(new(payload))
        by_shape += bool(batch.applications[0].feature_names)
    assert by_shape > 100


def test_a_new_shape_is_learnt_when_the_producer_changes():
    decode = having_seen(application(1))
    changed = application(1, model="card") | {"features": {"age": 30, "home": None}}
    assert decode(changed).applications[0].feature_names is None
    decode(*[changed] * MESSAGES_TO_LEARN_FROM)
    [read] = decode(changed).applications
    assert (read.model, read.feature_names, read.features) == ("card", ("age", "home"), (30, None))


def test_many_keys_are_learnt_again_when_they_come_in_another_order():
    names = [f"input_{number}" for number in range(100)]
    decode = having_seen(application(1, features=dict.fromkeys(names, 1)))
    turned = application(1, features=dict.fromkeys(reversed(names), 1))
    decode(*[turned] * 2 * MESSAGES_TO_LEARN_FROM)
    assert decode(turned).applications[0].feature_names == tuple(reversed(names))


def test_the_default_model_is_part_of_a_shape():
    message = {name: value for name, value in application(1).items() if name != "model"}
    decode = having_seen(message, default_model="card")
    [read] = decode(message).applications
    assert (read.model, read.features) == ("card", (20_000, "rent"))
    assert decode(application(1)).applications[0].model == "loan"


@pytest.mark.parametrize("name", ["account-{}", "x" * 30_000], ids=["data", "huge"])
def test_nothing_is_learnt_from_names_that_are_data_or_are_huge(name):
    sent = [
        application(number) | {"features": {"income": 1, name.format(number): 2}}
        for number in range(MESSAGES_TO_LEARN_FROM)
    ]
    decode = decoder()
    decode(*sent)
    assert decode(sent[0]).applications[0].feature_names is None


def test_a_name_that_no_struct_can_have_is_still_read():
    message = application(1) | {"features": {'a "b"': 1, "income": 2}}
    batch = having_seen(message)(message)
    assert codes(batch) == [None]
    assert batch.applications[0].feature_dict() == message["features"]


@pytest.mark.parametrize(
    "names", [("home", "income"), ("INCOME ", "x", "Home"), ("income", "Income"), ("x", "y")]
)
def test_rows_score_as_their_dicts_do(names):
    values = [ABSENT, None, 1, 40_000.5, "40000", "own", "castle", "", True, 10**40, [1]]
    rng = random.Random(5)
    rows = FeatureRows(names, [tuple(rng.choices(values, k=len(names))) for _ in range(400)])
    model = card()
    by_row = model.score_records(rows)
    by_name = model.score_records(list(rows))
    assert model.encode(by_row) == model.encode(by_name)
    assert {row: error.args for row, error in by_row.errors.items()} == {
        row: error.args for row, error in by_name.errors.items()
    }
