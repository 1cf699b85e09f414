import json
from datetime import UTC, datetime

import pytest

from scorestream.errors import ScorestreamError
from tests.support.cards import application
from tests.support.producers import codes, decoder

NESTED = {
    "event_id": "meta.id",
    "application_id": "loan.number",
    "model": "loan.product",
    "inputs": {"income": "people.0.pay.yearly", "home": "/address/kind.of"},
}


def event(**changes):
    return {
        "meta": {"id": "e1"},
        "loan": {"number": 17, "product": "loan"},
        "people": [{"pay": {"yearly": 20_000}}],
        "address": {"kind.of": "rent"},
    } | changes


def test_ids_and_inputs_are_read_from_a_nested_event():
    (read,) = decoder(**NESTED)(event()).applications
    assert (read.event_id, read.application_id, read.model) == ("e1", "17", "loan")
    assert read.features == {"income": 20_000, "home": "rent"}


def test_a_flat_event_is_its_own_features():
    flat = {"id": "A1", "model": "loan", "home": "own", "pay": 5, "income": "something else"}
    decode = decoder(event_id="id", application_id="id", features=".", inputs={"income": "pay"})

    read, unpaid = decode(flat, {k: v for k, v in flat.items() if k != "pay"}).applications

    assert (read.event_id, read.application_id) == ("A1", "A1")
    assert (read.features["home"], read.features["income"]) == ("own", 5)
    assert "income" not in unpaid.features


@pytest.mark.parametrize("people", [None, [], [{}], [{"pay": None}], [{"pay": {}}]])
def test_an_input_under_an_absent_parent_is_missing(people):
    batch = decoder(**NESTED)(event(people=people))
    assert codes(batch) == [None]
    assert batch.applications[0].features.get("income") is None


def test_a_path_that_never_matches_is_not_reported_as_a_field_that_was_sent():
    batch = decoder(**NESTED)(event(people=None, address=None))
    assert batch.applications[0].features == {}


@pytest.mark.parametrize("people", ["Ada", [{"pay": 20_000}], [{"pay": [20_000]}]])
def test_a_changed_shape_is_a_dead_letter_that_keeps_its_ids(people):
    batch = decoder(**NESTED)(event(people=people))
    assert (batch.unreadable[0].code, batch.unreadable[0].field) == ("invalid_field", "income")
    assert batch.applications[0].application_id == "17"


def test_an_absent_features_object_is_a_dead_letter():
    error = decoder(**NESTED, features="applicant")(event()).unreadable[0]
    assert (error.code, error.field) == ("missing_field", "features")


def test_a_malformed_event_keeps_its_mapped_ids():
    repeated = json.dumps(event())[:-1].encode() + b', "people": []}'
    batch = decoder(**NESTED)(repeated)
    assert (codes(batch), batch.applications[0].event_id) == (["malformed_message"], "e1")


@pytest.mark.parametrize("sent", [1_799_064_000, 1_799_064_000_000, "2027-01-04T13:00:00+01:00"])
def test_a_time_may_be_text_seconds_or_milliseconds(sent):
    (read,) = decoder(submitted_at="at")(application(1, at=sent)).applications
    assert read.submitted_at == datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize("path", ["a..b", "people[*].pay", "", "."])
def test_a_path_that_names_no_one_place_is_refused_at_start(path):
    with pytest.raises(ScorestreamError, match=r"\[messages\]"):
        decoder(inputs={"income": path})


def test_an_event_that_does_not_fit_keeps_what_a_notice_needs():
    decode = decoder(**NESTED, credit_report="bureau", submitted_at="meta.sent")
    meta = {"sent": "2027-01-04T09:30:00Z"}

    batch = decode(event(meta=meta, bureau={"bureau": "Example Bureau"}))

    (read,) = batch.applications
    assert batch.unreadable[0].field == "event_id"
    assert read.credit_report == {"bureau": "Example Bureau"}
    assert read.submitted_at == datetime(2027, 1, 4, 9, 30, tzinfo=UTC)
