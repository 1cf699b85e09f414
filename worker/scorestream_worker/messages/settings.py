"""What a worker is told about the lender's messages."""

from typing import Any, Literal

import msgspec

ClientSettings = dict[str, Any]
"""A client library's own settings, by their dotted names."""

TRACE_HEADERS = (
    "traceparent",
    "tracestate",
    "b3",
    "x-b3-*",
    "uber-trace-id",
    "x-datadog-*-id",
    "x-datadog-sampling-priority",
    "x-amzn-trace-id",
    "*correlation*id",
    "*request*id",
)


class ApplicantPaths(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[messages.each_applicant]`: where each part lies in an item of the list of applicants."""

    applicant_id: str | None = None
    language: str | None = None
    credit_report: str | None = None


class MessageOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[messages]`. From `event_id` on, each says where in the lender's event something lies."""

    output: Literal["json", "json-schema", "avro", "protobuf"] = "json"
    headers: tuple[str, ...] | str = TRACE_HEADERS
    tombstones: Literal["skip", "dead_letter"] | None = None
    """By default they are skipped only if the mapping reads Debezium's `after`."""
    union_types: tuple[str, ...] = ()
    """Avro types without a namespace whose names wrap values in JSON."""
    decimals: dict[str, int] = {}
    """The scale of each feature that comes as a decimal in base64, with no schema to say so."""
    event_id: str | None = None
    application_id: str | None = None
    model: str | None = None
    applicant_id: str | None = None
    submitted_at: str | None = None
    language: str | None = None
    credit_report: str | None = None
    applicants: str | None = None
    features: str | None = None
    inputs: dict[str, str] = {}
    each_applicant: ApplicantPaths = ApplicantPaths()


class MessageSettings(msgspec.Struct, frozen=True):
    options: MessageOptions = MessageOptions()
    registry: ClientSettings = {}
    """`[schema_registry]`: the client's own keys, some of them secret."""

    def __repr__(self) -> str:
        return f"MessageSettings({self.options})"
