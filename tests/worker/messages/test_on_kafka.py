"""Formats, mappings, headers and `submit`, through a real worker."""

import json
from importlib.resources import files

import jsonschema
from confluent_kafka.schema_registry.avro import AvroDeserializer

from scorestream_worker.messages.headers import PassedHeaders
from tests.support.cards import application
from tests.support.estate import wait_until
from tests.support.producers import avro, client, context_in, record

SETTINGS = """
[messages]
output = "avro"
event_id = "id"
application_id = "id"

[messages.inputs]
income = "person.pay"
home = "person.housing"

[worker]
model = "loan"
"""
THEIRS = record(
    "Applied", id="string", person=record("P", pay=["string", "long"], housing="string")
)
TRACE = ("traceparent", b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")


def validate(name, messages):
    schema = json.loads((files("scorestream.worker") / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    assert messages
    for message in messages:
        jsonschema.validate(message, schema)
        assert name == "application" or {*schema["required"]} <= {*message} <= {
            *schema["properties"]
        }


def test_a_worker_speaks_the_lenders_avro_through_a_registry_outage(lender, stand_in):
    (lender.folder / "scorestream.toml").write_text(SETTINGS)
    (lender.folder / "rows.csv").write_text("application_id,income,home\nA3,50000,own\n")
    lender.settings["SCORESTREAM_SCHEMA_REGISTRY_URL"] = stand_in.url
    write = avro(stand_in, THEIRS)
    pays = {"A1": 20_000, "A2": "much"}
    payloads = [write({"id": id, "person": {"pay": pays[id], "housing": "rent"}}) for id in pays]

    with lender.worker() as worker:
        wait_until(lambda: "assigned" in worker.log.read_text())
        stand_in.failure = 503
        lender.send(payloads)
        wait_until(lambda: "Schema Registry failed" in worker.log.read_text())
        assert lender.count() == lender.count("dead_letters") == 0
        stand_in.failure = None
        lender.command("submit", "loan", "rows.csv", role="worker")
        wait_until(lambda: lender.count() == 2)

    read = AvroDeserializer(client(stand_in))
    decisions = [read(each.value(), context_in(stand_in)) for each in lender.messages("decisions")]
    assert [(d["application_id"], d["score"]) for d in decisions] == [("A1", 530), ("A3", 590)]
    (letter,) = [
        read(each.value(), context_in(stand_in)) for each in lender.messages("dead_letters")
    ]
    assert (letter["application_id"], letter["error"]["field"]) == ("A2", "income")
    stored = lender.sql("SELECT inputs FROM audit_log WHERE application_id = 'A1'")
    assert stored == [({"income": 20_000, "home": "rent"},)]


def test_answers_carry_trace_headers_and_fit_the_published_schemas(lender):
    correlation = ("X-Correlation-ID", b"c-17")
    others = [("authorization", b"Bearer 1"), ("tracestate", b"x" * 900_000)]
    full = application(1, applicant_id="P1", language="es", credit_report={"bureau": "B"})
    lender.send([full, application(2, income="much")], headers=[TRACE, *others, correlation])
    lender.send([application(3), b"not JSON"])
    lender.send([application(4)], headers=[(b"\xff", b"a name that is not UTF-8")])
    lender.send([full], headers=[("correlation_id", None)])

    lender.drain()

    decisions, letters = lender.messages("decisions"), lender.messages("dead_letters")
    repeat = [("correlation_id", None)]
    assert [each.headers() for each in decisions] == [[TRACE, correlation], None, None, repeat]
    assert [each.headers() for each in letters] == [[TRACE, correlation], None]
    validate("application", [full, application(3)])
    validate("decision", [json.loads(each.value()) for each in decisions])
    validate("dead-letter", [json.loads(each.value()) for each in letters])


def test_many_small_headers_are_bounded_too():
    passed = PassedHeaders("*").of([("__value_schema_id", b"1"), *[("k", b"vvv")] * 100_000])
    assert passed == [("k", b"vvv")] * (2048 // 8)
