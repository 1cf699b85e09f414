"""Publishing the rows of a table as applications."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import Model
from scorestream.tables import InputTable, Rows, parse_time
from scorestream_registry.audit.origins import Headers
from scorestream_registry.database.session import now
from scorestream_registry.models.deployments import deployments
from scorestream_registry.models.versions import VersionId, load_model, version_states
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.messages.applications import to_applications
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES, SUBMITTED
from scorestream_worker.messages.headers import FORMER_EVENT_ID
from scorestream_worker.messages.schema_registry.values import spell_infinity
from scorestream_worker.messages.strict_json import JsonObject, JsonValue

ID_COLUMNS = ("application_id", "event_id", "applicant_id")
_JSON_COLUMNS = ("credit_report", "applicants")
ENVELOPE_COLUMNS = (*ID_COLUMNS, "submitted_at", "language", *_JSON_COLUMNS)

OnError = Callable[[int, InvalidApplication], object]
"""Takes the line of a row that makes no message, and the cause."""

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class _Message(NamedTuple):
    key: str
    value: bytes
    headers: Headers | None


def receiving_versions(connection: Connection, name: str) -> list[Model]:
    """Return the versions that are live or due, champion first, or else the latest."""
    latest = version_states(connection, name)[-1].version
    unended = deployments(connection, name, unended_at=now(connection))
    numbers = [each.version for each in sorted(unended, key=lambda each: each.role != "champion")]
    return [load_model(connection, VersionId(name, n)) for n in dict.fromkeys(numbers or [latest])]


class Submission:
    """A table's rows as messages for one model, with only the fields that the audit log stores."""

    def __init__(self, name: str, versions: Sequence[Model], table: InputTable) -> None:
        champion = versions[0]
        table.require("application_id")
        if not table.is_json:
            for each in champion.inputs:
                if each.used:
                    table.require(each.name)
        stored = dict.fromkeys(field for version in versions for field in version.stored_fields)
        self._name = name
        self._table = table
        self._champion_inputs = champion.inputs
        self._features = [field for field in stored if table.find(field)]
        self._envelope = [column for column in ENVELOPE_COLUMNS if table.find(column)]
        self._numeric = {each.name for model in versions for each in model.inputs if each.numeric}
        self.sent = 0
        self.errors = 0

    def publish(
        self, publisher: Publisher, topic: str, on_error: OnError, on_rows: Callable[[int], object]
    ) -> None:
        """Send every row that makes a message. `on_rows` hears how many more have been read."""
        columns = list(dict.fromkeys(self._envelope + self._features))
        numeric = self._numeric.intersection(columns)
        inputs = [each for each in self._champion_inputs if each.name in columns]
        for rows in self._table.rows(columns, numeric, inputs=inputs):
            messages = list(self._messages(rows, on_error))
            keyed = [(message.key, message.value) for message in messages]
            publisher.send(topic, keyed, [message.headers for message in messages])
            publisher.wait()
            self.sent += len(messages)
            on_rows(len(rows))

    def _messages(self, rows: Rows, on_error: OnError) -> Iterator[_Message]:
        for index, record in enumerate(rows.records()):
            try:
                if index in rows.faults:
                    raise rows.faults[index]
                yield self._message(record)
            except InvalidApplication as error:
                self.errors += 1
                on_error(int(rows.lines[index]), error)

    def _message(self, record: JsonObject) -> _Message:
        envelope = self._read_envelope(record)
        features = {name: spell_infinity(record[name]) for name in self._features if name in record}
        headers = None
        if "event_id" not in envelope:
            envelope["event_id"], headers = self._derive_event_id(envelope, record)
        message = SUBMITTED | envelope | {"model": self._name, "features": features}
        encoded = msgspec.json.encode(message)
        if len(encoded) > MAX_MESSAGE_BYTES:
            cause = f"the row is over {MAX_MESSAGE_BYTES} bytes"
            raise InvalidApplication("too_large", None, cause)
        if "applicants" in envelope:
            (application,) = to_applications([msgspec.json.decode(encoded)])
            if problem := application.problem():
                raise problem
        return _Message(envelope["application_id"], encoded, headers)

    def _read_envelope(self, record: JsonObject) -> JsonObject:
        envelope = {name: record[name] for name in self._envelope if record.get(name) is not None}
        envelope |= {name: str(_plain(envelope[name])) for name in ID_COLUMNS if name in envelope}
        if "application_id" not in envelope:
            raise InvalidApplication("missing_field", "application_id", "application_id is empty")
        for name in ("submitted_at", *_JSON_COLUMNS):
            if isinstance(text := envelope.get(name), str):
                try:
                    read = msgspec.json.decode if name in _JSON_COLUMNS else parse_time
                    envelope[name] = read(text)
                except (ScorestreamError, msgspec.DecodeError, RecursionError) as error:
                    raise InvalidApplication("invalid_field", name, f"{name}: {error}") from None
        return envelope

    def _derive_event_id(
        self, envelope: JsonObject, record: JsonObject
    ) -> tuple[str, Headers | None]:
        """Return an id that covers all that is sent, however a file orders or spells it.

        The first release derived it from the inputs alone. Where that gives another id, a header
        names it, so that a worker can tell a row which was decided then.
        """
        application_id = envelope["application_id"]
        inputs = _plain({each.name: record.get(each.name) for each in self._champion_inputs})
        others = _plain(
            {name: value for name, value in envelope.items() if name != "application_id"}
        )
        other_features = _plain({n: record.get(n) for n in self._features if n not in inputs})
        of_inputs = _digest([application_id, inputs])
        if not others and not other_features:
            return of_inputs, None
        of_everything = _digest([application_id, inputs, other_features, others])
        return of_everything, [(FORMER_EVENT_ID, of_inputs.encode())]


def _digest(value: JsonValue) -> str:
    return sha256(_encode_sorted(value)).hexdigest()[:32]


def _plain(value: JsonValue) -> JsonValue:
    """Return the value without null members, and with whole numbers as integers."""
    if type(value) is dict:
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if type(value) is list:
        return list(map(_plain, value))
    return int(value) if type(value) is float and value.is_integer() else value
