"""The names of the features that producers send, as workers have seen them."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import Connection, delete, select

from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.schema.operations import feature_names
from scorestream_registry.database.session import now

# Counted back from a model's latest application, so that a quiet weekend forgets nothing.
RECENT = timedelta(days=1)


def note_feature_names(connection: Connection, seen: Mapping[str, Collection[str]]) -> None:
    moment = now(connection)
    # In one order on every worker, so that two cannot deadlock.
    for model in sorted(seen):
        records = [
            {"model": model, "name": name, "seen_at": moment} for name in sorted(seen[model])
        ]
        if records:
            upsert(connection, feature_names, records)
            stale = feature_names.c.seen_at < moment - RECENT
            connection.execute(delete(feature_names).where(feature_names.c.model == model, stale))


def recent_feature_names(connection: Connection, model: str) -> list[str]:
    """Empty if no worker has yet seen an application for the model."""
    names = select(feature_names.c.name).where(feature_names.c.model == model)
    return list(connection.scalars(names))
