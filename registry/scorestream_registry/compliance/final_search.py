"""Finding the final decisions, and sampling them.

A final decision is made by one record: a model's decision or an override. So these records are
walked in the order of time, and `final_decisions` is asked which of them still stand.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple, cast
from uuid import UUID

import msgspec
from msgspec.structs import replace
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Subquery,
    case,
    exists,
    false,
    func,
    select,
    union,
)

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition
from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.paging import (
    Deadline,
    OutOfTime,
    Page,
    decode_cursor,
    encode_cursor,
    rows_in_order,
)
from scorestream_registry.audit.rows import decisions
from scorestream_registry.audit.search import (
    FIELDS,
    PLACE,
    ROWS_AT_A_TIME,
    STORED_FIELDS,
    Criteria,
    DecisionReader,
    FoundDecision,
    Place,
    Sample,
    batched,
)
from scorestream_registry.compliance.history.loading import Subject, application_ids_of
from scorestream_registry.compliance.history.records import Decision, override_event_id
from scorestream_registry.compliance.history.status import ApplicationStatus, load_statuses
from scorestream_registry.database.schema.compliance import final_decisions, override_records
from scorestream_registry.database.schema.registry import versions
from scorestream_registry.models.deployments import deployments
from scorestream_registry.models.versions import VersionId, version_states

# A search with a deadline looks at the clock after about so many decisions.
DECISIONS_IN_A_STEP = 50_000

# Asking what stands looks in every partition. For more decisions, one pass over the log is quicker.
MOST_ASKED_ONE_BY_ONE = 50_000

_ROWS_IN_A_PASS = 10_000
_ONLY_BY_UNDERWRITERS = ("incomplete", "withdrawn")


class _Match(NamedTuple):
    """A row of `final_decisions`. The people of a joint application share a place."""

    place: Place
    person: str
    """The applicant's id, or "" if there is none."""
    application_id: str
    model: str | None
    event_id: str


class _Span(NamedTuple):
    """The part of the log that one walk reads. Overrides are few, so only `end` limits them."""

    start: datetime | None = None
    end: datetime | None = None
    with_decisions: bool = True


_ALL_TIME = _Span()


class FinalDecisions:
    """A selection of what stands: one for each application, model and applicant."""

    def __init__(self, connection: Connection, criteria: Criteria, sample: Sample | None) -> None:
        self._connection = connection
        self._criteria = criteria
        self._reader = DecisionReader(connection)
        # Bad criteria are refused now, even if the log holds nothing to try them on.
        self._conditions(final_decisions)
        self._drawn: list[_Match] | None = None
        self._population: int | None = None
        if sample:
            population = ((m.model, m.event_id, m) for m in self._in_any_order())
            drawn, self._population = sample.draw(population)
            self._drawn = sorted(drawn)

    def population(self) -> int:
        if self._population is None:
            self._population = sum(1 for _ in self._in_any_order())
        return self._population

    def models(self) -> set[str]:
        name = self._criteria.model and self._criteria.model.partition("@")[0]
        return {state.model for state in version_states(self._connection, name)}

    def batches(self) -> Iterator[list[FoundDecision]]:
        return map(self._read, batched(self._matches(None, ROWS_AT_A_TIME)))

    def page(
        self, after: str | None, limit: int, deadline: Deadline | None = None
    ) -> Page[FoundDecision]:
        """At the deadline the page ends short, with a cursor from which to go on."""
        start = decode_cursor(after, tuple[Place, str]) if after else None
        size = min(limit + 1, ROWS_AT_A_TIME)
        if deadline and self._may_read_much():
            found = self._matches_in_steps(start, size, deadline)
        else:
            found = self._matches(start, size)
        matches: list[_Match] = []
        cursor = None
        try:
            for match in found:
                if len(matches) == limit:
                    cursor = encode_cursor(matches[-1][:2])
                    break
                matches.append(match)
        except OutOfTime as stop:
            cursor = encode_cursor(stop.place)
        batches = map(self._read, batched(matches))
        return Page(list(chain.from_iterable(batches)), cursor)

    def _may_read_much(self) -> bool:
        """Whether many of the models' decisions may have to be passed over to find a match."""
        criteria = self._criteria
        tests = criteria.model, criteria.version, criteria.outcome, criteria.reason
        return (
            any(test is not None for test in (*tests, criteria.min_score, criteria.max_score))
            and self._drawn is None
            and criteria.application_id is None
            and criteria.applicant_id is None
            and criteria.outcome not in _ONLY_BY_UNDERWRITERS
        )

    def _matches_in_steps(
        self, after: tuple[Place, str] | None, size: int, deadline: Deadline
    ) -> Iterator[_Match]:
        """The matches, one span of time after another. Raises OutOfTime between two spans."""
        earliest = self._first_deployed_at()
        if earliest is None:
            yield from self._matches(after, size, _Span(with_decisions=False))
            return
        earliest = max(earliest, self._criteria.start or earliest)
        while True:
            start = max(earliest, after[0][0]) if after else earliest
            end = self._end_of_step(start)
            yield from self._matches(after, size, _Span(start, end))
            if end is None:
                return
            after = ((end, 0, 0, 0, UUID(int=0)), "")
            deadline.check(after)

    def _first_deployed_at(self) -> datetime | None:
        """The time before which no version that could give a match was live."""
        models = self.models()
        deployed = [each for each in deployments(self._connection) if each.model in models]
        if self._criteria.outcome == "counteroffer":
            offering = {id for id in {each.id for each in deployed} if self._may_offer(id)}
            deployed = [each for each in deployed if each.id in offering]
        return min((each.effective_at for each in deployed), default=None)

    def _may_offer(self, version: VersionId) -> bool:
        query = select(versions.c.settings).where(version.matches(versions))
        settings = self._connection.execute(query).scalar_one()
        try:
            return bool(Definition(b"", settings).config.offer)
        except ScorestreamError:
            return True

    def _end_of_step(self, start: datetime) -> datetime | None:
        """The time that ends the step which starts then, or None if that step is the last."""
        time = decisions.c.decided_at
        query = select(time).where(time >= start).order_by(time)
        last: datetime | None = self._connection.scalar(query.offset(DECISIONS_IN_A_STEP).limit(1))
        if last is None or (self._criteria.end and last >= self._criteria.end):
            return None
        return last + timedelta(microseconds=1)

    def _matches(
        self, after: tuple[Place, str] | None, size: int, span: _Span = _ALL_TIME
    ) -> Iterator[_Match]:
        found = self._walk(after[0] if after else None, size, span)
        for match in found if self._drawn is None else self._drawn:
            if after is None or match[:2] > after:
                yield match

    def _walk(self, start: Place | None, size: int, span: _Span) -> Iterator[_Match]:
        records = heapq.merge(
            self._decisions(start, size, span), self._overrides(start, size, span)
        )
        return self._still_standing(records, size)

    def _in_any_order(self) -> Iterator[_Match]:
        """All the matches. Of very many, only those that may have been replaced are looked up."""
        column = decisions.c
        where = self._candidate_conditions()
        some = select(column.key).where(*where).limit(MOST_ASKED_ONE_BY_ONE + 1).subquery()
        count = self._connection.execute(select(func.count()).select_from(some)).scalar_one()
        if count <= MOST_ASKED_ONE_BY_ONE or self._criteria.applicant_id is not None:
            yield from self._matches(None, ROWS_AT_A_TIME)
            return
        revisited = _revisited_applications()
        is_alone = revisited.c.application_id.is_(None) & column.applicants.is_(None)
        is_alone &= column.override.is_(None)
        query = (
            select(*PLACE, is_alone, *column["applicant_id", "application_id", "model", "event_id"])
            .outerjoin_from(
                decisions, revisited, revisited.c.application_id == column.application_id
            )
            .where(*where)
        )
        with self._connection.execute(query.execution_options(yield_per=_ROWS_IN_A_PASS)) as result:
            for rows in result.partitions():
                to_ask = []
                for *fields, alone, person, application_id, model, event_id in rows:
                    place = cast(Place, tuple(fields))
                    if alone:
                        yield _Match(place, person or "", application_id, model, event_id)
                    else:
                        to_ask.append((place, application_id))
                yield from self._still_standing(to_ask, ROWS_AT_A_TIME)
        overrides = self._overrides(None, ROWS_AT_A_TIME, _ALL_TIME)
        yield from self._still_standing(overrides, ROWS_AT_A_TIME)

    def _still_standing(self, records: Iterable[tuple[Place, str]], size: int) -> Iterator[_Match]:
        """The matches that these records make. Each is given by its place and application."""
        for batch in batched(records, size):
            query = self._standing_among({application_id for _, application_id in batch})
            standing = defaultdict(list)
            for key, person, *rest in self._connection.execute(query):
                standing[key].append((person or "", *rest))
            for place, _ in batch:
                yield from (_Match(place, *row) for row in sorted(standing[place[-1]]))

    def _standing_among(self, application_ids: set[str]) -> Select[*tuple[Any, ...]]:
        """A query for their matching final decisions, each led by the key of its record."""
        standing = final_decisions_of(self._connection, application_ids)
        final = standing.c
        columns = final["applicant_id", "application_id", "model", "event_id"]
        query = select(func.coalesce(final.override, final.decision), *columns)
        return query.where(*self._conditions(standing))

    def _conditions(self, standing: FromClause) -> list[ColumnElement[bool]]:
        conditions = replace(self._criteria, reason=None).conditions_on(standing, self._connection)
        if self._criteria.reason is not None:
            conditions.append(self._has_reason(standing))
        if self._criteria.applicant_id is not None:
            conditions.append(standing.c.applicant_id == self._criteria.applicant_id)
        return conditions

    def _has_reason(self, standing: FromClause) -> ColumnElement[bool]:
        """An underwriter's decision has the model's reasons from the record that they looked at."""
        reason = Criteria(reason=self._criteria.reason)
        person = override_records.c
        looked_at = exists().where(
            person.key == standing.c.override,
            decisions.c.application_id == person.application_id,
            decisions.c.key == person.decision,
            *reason.conditions_on(decisions, self._connection),
        )
        [by_model] = reason.conditions_on(standing, self._connection)
        return case((standing.c.override.is_(None), by_model), else_=looked_at)

    def _decisions(
        self, start: Place | None, size: int, span: _Span
    ) -> Iterator[tuple[Place, str]]:
        """The models' decisions that could be a match, from `start` on."""
        if not span.with_decisions:
            return
        column = decisions.c
        where = self._candidate_conditions()
        if start:
            where.append(column.decided_at >= start[0])
        if span.start:
            where.append(column.decided_at >= span.start)
        if span.end:
            where.append(column.decided_at < span.end)
        query = select(*PLACE, column.application_id).where(*where)
        for rows in rows_in_order(self._connection, query, PLACE, None, size):
            for time, seal, partition, offset, key, id in rows:
                place = (time, seal, partition, offset, key)
                if start is None or place >= start:
                    yield place, id

    def _candidate_conditions(self) -> list[ColumnElement[bool]]:
        """The conditions on a model's decision that is a match if it stands."""
        criteria = self._criteria
        column = decisions.c
        if criteria.outcome in _ONLY_BY_UNDERWRITERS:
            return [false()]
        where = replace(criteria, outcome=None, applicant_id=None).conditions(self._connection)
        if criteria.outcome == "refer":
            where.append((column.outcome == "refer") | column.inputs_changed)
        elif criteria.outcome is not None:
            where.append(column.outcome == criteria.outcome)
        if criteria.applicant_id is not None:
            where.append(column.application_id.in_(self._persons_applications()))
        return where

    def _overrides(
        self, start: Place | None, size: int, span: _Span
    ) -> Iterator[tuple[Place, str]]:
        """The overrides that could be a match, from about `start` on."""
        criteria = self._criteria
        column = override_records.c
        where: list[ColumnElement[bool]] = [column.erased_by.is_(None)]
        for test, value in (
            (column.recorded_at.__ge__, start[0] if start else None),
            (column.recorded_at.__ge__, criteria.start),
            (column.recorded_at.__lt__, criteria.end),
            (column.recorded_at.__lt__, span.end),
            (column.outcome.__eq__, criteria.outcome),
            (column.application_id.__eq__, criteria.application_id),
        ):
            where += [] if value is None else [test(value)]
        if criteria.applicant_id is not None:
            where.append(column.application_id.in_(self._persons_applications()))
        place: list[ColumnElement[Any]] = [column.recorded_at, column.seal, column.key]
        query = select(*place, column.application_id).where(*where)
        for rows in rows_in_order(self._connection, query, place, None, size):
            yield from (((time, seal, 0, 0, key), id) for time, seal, key, id in rows)

    def _persons_applications(self) -> Select[str]:
        return application_ids_of(Subject(applicant_id=self._criteria.applicant_id)).order_by(None)

    def _read(self, matches: Sequence[_Match]) -> list[FoundDecision]:
        ids = {match.application_id for match in matches}
        statuses: dict[tuple[UUID, str], ApplicationStatus] = {
            (status.final_decision.key, status.applicant_id or ""): status
            for status in load_statuses(self._connection, ids, contents=False, inputs=True)
        }
        return [self._spelt_out(statuses[match.place[-1], match.person]) for match in matches]

    def _spelt_out(self, status: ApplicationStatus) -> FoundDecision:
        basis = status.basis
        override = status.override
        found: FoundDecision = dict.fromkeys(FIELDS)
        found["inputs"] = {}
        found["reasons"] = [
            {"code": reason.code, "text": reason.text, "points": None}
            for reason in status.underwriters_reasons
        ]
        if isinstance(basis, Decision):
            found |= {name: getattr(basis, name) for name in STORED_FIELDS}
            found["model_outcome"] = basis.outcome
            found["cards"] = msgspec.json.decode(basis.details or "{}").get("cards")
            found["inputs"] = msgspec.json.decode(basis.inputs)
            if cited := status.decision_with_reasons if override else basis:
                found["reasons"] += self._reader.reasons(cited.model, cited.version, cited.reasons)
        if override:
            found["event_id"] = override_event_id(override)
            found["override"] = override.outcome
        reports = status.credit_reports
        return found | {
            "application_id": status.application_id,
            "applicant_id": status.applicant_id,
            "model": status.model,
            "decided_at": status.decided_at,
            "outcome": status.outcome,
            "submitted_at": basis.submitted_at,
            "received_at": basis.received_at,
            "language": status.language,
            "credit_report": reports[0] if len(reports) == 1 else reports or None,
            "decided_by": status.decided_by,
            "offer": status.offer,
        }


def _revisited_applications() -> Subquery:
    """The applications that have several decisions, or an override. On others the one stands."""
    application_id = decisions.alias().c.application_id
    several = select(application_id).group_by(application_id).having(func.count() > 1)
    return union(several, select(override_records.c.application_id)).subquery()


def most_underwriters_reasons(connection: Connection) -> int:
    """The most reasons that any override gives, for which a flat export leaves room."""
    column = override_records.c
    query = select(column.notice_reasons).where(column.outcome.in_(["decline", "counteroffer"]))
    lists = connection.scalars(query.distinct().execution_options(yield_per=ROWS_AT_A_TIME))
    return max((len(msgspec.json.decode(stored)) for stored in lists), default=0)
