"""What the tables share: their metadata, and column types that act alike on both databases."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, Column, DateTime, Dialect, ForeignKey, MetaData, Text
from sqlalchemy.types import TypeDecorator

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_N_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    }
)

# Ids compare as bytes: faster than a locale's rules, and unharmed by an upgrade of them.
Id = Text().with_variant(Text(collation="C"), "postgresql")


class Time(TypeDecorator[datetime]):
    """An instant, always read back in UTC. SQLite keeps it as UTC text."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value if value is None or value.tzinfo else value.replace(tzinfo=UTC)


def seal_column() -> Column[Any]:
    """The seal that covers a row. The row cannot be committed without it."""
    reference = ForeignKey("seals.id", deferrable=True, initially="DEFERRED")
    return Column("seal", BigInteger, reference, nullable=False)
