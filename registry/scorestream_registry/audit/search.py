"""Finding decisions, sampling them, and laying them out for export."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from hashlib import sha256
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Text, cast, exists, func, select

from scorestream.errors import ScorestreamError
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.database.schema.registry import reason_texts
from scorestream_registry.models.versions import find_version, version_states

_ROWS_AT_A_TIME = 5_000
_COLUMNS = (
    *("application_id", "event_id", "applicant_id", "model", "version", "decided_at", "score"),
    *("raw_score", "bad_probability", "grade", "outcome", "submitted_at", "received_at"),
    "language",
)
_JSON_COLUMNS = ("credit_report", "reasons", "inputs")
FIELDS = (*_COLUMNS, "override", *_JSON_COLUMNS)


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

    def conditions(self, connection: Connection) -> list[ColumnElement[bool]]:
        """A model or reason that never existed is refused: it would look like a clean result."""
        if self.start and self.end and self.start >= self.end:
            raise ScorestreamError("the period is empty: --to is the first moment after it")
        column = decisions.c
        tests = [
            (column.decided_at.__ge__, self.start),
            (column.decided_at.__lt__, self.end),
            (column.score.__ge__, self.min_score),
            (column.score.__le__, self.max_score),
            *(
                (column[name].__eq__, getattr(self, name))
                for name in ("version", "outcome", "application_id", "applicant_id")
            ),
        ]
        found = [test(value) for test, value in tests if value is not None]
        if self.model is not None and "@" in self.model:
            found.append(find_version(connection, self.model).matches(decisions))
        elif self.model is not None:
            found.append(column.model == version_states(connection, self.model)[0].model)
        if self.reason is not None:
            found.append(_has_reason(connection, self.reason))
        return [column.erased_by.is_(None), *found]


Selection = Sequence[ColumnElement[bool]]


def count(connection: Connection, selection: Selection) -> int:
    query = select(func.count()).select_from(decisions).where(*selection)
    return connection.execute(query).scalar_one()


def sample(connection: Connection, population: Selection, size: int, seed: int) -> Selection:
    """The decisions with the lowest SHA-256 of `seed:model:event_id`, which anyone can repeat."""
    query = select(decisions.c.model, decisions.c.event_id, cast(decisions.c.key, Text))
    rows = connection.execute(query.where(*population).execution_options(yield_per=_ROWS_AT_A_TIME))
    lots = (
        (sha256(f"{seed}:{model}:{event}".encode()).digest(), key) for model, event, key in rows
    )
    keys = [bytes.fromhex(key.replace("-", "")) for _, key in heapq.nsmallest(size, lots)]
    return [has_key(connection, decisions.c.key, keys)]


def find(
    connection: Connection, selection: Selection, limit: int | None = None
) -> Iterator[list[dict[str, Any]]]:
    """Stream decisions under FIELDS, oldest first, with their reasons in words."""
    column, override = decisions.c, override_records.c
    overridden = (
        select(override.outcome)
        .where(override.application_id == column.application_id, override.decision == column.key)
        .order_by(override.seal.desc())
        .limit(1)
    )
    query = (
        select(*column[_COLUMNS], overridden.scalar_subquery(), *column[_JSON_COLUMNS])
        .where(*selection)
        .order_by(column.decided_at, column.source_partition, column.source_offset)
        .limit(limit)
    )

    @cache
    def wording(model: str, version: int) -> dict[int, dict[str, Any]]:
        own = (reason_texts.c.model == model) & (reason_texts.c.version == version)
        rows = connection.execute(select(*reason_texts.c["number", "code", "text"]).where(own))
        return {number: {"code": code, "text": text} for number, code, text in rows}

    decode = msgspec.json.decode
    with connection.execute(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as result:
        for rows in result.partitions():
            records = [dict(zip(FIELDS, row, strict=True)) for row in rows]
            for record in records:
                words = wording(record["model"], record["version"])
                pairs = decode(record["reasons"] or "[]")
                record["reasons"] = [{**words[n], "points": points} for n, points in pairs]
                record["inputs"] = decode(record["inputs"])
                record["credit_report"] = decode(record["credit_report"] or "null")
            yield records


def _has_reason(connection: Connection, code: str) -> ColumnElement[bool]:
    reason = reason_texts.c
    same_code = func.lower(reason.code) == func.lower(code.strip())
    if not connection.scalar(select(exists().where(same_code))):
        raise ScorestreamError(
            f"no version has the reason code {code}: see `scorestream model show`"
        )
    return exists().where(
        same_code,
        reason.model == decisions.c.model,
        reason.version == decisions.c.version,
        decisions.c.reasons.like("%[" + cast(reason.number, Text) + ",%"),
    )
