"""Scoring with shadow versions, after the real decisions are out and apart from them."""

from scorestream.joining import Column
from scorestream_registry.audit.encoding import NewDecisions
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import row_format
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema.audit import shadow_scores
from scorestream_registry.models.catalog import Version


def shadow_rows(shadow: Version, parts: list[NewDecisions]) -> EncodedRows:
    """What the shadow would have decided, under the real decisions' keys and times."""
    rows = [row for decided in parts for row in _part_rows(shadow, decided).encoded]
    return EncodedRows(row_format(shadow_scores), rows)


def _part_rows(shadow: Version, decided: NewDecisions) -> EncodedRows:
    scores = shadow.model.score_records(decided.scored.features, decided.scored.names)
    errors: list[str | None] = [None] * len(scores)
    for row, error in scores.errors.items():
        errors[row] = error.code
    columns: dict[str, Column] = {
        **to_columns(shadow.model, scores),
        "key": decided.keys,
        "decided_at": decided.times,
        "model": shadow.id.model,
        "version": shadow.id.version,
        "error": errors,
    }
    return from_columns(row_format(shadow_scores), len(scores), columns)
