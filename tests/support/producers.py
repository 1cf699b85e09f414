"""A lender's producers. They write with confluent-kafka's own serializers."""

import json

import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from scorestream_registry.audit.origins import KafkaOrigin
from scorestream_worker.messages.codec import Decoder
from scorestream_worker.messages.settings import MessageOptions, MessageSettings


def context_in(registry, topic="applications"):
    return SerializationContext(registry.prefix + topic, "value")


def client(registry):
    return SchemaRegistryClient({"url": registry.url})


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def envelope(features):
    ids = dict.fromkeys(("event_id", "application_id", "model"), "string")
    return record("Application", **ids, features=features)


FEATURES = record("Features", income=["null", "double"], home="string")


def avro(registry, schema=None, references=(), context=None, **settings):
    text = Schema(json.dumps(schema or envelope(FEATURES)), "AVRO", list(references))
    serializer = AvroSerializer(client(registry), text, conf=settings)
    return lambda message: serializer(message, context or context_in(registry))


_APPLICANT = """
name: "lender/applicant.proto" package: "lender" syntax: "proto3"
dependency: ["google/protobuf/wrappers.proto", "google/protobuf/struct.proto"]
enum_type { name: "Home" value { name: "rent" number: 0 } value { name: "own" number: 1 } }
message_type {
  name: "Applicant"
  field { name: "income" number: 1 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true }
  field { name: "home" number: 2 type: TYPE_ENUM type_name: ".lender.Home" }
  field { name: "late_payments" number: 3 type: TYPE_INT64 }
  field { name: "ratio" number: 4 type: TYPE_FLOAT }
  field { name: "age" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Int64Value" }
  field { name: "extra" number: 6 type: TYPE_MESSAGE type_name: ".google.protobuf.Struct" }
  field { name: "partners" number: 7 label: LABEL_REPEATED type_name: ".lender.Applicant" }
  field { name: "debts" number: 8 label: LABEL_REPEATED type_name: ".lender.Applicant.DebtsEntry" }
  nested_type {
    name: "DebtsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_INT32 }
  }
  oneof_decl { name: "_income" }
}"""
_EVENTS = """
name: "lender/events.proto" package: "lender" syntax: "proto3"
dependency: ["lender/applicant.proto", "google/protobuf/timestamp.proto"]
message_type { name: "Other" }
message_type {
  name: "Events"
  nested_type {
    name: "Applied"
    field { name: "event_id" number: 1 type: TYPE_STRING }
    field { name: "application_id" number: 2 type: TYPE_STRING }
    field { name: "model" number: 3 type: TYPE_STRING }
    field { name: "features" number: 4 type: TYPE_MESSAGE type_name: ".lender.Applicant" }
    field { name: "submitted_at" number: 5 type_name: ".google.protobuf.Timestamp" }
  }
}"""


def protobuf(registry):
    """Its message is nested in the file's second, and uses a type from another file."""
    pool = DescriptorPool()
    for module in (struct_pb2, timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in (_APPLICANT, _EVENTS):
        pool.Add(text_format.Parse(text, FileDescriptorProto()))
    kind = GetMessageClass(pool.FindMessageTypeByName("lender.Events.Applied"))
    serializer = ProtobufSerializer(kind, client(registry))
    return lambda message: serializer(kind(**message), context_in(registry, "protobuf"))


def decoder(registry=None, default_model=None, **options):
    """A function from messages, as dicts or bytes, to the worker's batch."""
    client_settings = {"url": registry.url} if registry else {}
    settings = MessageSettings(msgspec.convert(options, MessageOptions), client_settings)
    decode = Decoder(settings, default_model).decode

    def batch(*messages, headers=()):
        payloads = [json.dumps(m).encode() if isinstance(m, dict) else m for m in messages]
        zeros = [0] * len(payloads)
        return decode(KafkaOrigin("group", "applications", zeros, zeros, zeros, payloads, headers))

    return batch


def codes(batch):
    errors = map(batch.unreadable.get, range(len(batch.applications)))
    return [error and error.code for error in errors]
