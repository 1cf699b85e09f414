"""What a producer writes with a model's schema is an application that the model can score."""

import io
import json
import subprocess
import sys

import fastavro
import jsonschema
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from scorestream.errors import ScorestreamError
from scorestream_worker.messages.decoding import ApplicationReader
from scorestream_worker.messages.model_schemas import schema_text
from tests.support.cards import card, pmml
from tests.support.report_commands import invoke

REPORT = {
    "bureau": {"name": "Example Bureau"},
    "score": 612,
    "score_range": {"min": 300, "max": 850},
}
SENT = {
    "event_id": "e1",
    "application_id": "A1",
    "features": {"home": "own"},
    "applicants": [{"applicant_id": "P1", "credit_report": [REPORT]}],
}


def through_json_schema(schema, _folder):
    jsonschema.validate(SENT, json.loads(schema))
    return SENT


def through_avro(schema, _folder):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, json.loads(schema), SENT)
    return fastavro.schemaless_reader(io.BytesIO(stream.getvalue()), json.loads(schema))


def through_protobuf(schema, folder):
    (folder / "a.proto").write_text(schema)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_out=a.bin"]
    subprocess.run([*protoc, "a.proto"], cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString((folder / "a.bin").read_bytes()).file[0])
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("scorestream.Application"))
    return json_format.MessageToDict(
        json_format.ParseDict(SENT, kind()),
        always_print_fields_with_no_presence=True,
        preserving_proto_field_name=True,
    )


@pytest.mark.parametrize(
    ("format", "through"),
    [("json-schema", through_json_schema), ("avro", through_avro), ("proto", through_protobuf)],
)
def test_an_input_that_is_left_out_arrives_as_missing(tmp_path, format, through):
    (tmp_path / "card.pmml").write_bytes(pmml())
    schema = invoke("model", "schema", tmp_path / "card.pmml", "--format", format).stdout
    received = json.dumps(through(schema, tmp_path)).encode()
    decoded = ApplicationReader(default_model="loan").read([received])
    [application] = decoded.applications
    assert (decoded.unreadable, application.problem()) == ({}, None)
    assert card().score(application.features).score == 545
    assert application.applicants[0].credit_report[0]["score"] == 612


def test_a_protobuf_feature_keeps_its_number_in_other_versions():
    first, second = (schema_text("loan", card(income=name), "proto") for name in ("income", "pay"))
    assert [line.split()[2] for line in first.splitlines() if line not in second] == ["income"]


def test_a_name_that_avro_cannot_hold_is_refused():
    with pytest.raises(ScorestreamError, match="'annual income': use --format json-schema"):
        schema_text("loan", card(income="annual income"), "avro")
