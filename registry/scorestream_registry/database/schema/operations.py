"""What workers note about themselves and their input. These rows are overwritten."""

from sqlalchemy import BigInteger, Column, Identity, Integer, Table, Text

from scorestream_registry.database.schema.columns import Time, metadata

positions = Table(
    "positions",
    metadata,
    Column("consumer_group", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("topic_id", Text, primary_key=True),
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("next_offset", BigInteger, nullable=False),
)

# Moves that `topics resume` has asked for, and that no worker has yet applied to `positions`.
position_resets = Table(
    "position_resets",
    metadata,
    Column(
        "id", BigInteger().with_variant(Integer, "sqlite"), Identity(always=True), primary_key=True
    ),
    Column("consumer_group", Text, nullable=False),
    Column("topic", Text, nullable=False),
    Column("topic_id", Text, nullable=False),
    Column("partition", Integer, nullable=False),
    # The position at the time, if there was one. Once that has moved, the reset is void.
    Column("from_offset", BigInteger),
    Column("next_offset", BigInteger, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("consumer_group", Text, nullable=False),
    Column("seen_at", Time, nullable=False),
    Column("partitions", Text, nullable=False),  # JSON array
    Column("versions", Text, nullable=False),  # JSON array of InUse
)
