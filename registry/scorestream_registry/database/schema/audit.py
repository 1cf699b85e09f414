"""Decisions, dead letters and the seals over them.

The tables that workers fill have no foreign keys or insert triggers, which would be paid for on
every row; `audit verify` checks what those would. Erasure empties a row but leaves `key`, `seal`,
its time and its `leaf`: the unique key then still says "seen before", and the seal still adds up.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Sequence,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    text,
)

from scorestream_registry.database.schema.columns import Id, Time, metadata

# One row. The secret keys the hash of model and event_id that outlives erasure.
installation = Table("installation", metadata, Column("secret", LargeBinary, primary_key=True))

seal_ids = Sequence("seal_ids", metadata=metadata)

seals = Table(
    "seals",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("chain", Id, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("format", Integer, nullable=False),
    Column("sealed_at", Time, nullable=False),
    Column("summary", Text, nullable=False),
    Column("root", LargeBinary, nullable=False),
    Column("marks", LargeBinary, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    UniqueConstraint("chain", "sequence"),
)

decisions = Table(
    "decisions",
    metadata,
    Column("key", Uuid, primary_key=True),
    Column("seal", BigInteger, nullable=False),
    Column("decided_at", Time, nullable=False, index=True),
    Column("received_at", Time),
    Column("submitted_at", Time),
    Column("score", Double),
    Column("raw_score", Double),
    Column("bad_probability", Double),
    Column("source_offset", BigInteger),
    Column("source_partition", Integer),
    Column("version", Integer),
    Column("salt", LargeBinary),
    Column("model", Text),
    Column("event_id", Id),
    Column("application_id", Id),
    Column("applicant_id", Id),
    Column("outcome", Text),
    Column("grade", Text),
    Column("reasons", Text),  # JSON: [[number in reason_texts, points], ...]
    Column("inputs", Text),  # JSON object
    Column("language", Text),
    Column("credit_report", Text),  # JSON object
    Column("leaf", LargeBinary),
    Column("erased_by", BigInteger),
    # A hash index takes random ids at half a B-tree's cost, but slows down on a value that is
    # repeated very often, as a stand-in for an unknown applicant may be.
    Index(None, "application_id", postgresql_using="hash"),
    Index(None, "applicant_id", postgresql_where=text("applicant_id IS NOT NULL")),
)

dead_letter_records = Table(
    "dead_letter_records",
    metadata,
    Column("key", Uuid, primary_key=True),
    Column("seal", BigInteger, nullable=False),
    Column("recorded_at", Time, nullable=False, index=True),
    Column("received_at", Time),
    Column("submitted_at", Time),
    Column("source_offset", BigInteger),
    Column("source_partition", Integer),
    Column("version", Integer),  # Null unless a version looked at it.
    Column("source_topic", Text),
    Column("salt", LargeBinary),
    Column("model", Text),
    Column("event_id", Id),
    Column("application_id", Id, index=True),
    Column("applicant_id", Id, index=True),
    Column("language", Text),
    Column("credit_report", Text),  # JSON object
    Column("code", Text),
    Column("field", Text),
    Column("message", Text),
    Column("payload", LargeBinary),
    Column("leaf", LargeBinary),
    Column("erased_by", BigInteger),
)

# What a shadow version would have decided. `key` and `decided_at` are the real decision's.
shadow_scores = Table(
    "shadow_scores",
    metadata,
    Column("key", Uuid, nullable=False),
    Column("decided_at", Time, nullable=False, index=True),
    Column("score", Double),
    Column("version", Integer, nullable=False),
    Column("model", Text, nullable=False),
    Column("outcome", Text),
    Column("reasons", Text),
    Column("error", Text),
)
