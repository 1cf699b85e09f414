"""Setting a candidate beside the decisions in the audit log. Nothing is written or published."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, and_, select

from scorestream.reports.backtest import Comparison, Side
from scorestream.reports.statistics.discrimination import Floats
from scorestream.scoring import Model
from scorestream_registry.audit.rows import decisions
from scorestream_registry.audit.score_columns import from_rows
from scorestream_registry.audit.search import Criteria
from scorestream_registry.database.bulk import records
from scorestream_registry.database.schema.audit import shadow_scores
from scorestream_registry.database.schema.monitoring import loan_outcomes
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.deployments import deployments
from scorestream_registry.models.versions import VersionId

_CHUNK_ROWS = 10_000
_RESULT = ("score", "raw_score", "bad_probability", "grade", "outcome", "reasons")
_LOAN = ("application_id", "model", "decided_at")
_decode = msgspec.json.Decoder().decode


class LogBacktest:
    """Comparisons over the decisions of NAME or NAME@3, from `start` to just before `end`."""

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

    def rescore(self, candidate: Model) -> None:
        """Score the logged inputs, against what was really decided."""
        for model, rows in self._by_version(self._decisions(decisions.c.inputs)):
            scored = self._scored(candidate, model, rows)
            self.comparison.add(_stored(model, rows), scored, _bad_flags(rows))

    def from_shadow(self, candidate: VersionId) -> None:
        """What the candidate scored as a shadow, against the real decisions."""
        shadow = shadow_scores.c
        labelled = [
            shadow[name].label(f"shadow_{name}") for name in ("score", "outcome", "reasons")
        ]
        same = and_(shadow.key == decisions.c.key, shadow.decided_at == decisions.c.decided_at)
        query = self._decisions(*labelled).join_from(decisions, shadow_scores, same)
        for model, rows in self._by_version(query.where(candidate.matches(shadow_scores))):
            theirs = [
                row._replace(
                    score=row.shadow_score, outcome=row.shadow_outcome, reasons=row.shadow_reasons
                )
                for row in rows
            ]
            shadowed = _stored(self._model(candidate), theirs)
            self.comparison.add(_stored(model, rows), shadowed, _bad_flags(rows))

    def from_challenger(self, candidate: VersionId) -> None:
        """What the candidate decided as a challenger, against the champion of that time."""
        history = deployments(self._connection, self._name)
        champions = [each for each in history if each.role == "champion"]
        trials = [d for d in history if (d.version, d.role) == (candidate.version, "challenger")]
        for trial, champion in ((trial, champion) for trial in trials for champion in champions):
            query = self._decisions(decisions.c.inputs).where(candidate.matches(decisions))
            for span in (trial, champion):
                query = query.where(decisions.c.decided_at >= span.effective_at)
                query = (
                    query.where(decisions.c.decided_at < span.ended_at) if span.ended_at else query
                )
            for model, rows in self._by_version(query):
                live = self._model(VersionId(self._name, champion.version))
                rescored = Side(live, live.score_records(_inputs(rows)))
                self.comparison.add(rescored, _stored(model, rows), _bad_flags(rows))

    def _decisions(self, *more: ColumnElement[Any]) -> Select[Any]:
        columns = [decisions.c.version, *(decisions.c[name] for name in _RESULT), *more]
        loans = loan_outcomes.c
        # An outcome belongs to one of an application's decisions, so a loan is counted once.
        its_loan = and_(*(loans[name] == decisions.c[name] for name in _LOAN))
        joined = select(*columns, loans.bad).outerjoin_from(decisions, loan_outcomes, its_loan)
        return joined.where(*self._period)

    def _by_version(self, query: Select[Any]) -> Iterator[tuple[Model, list[Any]]]:
        result = self._connection.execute(query.execution_options(yield_per=_CHUNK_ROWS))
        for chunk in result.partitions():
            groups = defaultdict(list)
            for row in records(result.keys(), chunk):
                groups[row.version].append(row)
            for version, rows in groups.items():
                yield self._model(VersionId(self._name, version)), rows
            self._on_rows(len(chunk))

    def _model(self, version: VersionId) -> Model:
        return self._catalog.version(self._connection, version).model

    def _scored(self, candidate: Model, decider: Model, rows: list[Any]) -> Side:
        inputs = _inputs(rows)
        names = set().union(*inputs)
        # A field that the decider stored is absent only where the producer did not send it.
        for field in candidate.unsent(decider.stored_fields):
            spellings = {name for name in names if candidate.stored_name(name) == field}
            self.comparison.missing_inputs[field] += sum(map(spellings.isdisjoint, inputs))
        return Side(candidate, candidate.score_records(inputs, names))


def _stored(model: Model, rows: list[Any]) -> Side:
    return Side(model, from_rows(model, rows))


def _bad_flags(rows: list[Any]) -> Floats:
    return np.array([row.bad for row in rows], np.float64)


def _inputs(rows: list[Any]) -> list[dict[str, Any]]:
    return [_decode(row.inputs) for row in rows]
