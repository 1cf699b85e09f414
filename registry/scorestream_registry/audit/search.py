"""Finding the models' decisions, and sampling them."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar
from uuid import UUID

import msgspec
from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    FromClause,
    Row,
    Text,
    cast,
    exists,
    func,
    select,
    union,
)

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.paging import Page, decode_cursor, encode_cursor, rows_in_order
from scorestream_registry.audit.rows import decisions, with_keys
from scorestream_registry.database.schema.audit import joint_applicants
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.database.schema.registry import reason_texts
from scorestream_registry.models.versions import find_version, version_states

ROWS_AT_A_TIME = 1_000

STORED_FIELDS = (
    *("application_id", "event_id", "applicant_id", "model", "version", "decided_at", "score"),
    *("raw_score", "bad_probability", "grade", "outcome", "submitted_at", "received_at"),
    "language",
)
FIELDS = (
    *STORED_FIELDS,
    *("override", "credit_report", "decided_by", "model_outcome", "offer", "cards", "applicants"),
    *("reasons", "inputs"),
)

FoundDecision = dict[str, Any]
"""A decision as it is listed and exported: plain values under FIELDS, in that order."""

Place: TypeAlias = tuple[datetime, int, int, int, UUID]
"""Where a record stands in the log: its time, seal, partition, offset and key."""

PLACE: list[ColumnElement[Any]] = [
    decisions.c.decided_at,
    decisions.c.seal,
    func.coalesce(decisions.c.source_partition, 0),
    func.coalesce(decisions.c.source_offset, 0),
    decisions.c.key,
]

_READ = [
    *PLACE,
    *decisions.c[tuple(name for name in STORED_FIELDS if name != "decided_at")],
    *decisions.c["credit_report", "details", "applicants", "reasons", "inputs"],
]

T = TypeVar("T")


class Criteria(msgspec.Struct, frozen=True):
    """Which decisions. A period includes its start but not its end; scores include both ends."""

    start: datetime | None = None
    end: datetime | None = None
    model: str | None = None
    """NAME, or NAME@3."""
    version: int | None = None
    outcome: str | None = None
    reason: str | None = None
    min_score: float | None = None
    max_score: float | None = None
    application_id: str | None = None
    applicant_id: str | None = None
    final: bool = False
    """Choose among the final decisions, and not among all that the models made."""

    def conditions(self, connection: Connection) -> list[ColumnElement[bool]]:
        """The conditions on a model's decision."""
        found = [decisions.c.erased_by.is_(None), *self.conditions_on(decisions, connection)]
        if self.applicant_id is not None:
            joint = joint_applicants.c
            shared = select(joint.decision).where(joint.applicant_id == self.applicant_id)
            found.append(decisions.c.application_id.in_(_applications_of(self.applicant_id)))
            found.append(
                (decisions.c.applicant_id == self.applicant_id) | decisions.c.key.in_(shared)
            )
        return found

    def conditions_on(
        self, source: FromClause, connection: Connection
    ) -> list[ColumnElement[bool]]:
        """The conditions, apart from the applicant, on any relation with a decision's columns.

        A model or reason that never existed is refused: it would look like a clean result.
        """
        if self.start and self.end and self.start >= self.end:
            raise ScorestreamError("the period is empty: --to is the first moment after it")
        column = source.c
        tests = [
            (column.decided_at.__ge__, self.start),
            (column.decided_at.__lt__, self.end),
            (column.score.__ge__, self.min_score),
            (column.score.__le__, self.max_score),
            (column.version.__eq__, self.version),
            (column.outcome.__eq__, self.outcome),
            (column.application_id.__eq__, self.application_id),
        ]
        found = [test(value) for test, value in tests if value is not None]
        if self.model is not None and "@" in self.model:
            found.append(find_version(connection, self.model).matches(source))
        elif self.model is not None:
            found.append(column.model == version_states(connection, self.model)[0].model)
        if self.reason is not None:
            found.append(_has_reason(connection, source, self.reason))
        return found


class Sample(NamedTuple):
    """The `size` decisions with the lowest SHA-256 of `seed:model:event_id`."""

    size: int
    seed: int = 0

    def draw(self, population: Iterable[tuple[str | None, str, T]]) -> tuple[list[T], int]:
        """From each decision's model, event_id and handle: the handles drawn, and of how many."""
        count = 0

        def lot(decision: tuple[str | None, str, T]) -> bytes:
            nonlocal count
            count += 1
            return sha256(f"{self.seed}:{decision[0] or ''}:{decision[1]}".encode()).digest()

        drawn = heapq.nsmallest(self.size, population, key=lot)
        return [handle for _, _, handle in drawn], count


class Selection(Protocol):
    """The decisions that match some criteria, or a sample of them, oldest first."""

    def population(self) -> int:
        """How many match, before any sampling."""

    def models(self) -> set[str]:
        """The names of their models, and perhaps of others."""

    def batches(self) -> Iterator[list[FoundDecision]]: ...

    def page(self, after: str | None, limit: int) -> Page[FoundDecision]: ...


class ModelDecisions:
    """A selection of what the models decided, whether or not it still stands."""

    def __init__(self, connection: Connection, criteria: Criteria, sample: Sample | None) -> None:
        self._connection = connection
        self._where = criteria.conditions(connection)
        self._reader = DecisionReader(connection, criteria.applicant_id)
        self._population: int | None = None
        if sample:
            query = select(*decisions.c["model", "event_id"], cast(decisions.c.key, Text))
            rows = connection.execute(query.where(*self._where).execution_options(yield_per=5_000))
            keys, self._population = sample.draw((row[0], row[1], str(row[2])) for row in rows)
            self._where = [with_keys(connection, [UUID(key).bytes for key in keys])]

    def population(self) -> int:
        if self._population is None:
            query = select(func.count()).select_from(decisions).where(*self._where)
            self._population = self._connection.execute(query).scalar_one()
        return self._population

    def models(self) -> set[str]:
        query = select(decisions.c.model).where(*self._where).distinct()
        return set(self._connection.scalars(query))

    def batches(self) -> Iterator[list[FoundDecision]]:
        query = select(*_READ).where(*self._where).order_by(*PLACE)
        with self._connection.execute(query.execution_options(yield_per=ROWS_AT_A_TIME)) as result:
            yield from map(self._reader.read, result.partitions())

    def page(self, after: str | None, limit: int) -> Page[FoundDecision]:
        start = decode_cursor(after, tuple[datetime, int, int, int, UUID]) if after else None
        query = select(*_READ).where(*self._where)
        batches = rows_in_order(self._connection, query, PLACE, start, limit + 1)
        rows = list(islice(chain.from_iterable(batches), limit + 1))
        cursor = encode_cursor(rows[limit - 1][: len(PLACE)]) if len(rows) > limit else None
        found = [each for some in batched(rows[:limit]) for each in self._reader.read(some)]
        return Page(found, cursor)


class DecisionReader:
    """Spells out stored decisions. For one applicant, it leaves out other people's reports."""

    def __init__(self, connection: Connection, applicant_id: str | None = None) -> None:
        self._connection = connection
        self._applicant_id = applicant_id
        self._wordings: dict[tuple[str, int], dict[int, tuple[str, str | None]]] = {}

    def read(self, rows: Sequence[Row[*tuple[Any, ...]]]) -> list[FoundDecision]:
        overrides = self._override_outcomes({row.application_id for row in rows})
        parts = self._joint_parts({row.application_id for row in rows if row.applicants})
        found = []
        for row in rows:
            stored = row._asdict()
            decision = {name: stored[name] for name in STORED_FIELDS}
            decision["override"] = overrides.get(stored["key"])
            decision["credit_report"] = msgspec.json.decode(stored["credit_report"] or "null")
            decision["decided_by"] = "model"
            decision["model_outcome"] = stored["outcome"]
            details = msgspec.json.decode(stored["details"] or "{}")
            decision["offer"] = details.get("offer")
            decision["cards"] = details.get("cards")
            decision["applicants"] = parts.get(stored["key"])
            if decision["applicants"]:
                decision |= decision["applicants"][0]
            decision["reasons"] = self.reasons(
                stored["model"], stored["version"], stored["reasons"]
            )
            decision["inputs"] = msgspec.json.decode(stored["inputs"])
            found.append(decision)
        return found

    def reasons(self, model: str, version: int, stored: str | None) -> list[dict[str, Any]]:
        """A `reasons` column in its version's words. The version need not be compiled."""
        if (model, version) not in self._wordings:
            query = select(*reason_texts.c["number", "code", "text"])
            rows = self._connection.execute(query.filter_by(model=model, version=version))
            self._wordings[model, version] = {number: (code, text) for number, code, text in rows}
        words = self._wordings[model, version]
        return [
            {"code": words[number][0], "text": words[number][1], "points": points}
            for number, points in msgspec.json.decode(stored or "[]") or ()
        ]

    def _override_outcomes(self, application_ids: set[str]) -> dict[UUID, str]:
        """The outcome of the latest override of each decision that has one."""
        override = override_records.c
        query = select(override.decision, override.outcome).order_by(override.seal)
        rows = self._connection.execute(query.where(override.application_id.in_(application_ids)))
        return {row.decision: row.outcome for row in rows}

    def _joint_parts(self, application_ids: set[str]) -> dict[UUID, list[dict[str, Any]]]:
        joint = joint_applicants.c
        query = select(*joint["decision", "applicant_id", "language", "credit_report"])
        query = query.where(joint.application_id.in_(application_ids)).order_by(joint.position)
        if self._applicant_id is not None:
            query = query.where(joint.applicant_id == self._applicant_id)
        parts = defaultdict(list)
        for key, person, language, report in self._connection.execute(query):
            reports = msgspec.json.decode(report or "null")
            parts[key].append(
                {"applicant_id": person, "language": language, "credit_report": reports}
            )
        return parts


def batched(items: Iterable[T], size: int = ROWS_AT_A_TIME) -> Iterator[list[T]]:
    """The items in lists of this size, and then the rest."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def _applications_of(applicant_id: str) -> CompoundSelect[str]:
    """A query for the ids of the applications on which a decision names this person."""
    alone = decisions.alias()
    joint = joint_applicants.c
    return union(
        select(alone.c.application_id).where(alone.c.applicant_id == applicant_id),
        select(joint.application_id).where(joint.applicant_id == applicant_id),
    )


def _has_reason(connection: Connection, source: FromClause, code: str) -> ColumnElement[bool]:
    reason = reason_texts.c
    same_code = func.lower(reason.code) == func.lower(code.strip())
    if not connection.scalar(select(exists().where(same_code))):
        raise ScorestreamError(
            f"no version has the reason code {code}: see `scorestream model show`"
        )
    return exists().where(
        same_code,
        reason.model == source.c.model,
        reason.version == source.c.version,
        source.c.reasons.like("%[" + cast(reason.number, Text) + ",%"),
    )
