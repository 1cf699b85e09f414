"""A Node service, with kafkajs and its Schema Registry client, on both sides of a worker."""

import json

import pytest

from tests.support.cards import APPROVED, application, lending_policy
from tests.support.node import node_client
from tests.support.producers import FEATURES, envelope

PROTO = """syntax = "proto3";
package lender;
message Applied {
  string event_id = 1; string application_id = 2; string model = 3; Features features = 4;
}
message Features { optional double income = 1; string home = 2; }
"""
JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}


def node(lender, registry, action, purpose, **job):
    return node_client(
        action=action,
        brokers=lender.cluster.client["bootstrap.servers"],
        registry=registry.url,
        topic=lender.cluster.topics.name(purpose),
        **job,
    )


@pytest.mark.parametrize("output", ["protobuf", "avro"])
def test_node_writes_applications_and_reads_their_decisions(lender, registry, output):
    # protobufjs names fields in camel case.
    as_proto = {"eventId": "e3", "applicationId": "A3", "model": "loan"}
    messages = [
        {"type": "AVRO", "schema": json.dumps(envelope(FEATURES)), "value": application(1)},
        {"type": "JSON", "schema": json.dumps(JSON_SCHEMA), "value": application(2, 50_000)},
        {
            "type": "PROTOBUF",
            "schema": PROTO,
            "value": as_proto | {"features": {"income": 50_000, "home": "own"}},
        },
    ]
    sent = node(lender, registry, "produce", "applications", messages=messages)
    assert sent.returncode == 0, sent.stderr
    lender.release("offer", lending_policy())
    lender.send([application(4, model="offer") | {"features": APPROVED}])

    lender.drain(
        env={
            "SCORESTREAM_SCHEMA_REGISTRY_URL": registry.url,
            "SCORESTREAM_MESSAGES_OUTPUT": output,
            "SCORESTREAM_KAFKA_COMPRESSION_TYPE": "gzip",
        }
    )
    read = node(lender, registry, "consume", "decisions", count=4)

    assert read.returncode == 0, read.stderr
    *plain, offered = json.loads(read.stdout)
    assert [(each["score"], each["outcome"]) for each in plain] == [
        (530, "decline"),
        (570, "approve"),
        (590, "approve"),
    ]
    assert offered["offer"]["limit"] in (15_000, {"number": 15_000}, {"double": 15_000})
    assert offered["cards"]["fraud"]["outcome"] == "approve"
