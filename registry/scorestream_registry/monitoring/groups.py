"""Counting decisions by group. Only ids go to the database, and never a group."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import Connection, select

from scorestream.errors import ScorestreamError
from scorestream.reports.fairness import Fairness, GroupCounts, compare_groups
from scorestream.scoring import Tally
from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.rows import decisions
from scorestream_registry.audit.search import Criteria
from scorestream_registry.database.bulk import has_text
from scorestream_registry.database.schema.audit import joint_applicants
from scorestream_registry.models.versions import load_model
from scorestream_registry.monitoring.periods import Period, reported_version

_IDS_AT_A_TIME = 10_000
_TIME = "%Y-%m-%d %H:%M:%S"


class _Decided(NamedTuple):
    id: str
    key: UUID
    application_id: str
    model: str
    version: int
    decided_at: datetime
    outcome: str | None
    inputs: str


def fairness_on_log(
    connection: Connection,
    reference: str,
    period: Period,
    id_column: str,
    labels: Mapping[str, str],
    reference_group: str | None,
) -> Fairness:
    """Compare groups over all that NAME, or NAME@3, decided in a period.

    `labels` gives the group of each application_id or applicant_id, as `id_column` says. An
    application counts once, as it was decided last. Versions differ in their characteristics, so
    those are compared for one: the champion at the end of the period.
    """
    described = reported_version(connection, reference, period)
    model = load_model(connection, described)
    applications: Counter[str] = Counter()
    approved: Counter[str] = Counter()
    finally_approved: Counter[str] = Counter()
    tallies: dict[str, Tally] = defaultdict(model.empty_tally)
    versions: set[int] = set()
    times: list[datetime] = []
    matched = 0
    # Sorted, so that the order of the queries says nothing about the groups.
    ids = sorted(labels)
    for start in range(0, len(ids), _IDS_AT_A_TIME):
        rows = _latest(
            connection, reference, period, id_column, ids[start : start + _IDS_AT_A_TIME]
        )
        matched += len({row.id for row in rows})
        inputs = defaultdict(list)
        for row, stands in zip(rows, _finally_approved(connection, rows, id_column), strict=True):
            if row.outcome is None:
                version = f"{described.model}@{row.version}"
                raise ScorestreamError(f"{version} has no cut-off, so it approves nobody")
            group = labels[row.id]
            applications[group] += 1
            approved[group] += row.outcome == "approve"
            finally_approved[group] += stands
            if row.version == described.version:
                inputs[group].append(msgspec.json.decode(row.inputs))
        for group, own in inputs.items():
            tallies[group] += model.tally(model.score_records(own))
        versions.update(row.version for row in rows)
        times += [extreme(row.decided_at for row in rows) for extreme in (min, max) if rows]
    if not matched:
        raise ScorestreamError(f"no {id_column} of the groups has a decision by {reference}")
    counts = {
        group: GroupCounts(count, approved[group], finally_approved[group], tallies[group])
        for group, count in applications.items()
    }
    chosen, shown = compare_groups(model.description, counts, reference_group)
    numbers = ", ".join(map(str, sorted(versions)))
    return Fairness(
        model=described.model,
        version=described.version,
        source=(
            f"{applications.total():,} applications decided from {min(times):{_TIME}}"
            f" to {max(times):{_TIME}} UTC, by version{'s' * (len(versions) > 1)} {numbers}"
        ),
        high_is_bad=model.high_is_bad,
        reference=chosen,
        groups=shown,
        hidden_groups=len(counts) - len(shown),
        unmatched_labels=len(labels) - matched,
        without=[],
    )


def _latest(
    connection: Connection, reference: str, period: Period, id_column: str, ids: list[str]
) -> list[_Decided]:
    """Each id's applications, as the model last decided them."""
    decided = decisions.c
    chosen = Criteria(period.start, period.end, reference).conditions(connection)
    columns = decided[_Decided._fields[1:]]
    queries = [select(decided[id_column], *columns).where(decided[id_column].in_(ids))]
    if id_column == "applicant_id":
        joint = joint_applicants.c
        its_decision = (decided.application_id == joint.application_id) & (
            decided.key == joint.decision
        )
        together = select(joint.applicant_id, *columns).join_from(
            joint_applicants, decisions, its_decision
        )
        queries.append(together.where(joint.applicant_id.in_(ids)))
    rows = [
        _Decided._make(row) for query in queries for row in connection.execute(query.where(*chosen))
    ]
    rows.sort(key=lambda row: row.decided_at)
    latest = {(row.id, row.application_id): row for row in rows}
    if id_column == "application_id":
        return list(latest.values())
    # A correction that names nobody is about those who were named before it.
    unnamed = select(decided.application_id, *columns).where(
        has_text(connection, decided.application_id, {row.application_id for row in rows}),
        decided.applicant_id.is_(None),
        decided.applicants.is_(None),
        *chosen,
    )
    last = {
        row[0]: _Decided._make(row) for row in connection.execute(unnamed.order_by("decided_at"))
    }
    return [
        max(row, last.get(row.application_id, row), key=lambda each: each.decided_at)._replace(
            id=row.id
        )
        for row in latest.values()
    ]


def _finally_approved(connection: Connection, rows: list[_Decided], id_column: str) -> list[bool]:
    """Whether each is approved once underwriters have had their say.

    A model's later decision, outside the period or by another version, is no override.
    """
    final = final_decisions_of(connection, {row.application_id for row in rows}).c
    columns = final["application_id", "model", "decision", "decided_by", "outcome"]
    by_id = defaultdict(list)
    for each in connection.execute(select(final[id_column].label("id"), *columns)):
        by_id[each.id, each.application_id, each.model].append(each)

    def outcome(row: _Decided) -> str | None:
        standing = by_id[row.id, row.application_id, row.model]
        on_it = [each for each in standing if each.decision == row.key]
        found = on_it or [each for each in standing if each.decided_by == "underwriter"]
        return found[0].outcome if found else row.outcome

    return [outcome(row) == "approve" for row in rows]
