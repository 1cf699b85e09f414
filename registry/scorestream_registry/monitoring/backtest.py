"""Setting a candidate beside the decisions in the audit log. Nothing is written or published."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import product
from uuid import UUID

import numpy as np
from sqlalchemy import ColumnElement, Connection, exists, select, tuple_

from scorestream.reports.backtest import Comparison, Side
from scorestream.reports.statistics.discrimination import Floats
from scorestream.scoring import Model
from scorestream_registry.audit.rows import StoredDecision, decisions, stream_decisions
from scorestream_registry.audit.score_columns import from_rows
from scorestream_registry.audit.search import Criteria
from scorestream_registry.database.schema.audit import shadow_scores
from scorestream_registry.database.schema.monitoring import loan_outcomes
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.deployments import deployments
from scorestream_registry.models.versions import VersionId
from scorestream_registry.monitoring.periods import Period


class LogBacktest:
    """Comparisons over the decisions of NAME or NAME@3, from `start` to just before `end`.

    An applicant's application counts once, as it was decided last among those.
    """

    def __init__(
        self,
        connection: Connection,
        reference: str,
        start: datetime | None,
        end: datetime | None,
        on_rows: Callable[[int], object] = lambda _: None,
    ) -> None:
        self.comparison = Comparison()
        self._connection = connection
        self._name = reference.partition("@")[0]
        self._on_rows = on_rows
        self._catalog = Catalog()
        self._period = Criteria(start, end, reference).conditions(connection)
        self._replaced = _replaced(connection, self._period)
        any_loan = exists().where(loan_outcomes.c.model == self._name)
        self._has_loans = connection.scalar(select(any_loan))

    def rescore(self, candidate: Model) -> None:
        """Score the logged inputs, against what was really decided."""
        for model, rows in self._by_version():
            self._add(rows, _stored(model, rows), self._scored(candidate, model, rows))

    def from_shadow(self, candidate: VersionId) -> None:
        """What the candidate scored as a shadow, against the real decisions."""
        shadow = shadow_scores.c
        own = candidate.matches(shadow_scores)
        same = (shadow.key == decisions.c.key) & (shadow.decided_at == decisions.c.decided_at)
        for model, rows in self._by_version(exists().where(own, same)):
            found = self._connection.execute(
                select(*shadow["key", "score", "outcome", "reasons"]).where(
                    own, shadow.decided_at.in_({row.decided_at for row in rows})
                )
            )
            results = {
                key: {"score": score, "outcome": outcome, "reasons": reasons}
                for key, score, outcome, reasons in found
            }
            shadowed = [row._replace(**results[row.key]) for row in rows]
            self._add(rows, _stored(model, rows), _stored(self._model(candidate), shadowed))

    def from_challenger(self, candidate: VersionId) -> None:
        """What the candidate decided as a challenger, against the champion of that time."""
        history = deployments(self._connection, self._name)
        champions = [each for each in history if each.role == "champion"]
        trials = [each for each in history if (each.id, each.role) == (candidate, "challenger")]
        for trial, champion in product(trials, champions):
            during_both = [
                Period(each.effective_at).holds(decisions.c.decided_at)
                & Period(end=each.ended_at).holds(decisions.c.decided_at)
                for each in (trial, champion)
            ]
            for model, rows in self._by_version(candidate.matches(decisions), *during_both):
                live = self._model(champion.id)
                rescored = Side(live, live.score_records([row.inputs for row in rows]))
                self._add(rows, rescored, _stored(model, rows))

    def _by_version(
        self, *conditions: ColumnElement[bool]
    ) -> Iterator[tuple[Model, list[StoredDecision]]]:
        for chunk in stream_decisions(self._connection, *self._period, *conditions):
            groups = defaultdict(list)
            for row in chunk:
                if row.key not in self._replaced:
                    groups[row.version].append(row)
            for version, rows in groups.items():
                yield self._model(VersionId(self._name, version)), rows
            self._on_rows(len(chunk))

    def _model(self, version: VersionId) -> Model:
        return self._catalog.version(self._connection, version).model

    def _add(self, rows: Sequence[StoredDecision], live: Side, candidate: Side) -> None:
        self.comparison.add(live, candidate, self._bad_flags(rows) if self._has_loans else None)

    def _bad_flags(self, rows: Sequence[StoredDecision]) -> Floats:
        """A loan's outcome belongs to one of its application's decisions, and so counts once."""
        loans = loan_outcomes.c
        found = self._connection.execute(
            select(*loans["application_id", "decided_at", "bad"]).where(
                loans.model == self._name,
                loans.application_id.in_({row.application_id for row in rows}),
            )
        )
        known = {(id, decided_at): bad for id, decided_at, bad in found}
        return np.array(
            [known.get((row.application_id, row.decided_at)) for row in rows], np.float64
        )

    def _scored(self, candidate: Model, decider: Model, rows: list[StoredDecision]) -> Side:
        inputs = [row.inputs for row in rows]
        names = set().union(*inputs)
        # A field that the decider stored is absent only where the producer did not send it.
        for field in candidate.unsent(decider.stored_fields):
            spellings = {name for name in names if candidate.stored_name(name) == field}
            self.comparison.missing_inputs[field] += sum(map(spellings.isdisjoint, inputs))
        return Side(candidate, candidate.score_records(inputs, names))


def _replaced(connection: Connection, chosen: Sequence[ColumnElement[bool]]) -> set[UUID]:
    """The keys of those decisions that a later one of them corrects, or decides again."""
    columns = decisions.c["key", "application_id", "applicant_id", "decided_at", "source_offset"]
    own, later = (select(*columns).where(*chosen).subquery().c for _ in range(2))
    is_replaced = exists().where(
        later.application_id == own.application_id,
        # Schema 0001 gave a whole batch one time.
        tuple_(later.decided_at, later.source_offset) > tuple_(own.decided_at, own.source_offset),
        (later.applicant_id != own.applicant_id).is_not(True),
    )
    return set(connection.scalars(select(own.key).where(is_replaced)))


def _stored(model: Model, rows: Sequence[StoredDecision]) -> Side:
    return Side(model, from_rows(model, rows))
