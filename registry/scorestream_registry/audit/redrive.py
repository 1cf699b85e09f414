"""Finding the dead letters to resubmit, and what has been decided since."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, null, select

from scorestream_registry.database.schema.audit import dead_letter_records as letters
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.database.schema.compliance import override_records

# A payload may be as large as Kafka allows.
_LETTERS_AT_A_TIME = 200


@dataclass(frozen=True)
class Choice:
    """Which dead letters. Each part that is given narrows the choice."""

    codes: Collection[str] = ()
    models: Collection[str] = ()
    application_ids: Collection[str] = ()
    start: datetime | None = None
    end: datetime | None = None


def chosen_letters(connection: Connection, topic: str, choice: Choice) -> Iterator[Sequence[Any]]:
    """Those that came from the topic and are not erased, oldest first, some at a time."""
    names = ("code", "model", "event_id", "application_id", "recorded_at", "payload")
    query = select(*(letters.c[name] for name in names))
    query = query.where(letters.c.source_topic == topic, letters.c.erased_by.is_(None))
    for column, values in (
        (letters.c.code, choice.codes),
        (letters.c.model, choice.models),
        (letters.c.application_id, choice.application_ids),
    ):
        query = query.where(column.in_(values)) if values else query
    if choice.start:
        query = query.where(letters.c.recorded_at >= choice.start)
    if choice.end:
        query = query.where(letters.c.recorded_at < choice.end)
    query = query.order_by(letters.c.recorded_at, letters.c.source_offset)
    yield from connection.execute(
        query.execution_options(yield_per=_LETTERS_AT_A_TIME)
    ).partitions()


def decisions_on(connection: Connection, ids: Collection[str]) -> dict[str, list[Row[Any]]]:
    """The model, event and time of each decision on these applications, an underwriter's too."""
    decided, act = decisions.c, override_records.c
    by_model = select(*decided["application_id", "model", "event_id", "decided_at"])
    by_hand = select(act.application_id, act.model, null(), act.recorded_at)
    query = by_model.where(decided.application_id.in_(ids)).union_all(
        by_hand.where(act.application_id.in_(ids))
    )
    found = defaultdict(list)
    for row in connection.execute(query):
        found[row.application_id].append(row)
    return found
