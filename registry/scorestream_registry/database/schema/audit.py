"""Decisions, dead letters and the seals over them.

The tables that workers fill have no foreign keys or insert triggers, which would be paid for on
every row; `audit verify` checks what those would. Erasure empties a row but leaves `key`, `seal`,
its time and its `leaf`: the key then still says "seen before", and the seal still adds up.

Read decisions through `audit.rows`, which knows how they are partitioned, keyed and compacted.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Identity,
    Integer,
    LargeBinary,
    Sequence,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
)

from scorestream_registry.database.schema.columns import Id, Time, metadata
from scorestream_registry.database.schema.staff_actions import BULKY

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
    Column("sealed_at", Time, nullable=False, index=True),
    Column("summary", Text, nullable=False),
    Column("root", LargeBinary, nullable=False),
    Column("marks", LargeBinary, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    UniqueConstraint("chain", "sequence"),
)

# On PostgreSQL this is partitioned by seal. Each partition has indexes of its own, on decided_at,
# application_id and applicant_id, and `event_keys` keeps the keys unique.
decisions = Table(
    "decisions",
    metadata,
    Column("key", Uuid, primary_key=True),
    Column("seal", BigInteger, nullable=False),
    Column("decided_at", Time, nullable=False),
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
    Column("inputs", Text, info=BULKY),  # JSON: an object, or an array if there is an input_layout
    Column("language", Text),
    Column("credit_report", Text),  # JSON: an object, or an array of them
    Column("leaf", LargeBinary),
    Column("erased_by", BigInteger),
    Column("details", Text),  # JSON object: the offer, and the other cards' results
    Column("applicants", Integer),  # If there are several: how many are in joint_applicants.
    Column("inputs_changed", Boolean),  # Against those that the underwriter of `override` saw.
    Column("first_offset", BigInteger),  # If it was redriven: that of its first dead letter.
    Column("override", Uuid),  # The key of an underwriter's earlier decision on the application.
    Column("input_layout", Uuid),
    Column("first_failed_at", Time),  # When that dead letter was recorded.
    info={"partitioned": True},
)

event_keys = Table(
    "event_keys",
    metadata,
    Column("short_key", BigInteger, primary_key=True, autoincrement=False),
    Column("rest", BigInteger, nullable=False),
    Column("seal", BigInteger, nullable=False),
    Column("decided_at", Time, nullable=False),
)

# Keyed hashes of the events and the bytes of erased dead letters. On PostgreSQL such an event is
# in event_keys too, under the seal 0.
erased_messages = Table("erased_messages", metadata, Column("key", Uuid, primary_key=True))

input_layouts = Table(
    "input_layouts",
    metadata,
    Column("id", Uuid, primary_key=True),  # The first half of the SHA-256 of `names`.
    Column("names", Text, nullable=False),  # JSON array
)

# Only the SQL functions `tend_decisions` and `index_decisions` use this.
decision_partitions = Table(
    "decision_partitions",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("opened_at", Time, nullable=False),
    Column("is_indexed", Boolean, nullable=False),
    Column("full_bytes", BigInteger, nullable=False),
    Column("measured_at", Time, nullable=False),
    Column("measured_bytes", BigInteger, nullable=False),
    Column("busy_at", Time, nullable=False),
)

# Everyone who applied together, each in a row that can be erased without the others. Their
# decision or dead letter then has no applicant_id, language or credit_report of its own.
joint_applicants = Table(
    "joint_applicants",
    metadata,
    Column("key", Uuid, primary_key=True),
    Column("seal", BigInteger, nullable=False),
    Column("recorded_at", Time, nullable=False, index=True),
    Column("salt", LargeBinary),
    Column("decision", Uuid, index=True),  # The key of a decision, or of a dead letter.
    Column("position", Integer),  # 0 for the primary applicant.
    Column("application_id", Id, index=True),
    Column("applicant_id", Id, index=True),
    Column("language", Text),
    Column("credit_report", Text),  # JSON: an object, or an array of them
    Column("leaf", LargeBinary),
    Column("erased_by", BigInteger),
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
    Column("event_id", Id, index=True),
    Column("application_id", Id, index=True),
    Column("applicant_id", Id, index=True),
    Column("language", Text),
    Column("credit_report", Text),  # JSON: an object, or an array of them
    Column("code", Text),
    Column("field", Text),
    Column("message", Text),
    Column("payload", LargeBinary, info=BULKY),
    Column("leaf", LargeBinary),
    Column("erased_by", BigInteger),
    Column("applicants", Integer),
    # Set if the message was too large to keep, so that `payload` is only its beginning.
    Column("payload_length", BigInteger),
    Column("first_offset", BigInteger),  # This and first_failed_at: as for a decision.
    Column("payload_digest", LargeBinary),  # SHA-256
    Column("first_failed_at", Time),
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

# Every decision that was published as `refer`, until it is cleared. It only speeds up the queue.
referral_queue = Table(
    "referral_queue",
    metadata,
    Column("decided_at", Time, primary_key=True),
    Column("seal", BigInteger, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),  # Among equal times.
    Column("key", Uuid, nullable=False),
    Column("application_id", Id, nullable=False),
    Column("model", Text, nullable=False),
)

# Decisions that were made outside the stream, until a worker has published them.
outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), Identity(True), primary_key=True),
    Column("added_at", Time, nullable=False),
    Column("records", Integer, nullable=False),
    Column("record_keys", LargeBinary, nullable=False),  # Of decisions or an override, end to end.
)
