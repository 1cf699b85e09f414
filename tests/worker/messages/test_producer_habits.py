"""What Debezium, CloudEvents, Avro's JSON encoding and Python put into messages."""

import base64
import json
import tomllib

import pytest

from scorestream.scoring import load
from tests.support import DATA
from tests.support.cards import application
from tests.support.producers import codes, decoder

FEATURES = {"income": 20_000, "home": "rent"}


def results(case):
    """For each message of the case: its ids, with its score or dead letter. None if skipped."""
    folder = DATA / "cases" / case
    settings = folder / "scorestream.toml"
    options = tomllib.loads(settings.read_text())["messages"] if settings.exists() else {}
    lines = [json.loads(line) for line in (folder / "messages.jsonl").read_text().splitlines()]
    payloads = [line["value"] and line["value"].encode() for line in lines]
    headers = [[(k, v.encode()) for k, v in line.get("headers", {}).items()] for line in lines]
    batch = decoder(None, "loan", **options)(*payloads, headers=headers)
    model = load(folder / "card.pmml")
    found = []
    for index, each in enumerate(batch.applications):
        scores = model.score_records([each.features])
        error = batch.unreadable.get(index) or scores.errors.get(0)
        result = (each.event_id, each.application_id, error.code if error else scores.score[0])
        found.append(None if index in batch.skipped else result)
    return found


def test_debeziums_decimals_are_numbers_and_its_deletions_are_no_applications():
    assert results("debezium-decimal") == [("1", "1", 570), ("2", "2", 570), None, None]


def test_a_record_under_a_union_wrapper_is_found():
    assert results("avro-json-wrapped-record") == [("u1", "u1", 570), ("u2", "u2", 570)]


def test_producers_habits():
    assert results("producer-habits") == [
        ("ok", "A-ok", 570),
        ("nan", "A-nan", 535),
        ("nanstr", "A-nanstr", "invalid_value"),
        ("double", "A-double", "malformed_message"),
        ("union", "A-union", 570),
        ("unionstr", "A-unionstr", 570),
        ("empty", "A-empty", 555),
        ("bom", "A-bom", 570),
        ("ce-1", "A-ce", 570),
    ]


def test_a_decimal_with_no_schema_is_read_by_its_setting():
    sent = [application(1, income=value) for value in ("RKog", "/w==", None, "45000.00")]
    batch = decoder(decimals={"income": 2})(*sent)
    assert [each.features.get("income") for each in batch.applications[:3]] == [45_000, -0.01, None]
    assert codes(batch) == [None, None, None, "invalid_value"]


@pytest.mark.parametrize(
    ("options", "skipped"),
    [
        ({}, {1}),
        ({"tombstones": "skip"}, {0, 1}),
        ({"features": "after"}, {0, 1}),
        ({"features": "after", "tombstones": "dead_letter"}, {1}),
    ],
)
def test_a_tombstone_is_skipped_only_in_a_feed_of_changes(options, skipped):
    assert decoder(**options)(None, application(1, __deleted="true")).skipped == skipped


@pytest.mark.parametrize(
    "options",
    [{}, {"event_id": "id", "application_id": "data.application_id", "features": "data.features"}],
)
def test_a_structured_cloud_event_is_opened_whether_or_not_it_is_in_base64(options):
    data = {"application_id": "A1", "features": FEATURES}
    encoded = base64.b64encode(json.dumps(data).encode()).decode()
    event = {"specversion": "1.0", "id": "ce-1"}
    sent = [{"data": data}, {"data_base64": encoded}, {"data_base64": "?"}]

    batch = decoder(None, "loan", **options)(*(event | each for each in sent))

    read = [(each.event_id, each.application_id, each.features) for each in batch.applications]
    assert read[:2] == [("ce-1", "A1", FEATURES)] * 2
    assert codes(batch) == [None, None, "invalid_field"]


def test_a_wrapper_with_no_namespace_is_a_dead_letter_until_a_setting_names_it():
    event = application(1, bureau={"Bureau": {"debt": {"long": 5}}})
    inputs = {"debt": "bureau.debt"}
    assert "union_types" in decoder(inputs=inputs)(event).unreadable[0].message
    (read,) = decoder(inputs=inputs, union_types=["Bureau"])(event).applications
    assert read.features == FEATURES | {"debt": 5}


def test_a_path_may_still_go_through_a_wrapper():
    event = application(1, bureau={"bank.Bureau": {"debt": {"long": 5}}})
    (read,) = decoder(inputs={"debt": "/bureau/bank.Bureau/debt/long"})(event).applications
    assert read.features["debt"] == 5


def test_nan_is_changed_only_outside_text_and_infinity_is_not_missing():
    sent = application(1, income=float("-inf"), home='a "NaN" or Infinity')
    (read,) = decoder()(sent).applications
    assert read.features == {"income": "-Infinity", "home": 'a "NaN" or Infinity'}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:-9],
        lambda text: text.replace(b"rent", b"\xff"),
        lambda text: text.replace(b"20000", b"20,000"),
        lambda text: text.replace(b"rent", b"x" * 2_000_000),
        lambda text: text.replace(b'"rent"', b"[" * 100_000),
    ],
)
def test_a_dead_letter_keeps_the_ids_that_come_before_the_damage(spoil):
    batch = decoder()(spoil(json.dumps(application(1)).encode()))
    (read,) = batch.applications
    assert batch.unreadable
    assert (read.event_id, read.application_id) == ("e1", "A1")


def test_an_id_that_may_have_been_cut_short_is_not_kept():
    (read,) = decoder()(b'{"event_id": "e1", "application_id": 12').applications
    assert (read.event_id, read.application_id) == ("e1", "")
