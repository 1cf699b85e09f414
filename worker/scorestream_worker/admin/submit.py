"""Publishing the rows of a table as applications."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from sqlalchemy import Connection

from scorestream.errors import InvalidApplication, ScorestreamError
from scorestream.scoring import Model
from scorestream.tables import Rows, Table, parse_time
from scorestream_registry.database.session import now
from scorestream_registry.models.deployments import deployments
from scorestream_registry.models.versions import VersionId, load_model, version_states
from scorestream_worker.kafka.publisher import Publisher
from scorestream_worker.messages.decoding import MAX_MESSAGE_BYTES, SUBMITTED
from scorestream_worker.messages.schema_registry.values import double

ID_COLUMNS = ("application_id", "event_id", "applicant_id")
ENVELOPE = (*ID_COLUMNS, "submitted_at", "language", "credit_report")

_canonical = msgspec.json.Encoder(order="sorted").encode


def receiving_versions(connection: Connection, name: str) -> list[Model]:
    """The versions that are live or due, champion first. Before any deployment, the latest."""
    latest = version_states(connection, name)[-1].version
    unended = deployments(connection, name, unended_at=now(connection))
    numbers = [each.version for each in sorted(unended, key=lambda each: each.role != "champion")]
    return [load_model(connection, VersionId(name, n)) for n in dict.fromkeys(numbers or [latest])]


class Submission:
    """A table's rows as messages for one model, with only the fields that the audit log stores."""

    def __init__(self, name: str, versions: Sequence[Model], table: Table) -> None:
        champion = versions[0]
        stored = dict.fromkeys(field for version in versions for field in version.stored_fields)
        for column in ("application_id", *(each.name for each in champion.inputs if each.used)):
            if not table.is_json or column == "application_id":
                table.require(column)
        self._name, self._table = name, table
        self._features = [field for field in stored if table.find(field)]
        self._envelope = [column for column in ENVELOPE if table.find(column)]
        self._numeric = {each.name for model in versions for each in model.inputs if each.numeric}
        self._identifying = [each.name for each in champion.inputs]
        self.sent = 0

    def publish(
        self,
        publisher: Publisher,
        topic: str,
        on_error: Callable[[int, InvalidApplication], object],
        on_rows: Callable[[int], object],
    ) -> None:
        """Send every row that makes a message. `on_error` gets the line of each that does not."""
        columns = list(dict.fromkeys(self._envelope + self._features))
        for rows in self._table.rows(columns, self._numeric.intersection(columns)):
            messages = list(self._messages(rows, on_error))
            publisher.send(topic, messages)
            publisher.wait()
            self.sent += len(messages)
            on_rows(len(rows))

    def _messages(
        self, rows: Rows, on_error: Callable[[int, InvalidApplication], object]
    ) -> Iterator[tuple[str, bytes]]:
        for index, record in enumerate(rows.records()):
            try:
                if index in rows.faults:
                    raise rows.faults[index]
                yield self._message(record)
            except InvalidApplication as error:
                on_error(int(rows.lines[index]), error)

    def _message(self, record: dict[str, Any]) -> tuple[str, bytes]:
        message = {name: record[name] for name in self._envelope if record.get(name) is not None}
        message |= {name: str(_plain(message[name])) for name in ID_COLUMNS if name in message}
        if "application_id" not in message:
            raise InvalidApplication("missing_field", "application_id", "application_id is empty")
        if "event_id" not in message:
            message["event_id"] = self._event_id(message["application_id"], record)
        for name, read in (("submitted_at", parse_time), ("credit_report", msgspec.json.decode)):
            try:
                if isinstance(message.get(name), str):
                    message[name] = read(message[name])
            except (ScorestreamError, msgspec.DecodeError) as error:
                raise InvalidApplication("invalid_field", name, f"{name}: {error}") from None
        message["model"] = self._name
        message["features"] = {n: double(record[n]) for n in self._features if n in record}
        encoded = msgspec.json.encode(SUBMITTED | message)
        if len(encoded) > MAX_MESSAGE_BYTES:
            raise InvalidApplication(
                "too_large", None, f"the row is over {MAX_MESSAGE_BYTES} bytes"
            )
        return message["application_id"], encoded

    def _event_id(self, application_id: str, record: dict[str, Any]) -> str:
        """The same for the same inputs, however a file orders or spells them."""
        inputs = {n: _plain(v) for n in self._identifying if (v := record.get(n)) is not None}
        return sha256(_canonical([application_id, inputs])).hexdigest()[:32]


def _plain(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value
