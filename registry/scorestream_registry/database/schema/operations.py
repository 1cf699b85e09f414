"""What workers note about themselves and their input. These rows are overwritten."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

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

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("consumer_group", Text, nullable=False),
    Column("seen_at", Time, nullable=False),
    Column("partitions", Text, nullable=False),  # JSON array
    Column("versions", Text, nullable=False),  # JSON array of InUse
)
