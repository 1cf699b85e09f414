"""Scoring with shadow versions, after the real decisions are out and apart from them."""

from datetime import datetime

import pyarrow as pa
from sqlalchemy import Connection

from scorestream_registry.audit.batch import pick
from scorestream_registry.audit.routing import Scored
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.database.bulk import KEY, TIME, insert_rows
from scorestream_registry.database.schema.audit import shadow_scores
from scorestream_registry.database.session import wait_briefly
from scorestream_registry.models.catalog import Version


def record_shadow(
    connection: Connection, shadow: Version, decided: Scored, keys: list[bytes], at: datetime
) -> None:
    scores = shadow.model.score_records(decided.features, decided.names)
    count, columns = len(scores), to_columns(shadow.model, scores)
    errors: list[str | None] = [None] * count
    for row, error in scores.errors.items():
        errors[row] = error.code
    rows = {
        "key": pa.array(pick(keys, decided.places), KEY),
        "decided_at": pa.repeat(pa.scalar(at, TIME), count),
        "model": pa.repeat(shadow.id.model, count),
        "version": pa.repeat(pa.scalar(shadow.id.version, pa.int32()), count),
        "error": pa.array(errors, pa.string()),
        **{name: columns[name] for name in ("score", "outcome", "reasons")},
    }
    wait_briefly(connection)
    insert_rows(connection, shadow_scores, pa.record_batch(rows))
