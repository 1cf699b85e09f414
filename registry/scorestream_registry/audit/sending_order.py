"""The order in which an application's messages were first sent.

It differs from that of their records when a dead letter is retried, or is scored after all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Table, func, null, select

from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.rows import decisions
from scorestream_registry.database.bulk import has_key, has_text
from scorestream_registry.database.schema.audit import dead_letter_records
from scorestream_registry.database.schema.compliance import override_records


def first_sent_at() -> ColumnElement[datetime]:
    """When a dead letter's message first failed. A producer's retry of it is no news.

    The query must select all the dead letters of an application.
    """
    letter = dead_letter_records.c
    same_message = letter["application_id", "model", "event_id", "payload"]
    return func.min(letter.recorded_at).over(partition_by=list(same_message))


class Sent(NamedTuple):
    """A decision, an override or a dead letter."""

    key: UUID
    model: str | None
    applicant_id: str | None
    event_id: str | None
    """None for an override."""
    recorded_at: datetime
    first_failed_at: datetime | None
    """When its message was first a dead letter, if it ever was."""

    def follows(self, letter: "Sent") -> bool:
        """Whether this was sent after a dead letter. Of one time, that is taken to come first."""
        sent_at = letter.first_failed_at or letter.recorded_at
        return (
            self.first_failed_at > sent_at if self.first_failed_at else self.recorded_at >= sent_at
        )


class SendingOrder:
    """The records of some applications, and some more dead letters, which may name none."""

    def __init__(
        self,
        connection: Connection,
        application_ids: Collection[str],
        letters: Iterable[bytes] = (),
    ) -> None:
        decided = decisions.c
        letter = dead_letter_records.c
        override = override_records.c
        first_failed = select(func.min(letter.recorded_at)).where(
            letter.event_id == decided.event_id,
            (letter.application_id != decided.application_id).is_not(True),
            letter.recorded_at < decided.decided_at,
        )

        def load(table: Table, *more: ColumnElement[Any]) -> list[tuple[str, Sent]]:
            wanted = has_text(connection, table.c.application_id, application_ids)
            if table is dead_letter_records:
                wanted |= has_key(connection, letter.key, letters)
            query = select(*table.c["application_id", "key", "model", "applicant_id"], *more)
            return [(id, Sent(*facts)) for id, *facts in connection.execute(query.where(wanted))]

        answers = load(
            decisions, decided.event_id, decided.decided_at, first_failed.label("failed")
        )
        answers += load(override_records, null(), override.recorded_at, null())
        failures = load(dead_letter_records, letter.event_id, letter.recorded_at, first_sent_at())
        self.by_key = {sent.key: sent for _, sent in [*answers, *failures]}
        self._answers: dict[str, list[Sent]] = defaultdict(list)
        for id, sent in answers:
            self._answers[id].append(sent)

    def is_overtaken(self, application: Application, letter_key: UUID) -> bool:
        """Whether a dead letter's message has been decided since, or a later one in its place.

        Its sender may have corrected it under a new event_id. The stale one must not come last.
        """
        letter = self.by_key.get(letter_key)
        people = application.applicant_ids()
        return letter is not None and any(
            each.event_id == application.event_id
            or (each.follows(letter) and (not people or each.applicant_id in (None, *people)))
            for each in self._answers.get(application.application_id, ())
            if each.model is None or application.model in ("", each.model)
        )
