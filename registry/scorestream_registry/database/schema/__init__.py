"""The tables and privileges as the code expects them. A test holds the migrations to this."""

import importlib
import pkgutil

from scorestream_registry.database.schema.columns import metadata

# Importing a module adds its tables to `metadata`, and its privileges to `PRIVILEGES`.
for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["metadata"]
