"""Counts for monitoring."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from scorestream.database.schema.columns import Time, metadata

tallies = Table(
    "tallies",
    metadata,
    Column("seal", BigInteger, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("decided_at", Time, nullable=False),
    Column("tally", Text, nullable=False),  # JSON
)
