import json
import math
import random
import struct
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib.resources import files

import pytest
from confluent_kafka.schema_registry import (
    SchemaReference,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from scorestream.errors import Outage, ScorestreamError
from scorestream_worker.messages.codec import Decoder, Encoder
from scorestream_worker.messages.schema_registry import framing, proto_files
from scorestream_worker.messages.settings import MessageOptions, MessageSettings
from scorestream_worker.settings import Topics
from tests.support.cards import application, card
from tests.support.producers import (
    FEATURES,
    avro,
    client,
    codes,
    context_in,
    decoder,
    envelope,
    protobuf,
    record,
)
from tests.support.schema_registry import running_registry

ANY_OBJECT = (
    '{"$schema": "http://json-schema.org/draft-07/schema#", "title": "A", "type": "object"}'
)
NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
DECISION = {
    "event_id": "e1",
    "application_id": "A1",
    "model": "loan",
    "version": 3,
    "decided_at": "2027-01-04T12:00:00.000001Z",
    "score": 530,
    "raw_score": 530.0,
    "bad_probability": None,
    "grade": None,
    "outcome": "decline",
    "reasons": [
        {"code": "rule", "text": None, "points": None},
        {"code": "income", "text": "Höhe", "points": 0.0},
    ],
    "decided_by": "model",
    "offer": {"limit": 21_000, "product": "gold", "secured": False, "fee": None},
    "cards": {"fraud": {"score": 31, "outcome": "approve"}},
}
OVERRIDDEN_DEAD_LETTER = {
    **dict.fromkeys(DECISION),
    **{name: DECISION[name] for name in ("event_id", "application_id", "decided_at")},
    "outcome": "withdrawn",
    "decided_by": "underwriter",
}


def with_features(**features):
    return application(1) | {"features": features}


def features(batch):
    assert not batch.unreadable
    return [each.features for each in batch.applications]


def in_every_format(registry):
    json_schema = JSONSerializer(ANY_OBJECT, client(registry))
    return [
        avro(registry)(application(1)),
        json.dumps(application(1)).encode(),
        json_schema(application(1), context_in(registry, "other")),
        protobuf(registry)(application(1)),
    ]


def test_every_format_may_share_a_topic(registry):
    found = features(decoder(registry)(*in_every_format(registry)))
    assert [(each["income"], each["home"]) for each in found] == [(20_000, "rent")] * 4


def test_each_schema_is_fetched_once(stand_in):
    payloads = in_every_format(stand_in)
    decode = decoder(stand_in)
    found = features(decode(*payloads))
    stand_in.failure = 503
    assert features(decode(*payloads)) == found


def test_an_id_means_the_schema_of_the_topics_own_context(stand_in):
    elsewhere = avro(stand_in, envelope(record("Features", debt="double")))
    in_default_context = elsewhere(with_features(debt=1))
    ours = avro(stand_in, envelope(record("Features", income="double")))(with_features(income=7))
    stand_in.contexts["applications-value"] = {1: 2}

    batch = decoder(stand_in)(in_default_context[:5] + ours[5:])

    assert features(batch) == [{"income": 7}]


def test_a_guid_is_a_dead_letter_and_no_outage_where_the_registry_has_none(registry):
    assert codes(decoder(registry)(b"\1" + b"garbage, by chance long enough")) == ["unknown_schema"]


def test_proto_text_is_read_with_its_references_and_built_in_imports(registry):
    features_file = 'syntax = "proto3"; message Features { optional double income = 1; }'
    registry.register("features", features_file, "PROTOBUF")
    text = """syntax = "proto3";
        import "features.proto"; import "google/protobuf/timestamp.proto";
        message Applied { string event_id = 1; string application_id = 2; Features features = 3;
                          google.protobuf.Timestamp submitted_at = 4; }"""
    uses = [{"name": "features.proto", "subject": registry.prefix + "features", "version": 1}]
    frame = b"\0" + registry.register("applied", text, "PROTOBUF", uses).to_bytes(4)
    body = b"\x0a\1e\x12\1A\x1a\x09\x09" + struct.pack("<d", 7)

    batch = decoder(registry, "loan")(frame + b"\0" + body, frame + body)

    assert features(batch) == [{"income": 7}] * 2


def test_each_avro_message_is_read_with_its_own_writers_schema(registry):
    later = record("Features", channel="string", income="long")
    payloads = [
        avro(registry)(with_features(income=None, home="own")),
        avro(registry, envelope(later))(with_features(channel="web", income=7)),
    ]
    assert features(decoder(registry)(*payloads)) == [
        {"income": None, "home": "own"},
        {"channel": "web", "income": 7},
    ]


@pytest.mark.parametrize("as_union", [False, True])
def test_avro_references_are_followed_to_any_depth(registry, as_union):
    registry.register("home", {"type": "enum", "name": "bank.Home", "symbols": ["rent", "own"]})
    uses = [{"name": "bank.Home", "subject": registry.prefix + "home", "version": 1}]
    registry.register("features", record("bank.Features", home="bank.Home"), references=uses)
    references = [SchemaReference("bank.Features", registry.prefix + "features", 1)]
    schema = envelope("bank.Features")
    write = avro(registry, ["null", schema] if as_union else schema, references)

    assert features(decoder(registry)(write(with_features(home="own")))) == [{"home": "own"}]


def test_avro_values_arrive_as_the_json_that_their_sender_would_write(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    day = {"type": "int", "logicalType": "date"}
    kinds = record("F", ratio=["null", "float"], money=money, born=day, unknown="double")
    schema = envelope(kinds)
    when = {"type": "long", "logicalType": "timestamp-millis"}
    schema["fields"].append({"name": "submitted_at", "type": when})
    sent = with_features(ratio=0.1, money=Decimal("12.30"), born=date(1990, 2, 1), unknown=math.nan)

    batch = decoder(registry)(avro(registry, schema)(sent | {"submitted_at": NOON}))

    assert features(batch) == [{"ratio": 0.1, "money": 12.3, "born": "1990-02-01", "unknown": None}]
    assert batch.applications[0].submitted_at == NOON


@pytest.mark.parametrize("writer", [avro, protobuf])
@pytest.mark.parametrize("income", [math.inf, -math.inf])
def test_an_infinite_value_is_refused_and_not_scored_as_missing(registry, writer, income):
    batch = decoder(registry)(writer(registry)(application(1, income=income)))
    assert card().score_records(features(batch)).errors[0].code == "invalid_value"


def test_protobuf_keeps_zeros_and_tells_them_from_what_is_unset(registry):
    write = protobuf(registry)
    full = with_features(
        income=0, home="own", late_payments=2**60, ratio=0.1, age={}, extra={"a": 1}, debts={"x": 2}
    )

    batch = decoder(registry)(write(with_features()), write(full | {"submitted_at": NOON}))

    unset = {"income": None, "home": "rent", "late_payments": 0, "ratio": 0, "age": None}
    assert features(batch) == [
        unset | {"extra": None, "partners": [], "debts": {}},
        full["features"] | {"age": 0, "partners": []},
    ]
    assert [each.submitted_at for each in batch.applications] == [None, NOON]


def test_a_schema_id_in_a_header_is_kept_with_the_bytes(stand_in):
    context = SerializationContext("applications", "value", [])
    write = avro(stand_in, context=context, **{"schema.id.serializer": header_schema_id_serializer})
    decode = decoder(stand_in)

    batch = decode(write(application(1)), headers=[context.headers])

    assert features(batch) == features(decode(*batch.origin.payloads))
    assert features(batch) == [{"income": 20_000, "home": "rent"}]


def test_json_with_its_schema_id_in_a_header_needs_no_registry():
    headers = [[("__value_schema_id", b"\1" + bytes(16))]]
    assert codes(decoder()(application(1), headers=headers)) == [None]


@pytest.mark.parametrize("status", [404, 429, 500, 503, 200])
def test_a_failing_registry_is_an_outage_and_makes_no_dead_letter(stand_in, status):
    payload, decode = avro(stand_in)(application(1)), decoder(stand_in)
    stand_in.failure = status
    with pytest.raises(Outage, match="Schema Registry failed while fetching schema 1"):
        decode(payload)
    stand_in.failure = None
    assert codes(decode(payload)) == [None]


def test_a_registry_that_is_gone_is_an_outage():
    with running_registry() as registry:
        payload, decode = avro(registry)(application(1)), decoder(registry)
    with pytest.raises(Outage, match="ConnectError"):
        decode(payload)


def test_bytes_that_cannot_be_read_are_dead_letters_beside_good_ones(registry):
    good = avro(registry)(application(1))
    batch = decoder(registry)(good[:-2], good + b"x", b"\0\0\1\0\x63abc", b"\0\0", None, good)
    malformed = "malformed_message"
    assert codes(batch) == [
        malformed,
        malformed,
        "unknown_schema",
        malformed,
        "empty_message",
        None,
    ]


def test_a_frame_with_nothing_after_it_is_malformed_and_no_tombstone(registry):
    frame = b"\0" + registry.register("applications-value", ANY_OBJECT, "JSON").to_bytes(4)
    assert codes(decoder(registry)(frame, b"")) == ["malformed_message", "empty_message"]


def test_a_flood_of_unknown_ids_makes_few_requests_and_hides_no_new_writer(stand_in):
    ids = random.Random(0).sample(range(100, 2**31), 2000)
    flood = [b"\0" + id.to_bytes(4) + b"poison" for id in ids]
    good, decode = avro(stand_in)(application(1)), decoder(stand_in)
    stand_in.requests.clear()

    assert codes(decode(*flood, good)) == ["unknown_schema"] * 2000 + [None]
    assert len(stand_in.requests) == 1 + 10


def test_an_unknown_id_is_remembered_but_not_for_ever(stand_in, monkeypatch):
    payload = avro(stand_in)(application(1))
    schemas, stand_in.schemas, stand_in.requests = stand_in.schemas, [], []
    decode = decoder(stand_in)
    assert codes(decode(payload)) == codes(decode(payload)) == ["unknown_schema"]
    assert stand_in.requests.count("/schemas/ids/1") == 1

    stand_in.schemas, later = schemas, framing.time.monotonic() + 6
    monkeypatch.setattr(framing.time, "monotonic", lambda: later)
    assert codes(decode(payload)) == [None]


@pytest.mark.parametrize(
    ("schema", "more", "cause"),
    [
        (record("Node", next=["null", "Node"]), {}, "Node contains itself"),
        (record("R", all={"type": "array", "items": "null"}), {}, "take no bytes"),
        (record("R", all={"type": "array", "items": record("Empty")}), {}, "take no bytes"),
        (record("R", other="Undefined"), {}, "cannot be parsed"),
        (FEATURES, {"ruleSet": {"domainRules": [{"name": "pii", "type": "ENCRYPT"}]}}, "encrypt"),
    ],
)
def test_a_schema_that_is_unsafe_to_read_is_refused_by_name(stand_in, schema, more, cause):
    id = stand_in.register("theirs", schema, **more)
    error = decoder(stand_in)(b"\0" + id.to_bytes(4) + b"\xfe" * 8 + b"\x7f").unreadable[0]
    assert error.code == "unsupported_schema"
    assert cause in error.message


def test_without_a_registry_a_framed_message_names_the_setting(registry):
    error = decoder()(avro(registry)(application(1))).unreadable[0]
    assert "SCORESTREAM_SCHEMA_REGISTRY_URL" in error.message


def published(registry, output, message=DECISION):
    settings = MessageSettings(MessageOptions(output=output), {"url": registry.url})
    pairs = [("A1", json.dumps(message).encode()), ("A2", None)]
    (_, value), (_, nothing) = Encoder(settings, Topics(registry.prefix)).encode("decisions", pairs)
    assert nothing is None
    return value


@pytest.mark.parametrize("decision", [DECISION, DECISION | {"reasons": []}, OVERRIDDEN_DEAD_LETTER])
def test_confluents_deserializers_read_our_decisions(registry, decision):
    context = context_in(registry, "decisions")
    read = AvroDeserializer(client(registry))(published(registry, "avro", decision), context)
    assert read == decision | {"decided_at": NOON.replace(microsecond=1)}

    registry.prefix += "json-"
    read = JSONDeserializer(None, schema_registry_client=client(registry))
    assert read(published(registry, "json-schema", decision), context) == decision


def test_a_protobuf_decision_leaves_null_unset_and_keeps_zero(registry):
    value = published(registry, "protobuf")
    registered = client(registry).get_latest_version(registry.prefix + "decisions-value")
    _, pool = proto_files.load(registered.schema.schema_str, {})
    kind = GetMessageClass(pool.FindMessageTypeByName("scorestream.Decision"))

    read = json_format.MessageToDict(kind.FromString(value[6:]), preserving_proto_field_name=True)

    assert value[:6] == b"\0" + registered.schema_id.to_bytes(4) + b"\0"
    expected = {name: each for name, each in DECISION.items() if each is not None}
    terms = {"limit": {"number": 21_000}, "product": {"text": "gold"}, "secured": {"flag": False}}
    reasons = [{"code": "rule"}, DECISION["reasons"][1]]
    assert read == expected | {"reasons": reasons, "offer": terms | {"fee": {}}}


def test_the_three_published_schemas_have_the_same_members_in_the_same_order():
    for name in ("decision", "dead-letter"):
        text = {
            suffix: (files("scorestream.worker") / "schemas" / f"{name}.{suffix}").read_text()
            for suffix in ("schema.json", "avsc", "proto")
        }
        members = list(json.loads(text["schema.json"])["properties"])
        proto_fields = proto_files.load(text["proto"], {})[0].message_type[0].field
        assert [field["name"] for field in json.loads(text["avsc"])["fields"]] == members
        assert [(field.number, field.name) for field in proto_fields] == list(enumerate(members, 1))


@pytest.mark.parametrize("output", ["avro", "protobuf"])
def test_a_login_that_may_only_read_is_enough_once_our_schemas_are_there(stand_in, output):
    first = published(stand_in, output, OVERRIDDEN_DEAD_LETTER)
    stand_in.read_only = True
    assert published(stand_in, output, OVERRIDDEN_DEAD_LETTER) == first


def test_a_subject_with_another_schema_stops_start_up(stand_in):
    published(stand_in, "avro")
    with pytest.raises(
        ScorestreamError, match=r"decisions-value \(HTTP 409\).*\[messages\] output"
    ):
        published(stand_in, "protobuf")


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"basic.auth.user.info": "worker:hunter2"}, "check .* basic.auth.user.info"),
        ({"basic.auth.user.info": "hunter2"}, "must be in the form"),
        ({"url": "worker:hunter2@127.0.0.1"}, "must hold no login"),
        ({"url": "", "basic.auth.user.info": "worker:hunter2"}, "set SCORESTREAM_SCHEMA_REG"),
        ({"pasword": "hunter2"}, "Unrecognized properties: pasword"),
    ],
)
def test_wrong_registry_settings_name_the_fix_and_not_the_secret(stand_in, settings, fix):
    stand_in.login = "worker:right"
    with pytest.raises(ScorestreamError, match=fix) as refusal:
        Decoder(MessageSettings(registry={"url": stand_in.url} | settings), None)
    assert "hunter2" not in str(refusal.value)
    assert not isinstance(refusal.value, Outage)
