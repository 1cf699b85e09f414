"""Which features producers send, as workers have seen them.

A producer can put personal data in a feature's name, so no name is stored: only a keyed hash of
it, from which the database can say whether a given name was seen.
"""

from collections.abc import Collection, Mapping
from datetime import timedelta
from hashlib import sha256

from sqlalchemy import Connection, delete, func, select

from scorestream.pmml.values import fold
from scorestream.scoring import Model
from scorestream_registry.database.bulk import upsert
from scorestream_registry.database.schema.audit import installation
from scorestream_registry.database.schema.registry import seen_features
from scorestream_registry.database.session import has_logins, now

# Counted back from a model's latest application, so that a quiet weekend forgets nothing.
RECENT = timedelta(days=1)


def note_feature_names(connection: Connection, seen: Mapping[str, Collection[str]]) -> None:
    """Note the names that were seen for each model, and forget those that are no longer sent."""
    if not any(seen.values()):
        return
    moment = now(connection)
    secret = _secret(connection)
    # In one order on every worker, so that two cannot deadlock.
    for model in sorted(seen):
        hashes = sorted({_hash(secret, name) for name in seen[model]})
        if hashes:
            rows = [{"model": model, "name_hash": each, "seen_at": moment} for each in hashes]
            upsert(connection, seen_features, rows)
            stale = seen_features.c.seen_at < moment - RECENT
            connection.execute(delete(seen_features).where(seen_features.c.model == model, stale))


def unsent_fields(connection: Connection, name: str, model: Model) -> list[str]:
    """The fields that a version needs, and that no recent application of the model has sent.

    Empty if no worker has yet seen an application for the model.
    """
    needed = model.unsent([])
    if has_logins(connection):
        # An operator may read neither the hashes nor their key.
        folded = [fold(field) for field in needed]
        unseen = set(connection.scalars(select(func.unseen_features(name, folded))))
        return [field for field in needed if fold(field) in unseen]
    query = select(seen_features.c.name_hash).where(seen_features.c.model == name)
    seen = set(connection.scalars(query))
    secret = _secret(connection)
    return [field for field in needed if seen and _hash(secret, field) not in seen]


def _secret(connection: Connection) -> bytes:
    secret: bytes = connection.execute(select(installation.c.secret)).scalar_one()
    return secret


def _hash(secret: bytes, name: str) -> str:
    return sha256(fold(name).encode(errors="replace") + secret).hexdigest()
