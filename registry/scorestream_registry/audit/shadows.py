"""Scoring with shadow versions, after the real decisions are out and apart from them."""

from scorestream_registry.audit.encoding import NewDecisions
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import Same, Values, row_format
from scorestream_registry.database.schema.audit import shadow_scores
from scorestream_registry.models.catalog import Version


def shadow_rows(shadow: Version, decided: NewDecisions) -> EncodedRows:
    """What the shadow would have decided, under the real decisions' keys and times."""
    scores = shadow.model.score_records(decided.scored.features, decided.scored.names)
    errors: list[str | None] = [None] * len(scores)
    for row, error in scores.errors.items():
        errors[row] = error.code
    columns: dict[str, Values] = {
        **to_columns(shadow.model, scores),
        "key": decided.keys,
        "decided_at": decided.times,
        "model": Same(shadow.id.model),
        "version": Same(shadow.id.version),
        "error": errors,
    }
    shadow_format = row_format(shadow_scores)
    return EncodedRows(shadow_format, shadow_format.encode(len(scores), columns))
