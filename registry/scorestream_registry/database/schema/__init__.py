"""The tables as the code expects them. A test holds the migrations to this."""

from scorestream_registry.database.schema import audit, compliance, monitoring, operations, registry
from scorestream_registry.database.schema.columns import metadata

__all__ = ["audit", "compliance", "metadata", "monitoring", "operations", "registry"]
