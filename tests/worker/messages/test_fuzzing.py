"""Whatever the bytes, the decoder gives an application that can be stored, or a clear error."""

import json
import random

import msgspec
import pytest

from scorestream_worker.messages.strict_json import parse_block, parse_object
from tests.support.cards import application, card
from tests.support.producers import avro, codes, decoder, protobuf

VALUE = "Zq7Private"
CODES = {
    *("empty_message", "too_large", "too_deep", "malformed_message"),
    *("missing_field", "invalid_field", "unknown_schema"),
}
PIECES = [
    *(b"\0", b"\xff", b"\\u0000", b"\\ud800", b"\\u003a", b'"', b"\\", b":", b",", b"{", b"]"),
    *(b"null", b"true", b"1e999", b"9" * 31, b"9" * 5000, b"NaN", b"[" * 3000, b'"home":1,'),
    *(b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", b"\x3a\xff\x01" * 200, b"\xef\xbb\xbf"),
]
VALUES = [None, True, 0, -1.5, 10**400, "", " ", "x" * 4000, "\0", [], {}, [[{}]], {VALUE: [1]}]


def damaged(payload, rng):
    data = bytearray(payload)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data) + 1)
        new = rng.choice([rng.choice(PIECES), rng.randbytes(1), b"", data[rng.randrange(50) : at]])
        data[at : at + rng.choice([0, 1, 1, 8, 10_000])] = new
    return bytes(data)


def reshaped(message, rng):
    message = json.loads(json.dumps(message))
    parent = rng.choice([message, message["features"]])
    names = [*parent, "submitted_at", "credit_report", "applicant_id", "language", "applicants"]
    parent[rng.choice(names)] = rng.choice(VALUES)
    return json.dumps(message).encode()


def check(batch):
    read = [each for place, each in enumerate(batch.applications) if place not in batch.unreadable]
    assert read
    assert batch.unreadable
    for error in batch.unreadable.values():
        assert error.code in CODES
        assert 0 < len(error.message) < 400
        assert "\0" not in f"{error.field}{error.message}"
    for each in batch.applications:
        ids = each.event_id + each.application_id + each.model + (each.applicant_id or "")
        assert b"\0" not in ids.encode()
        assert len(ids) <= 800
    features = [each.feature_dict() for each in read]
    stored = msgspec.json.encode(features)
    assert b"\\u0000" not in stored.replace(b"\\\\", b"")
    assert msgspec.json.decode(stored) == features
    errors = [*card().score_records(features).errors.values(), *batch.unreadable.values()]
    # Damage may turn a value into a key, which an error may then name.
    assert not [error for error in errors if VALUE in error.message.replace(error.field or "", "")]


@pytest.mark.parametrize("mapping", [{}, {"event_id": "event_id", "inputs": {"a": "features.b.0"}}])
def test_damaged_and_reshaped_json(mapping):
    rng, message = random.Random(1), application(1, home=VALUE, submitted_at="2027-01-04")
    payloads = [damaged(json.dumps(message).encode(), rng) for _ in range(6000)]
    payloads += [reshaped(message, rng) for _ in range(2000)]
    check(decoder(**mapping)(*payloads))


@pytest.mark.parametrize(("writer", "home"), [(avro, VALUE), (protobuf, "own")])
def test_damaged_binary_messages(registry, writer, home):
    rng, payload = random.Random(2), writer(registry)(application(1, home=home))
    check(decoder(registry)(*(payload[:5] + damaged(payload[5:], rng) for _ in range(6000))))


def test_protobuf_nested_without_end_is_a_dead_letter(registry):
    applicant = {}
    for _ in range(40):
        applicant = {"partners": [applicant]}
    payload = protobuf(registry)(application(1) | {"features": applicant})
    assert codes(decoder(registry)(payload)) == ["too_deep"]


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        (b',"x":' + b"[" * 31 + b"]" * 31, None),
        (b',"x":' + b"[" * 32 + b"]" * 32, "too_deep"),
        (b',"x":' + b"[" * 100_000 + b"]" * 100_000, "too_deep"),
        (b',"x":"' + b"a" * 262_144 + b'"', "too_large"),
        (b',"model":"other"', "malformed_message"),
        (b',"\\u006dodel":"other"', "malformed_message"),
        (b',"x":"\\u0000"', "malformed_message"),
        (b',"x":"\xff"', "malformed_message"),
        (b',"x":1e999', "malformed_message"),
    ],
    ids=range(9),
)
def test_the_limits_hold_even_in_a_member_that_is_ignored(tail, code):
    assert codes(decoder()(json.dumps(application(1)).encode()[:-1] + tail + b"}")) == [code]


def test_a_key_that_may_be_data_is_never_named():
    accounts = b',"accounts":{"%b":1,"%b":2}}' % (VALUE.encode(), VALUE.encode())
    error = decoder()(json.dumps(application(1)).encode()[:-1] + accounts).unreadable[0]
    assert (error.field, error.message) == ("accounts", "a key is repeated at accounts")


def test_a_byte_order_mark_is_ignored():
    assert codes(decoder()(json.dumps(application(1)).encode("utf-8-sig"))) == [None]


def test_a_block_is_read_as_its_messages_would_be_one_at_a_time():
    rng = random.Random(3)
    report = {"bureau": "B: C", "score_range": [300, 850], "factors": [{"text": "é"}]}
    good = json.dumps(application(1, credit_report=report, submitted_at="2027-01-04T09:30:00Z"))
    repeats = [('"text"', '"text": 1, "text"'), ('"bureau"', '"bureau"\n:1,"\\u0062ureau"')]
    deep = [("300", "[" * n + "{}" + "]" * n) for n in range(25, 32)]
    odd = [good.replace(*change).encode() for change in repeats + deep]
    vouched = 0
    for payload in odd + [damaged(good.encode(), rng) for _ in range(4000)]:
        if block := parse_block([good.encode(), payload]):
            vouched += 1
            assert block.documents[1] == parse_object(payload)
    assert vouched > 100
    assert parse_block([good.encode()] * 100)
