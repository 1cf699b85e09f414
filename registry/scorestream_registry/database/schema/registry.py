"""Model versions and everything that was done with them. Rows are only ever added."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    column,
    table,
)

from scorestream_registry.database.schema.columns import Time, metadata, seal_column
from scorestream_registry.database.schema.privileges import EVERY_ROLE, Role, allow

versions = Table(
    "versions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("digest", Text, nullable=False),
    Column("pmml", LargeBinary, nullable=False),
    Column("settings", Text, nullable=False),
    seal_column(),
    UniqueConstraint("model", "digest"),
)

# A version's reasons by number, so that a decision stores numbers and SQL can still word them.
reason_texts = Table(
    "reason_texts",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("code", Text, nullable=False),
    Column("text", Text),
    seal_column(),
    ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
)

model_events = Table(
    "model_events",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("model", Text, nullable=False),
    Column("version", Integer),
    Column("action", Text, nullable=False),
    Column("role", Text),
    Column("percent", Double),
    Column("effective_at", Time, nullable=False),
    Column("recorded_at", Time, nullable=False),
    Column("actor", Text, nullable=False),
    Column("self_declared", Boolean, nullable=False),
    Column("reason", Text, nullable=False),
    seal_column(),
    ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
    Index(None, "model", "version"),
)

# The versions that were stored under schema 0001, when workers took any version on trust.
grandfathered_versions = Table(
    "grandfathered_versions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
)

# The features that producers send. A producer can put anything in a feature's name, so only a
# keyed hash of it is kept. These rows are overwritten.
seen_features = Table(
    "seen_features",
    metadata,
    Column("model", Text, primary_key=True),
    Column("name_hash", Text, primary_key=True),
    Column("seen_at", Time, nullable=False),
)


# Views, defined by the migrations.
model_event_refusals = table("model_event_refusals", column("id"), column("refusal"))
model_versions = table(
    "model_versions",
    *map(column, ["model", "version", "digest", "state", "registered_by", "approved_by"]),
    column("registered_at", Time),
    column("approved_at", Time),
    column("self_declared", Boolean),
)
deployment_history = table(
    "deployment_history",
    *map(column, ["id", "model", "version", "role", "percent", "action", "actor", "reason"]),
    column("effective_at", Time),
    column("ended_at", Time),
)

allow("SELECT", on=["versions", "reason_texts", "model_events"], to=EVERY_ROLE)
allow("SELECT", on=["model_event_refusals", "model_versions", "deployment_history"], to=EVERY_ROLE)
allow("INSERT", on=["versions", "reason_texts"], to=Role.MAKER)
allow("INSERT", on="model_events", to=[Role.MAKER, Role.CHECKER, Role.OPERATOR])
allow("SELECT", on="grandfathered_versions", to=EVERY_ROLE)
allow("SELECT, INSERT, UPDATE, DELETE", on="seen_features", to=Role.WORKER)
allow("EXECUTE", on="unseen_features(text, text[])", to=Role.OPERATOR)
