"""What a worker is told about the lender's messages."""

from typing import Any, Literal

import msgspec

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


class MessageOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`[messages]`. From `event_id` on, each says where in the lender's event something lies."""

    output: Literal["json", "json-schema", "avro", "protobuf"] = "json"
    headers: tuple[str, ...] | str = TRACE_HEADERS
    event_id: str | None = None
    application_id: str | None = None
    model: str | None = None
    applicant_id: str | None = None
    submitted_at: str | None = None
    language: str | None = None
    credit_report: str | None = None
    features: str | None = None
    inputs: dict[str, str] = {}


class MessageSettings(msgspec.Struct, frozen=True):
    options: MessageOptions = MessageOptions()
    registry: dict[str, Any] = {}
    """`[schema_registry]`: the client's own keys, some of them secret."""

    def __repr__(self) -> str:
        return f"MessageSettings({self.options})"
