"""Decisions as their readers see them."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Column, ColumnElement, Connection, MetaData, Select, Table, func, select
from sqlalchemy.sql.visitors import replacement_traverse

from scorestream_registry.audit.rows.inputs import InputReader
from scorestream_registry.database.schema import audit
from scorestream_registry.models.versions import VersionId

_ROWS_AT_A_TIME = 5_000
_BYTES_AT_A_TIME = 8 * 1024 * 1024
_STORED = audit.decisions.c

decisions = Table(
    "decision_records",
    MetaData(),
    *(
        Column(column.name, column.type, info=column.info)
        for column in audit.decisions.c
        if column.name not in ("salt", "leaf", "input_layout")
    ),
)
"""A view with a row for each decision, erased ones included. `inputs` is a JSON object, as text."""

REDECIDED_PREFIX = "redecide-"
was_sent = ~decisions.c.event_id.startswith(REDECIDED_PREFIX)
"""The decisions that are traffic. Those of `audit redecide` are a faulty version's chosen few."""


def redecided_event_id(replaced: UUID) -> str:
    """The `event_id` under which the decision with this key is decided again."""
    return REDECIDED_PREFIX + sha256(replaced.bytes).hexdigest()[:32]


class StoredDecision(NamedTuple):
    """A decision that has not been erased, with what it takes to publish it or score it again."""

    key: UUID
    decided_at: datetime
    model: str
    version: int
    event_id: str
    application_id: str
    applicant_id: str | None
    applicants: int | None
    """How many people applied together, if several did."""
    score: float | None
    raw_score: float | None
    bad_probability: float | None
    grade: str | None
    outcome: str | None
    reasons: str | None
    details: str | None
    override: UUID | None
    inputs_changed: bool | None
    inputs: dict[str, Any]
    """Empty if they were not asked for, or if what is stored cannot be read."""

    @property
    def version_id(self) -> VersionId:
        return VersionId(self.model, self.version)


def load_decisions(
    connection: Connection, *where: ColumnElement[bool], inputs: bool = True
) -> list[StoredDecision]:
    """The unerased decisions that meet conditions on `decisions`, other than on `inputs`.

    It is several times quicker than selecting `inputs` from the view.
    """
    query = _query(where)
    if not inputs:
        query = query.with_only_columns(*_STORED[StoredDecision._fields[:-1]])
        return [StoredDecision._make((*row, {})) for row in connection.execute(query)]
    return _decisions(connection.execute(query).all(), InputReader(connection))


def stream_decisions(
    connection: Connection, *where: ColumnElement[bool]
) -> Iterator[list[StoredDecision]]:
    """The same, a few megabytes at a time."""
    query = _query(where)
    longest = connection.scalar(query.with_only_columns(func.max(func.length(_STORED.inputs))))
    at_a_time = max(1, min(_ROWS_AT_A_TIME, _BYTES_AT_A_TIME // (longest or 1)))
    reader = InputReader(connection)
    with connection.execute(query.execution_options(yield_per=at_a_time)) as result:
        for rows in result.partitions():
            yield _decisions(rows, reader)


def _query(where: Iterable[ColumnElement[bool]]) -> Select[Any]:
    query = select(*_STORED[StoredDecision._fields], _STORED.input_layout)
    return query.where(_STORED.erased_by.is_(None), *map(_on_stored_table, where))


def _decisions(rows: Iterable[Sequence[Any]], reader: InputReader) -> list[StoredDecision]:
    return [StoredDecision._make((*row[:-2], reader.read(row[-2], row[-1]))) for row in rows]


def _on_stored_table(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition on the view, other than on `inputs`, as one on the table behind it."""

    def replace(element: Any, **_: Any) -> Any:
        is_ours = isinstance(element, Column) and element.table is decisions
        return _STORED[element.name] if is_ours else None

    return replacement_traverse(condition, {}, replace)
