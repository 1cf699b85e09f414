"""Counting decisions by group. Only ids go to the database, and never a group."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, func, select

from scorestream.errors import ScorestreamError
from scorestream.reports.fairness import GroupCounts
from scorestream.scoring import Model
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.models.versions import VersionId
from scorestream_registry.monitoring.period import Period, rescore

_IDS_AT_A_TIME = 10_000


def count_groups(
    connection: Connection,
    version: VersionId,
    model: Model,
    period: Period,
    id_column: str,
    labels: Mapping[str, str],
) -> tuple[dict[str, GroupCounts], int]:
    """Return each group's counts, and how many ids have no decision.

    An application that the version decided more than once counts once, as it was decided last.
    """
    counts: dict[str, GroupCounts] = {}
    # Sorted, so that the order of the queries says nothing about the groups.
    ids, unmatched = sorted(labels), len(labels)
    for start in range(0, len(ids), _IDS_AT_A_TIME):
        rows = _latest(connection, version, period, id_column, ids[start : start + _IDS_AT_A_TIME])
        unmatched -= len({row.id for row in rows})
        by_group = defaultdict(list)
        for row in rows:
            if row.outcome is None:
                raise ScorestreamError(f"{version} has no cut-off, so it approves nobody")
            by_group[labels[row.id]].append(row)
        for group, own in by_group.items():
            more = GroupCounts(
                rescore(model, (row.inputs for row in own)),
                sum(row.outcome == "approve" for row in own),
                sum(row.final_outcome == "approve" for row in own),
            )
            counts[group] = counts[group] + more if group in counts else more
    return counts, unmatched


def _latest(
    connection: Connection, version: VersionId, period: Period, id_column: str, ids: list[str]
) -> list[Any]:
    decided, acts = decisions.c, override_records.c
    overrides_it = (acts.application_id == decided.application_id) & (acts.decision == decided.key)
    rows = connection.execute(
        select(
            *decided["application_id", "outcome", "inputs"],
            decided[id_column].label("id"),
            func.coalesce(acts.outcome, decided.outcome).label("final_outcome"),
        )
        .outerjoin_from(decisions, override_records, overrides_it)
        .where(decided[id_column].in_(ids), version.matches(decisions))
        .where(period.holds(decided.decided_at))
        .order_by(decided.decided_at, decided.source_offset, acts.recorded_at)
    )
    return list({row.application_id: row for row in rows}.values())
