"""The tables that seals cover."""

from scorestream_registry.database.schema import metadata
from scorestream_registry.seals.fields import SEALED_FIELDS

_SEALED = [metadata.tables[name] for name in SEALED_FIELDS]

ERASABLE = [table for table in _SEALED if "leaf" in table.c]
"""Their first three sealed fields are the key, the seal and the time. Erasure empties the rest."""

PERMANENT = [table for table in _SEALED if "leaf" not in table.c]
"""The registry and the orders: few rows, which are never erased."""
