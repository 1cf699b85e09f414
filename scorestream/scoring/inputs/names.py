"""Which field a feature's name means."""

from collections.abc import Iterable, Mapping
from typing import Any

from scorestream.errors import InvalidApplication
from scorestream.pmml.values import by_folded, fold

Record = Mapping[str, Any]
"""An application's features by name, as they were received."""


class FieldNames:
    """Which of some fields a feature's name means."""

    def __init__(self, names: Iterable[str]) -> None:
        self.exact = frozenset(names)
        self._spellings = by_folded(self.exact)

    def meaning(self, name: object) -> str | None:
        """Return the field of this name, or the only one apart from letter case and space."""
        if not isinstance(name, str):
            return None
        return name if name in self.exact else self._spellings.get(fold(name))

    def aliases(self, names: Iterable[str]) -> dict[str, str]:
        """Return the field for each name that means one without being its exact name."""
        others = set(names) - self.exact
        return {name: meant for name in others if (meant := self.meaning(name)) is not None}

    def renamed(self, record: Record, aliases: Mapping[str, str] | None = None) -> Record:
        """Return the record with its fields under their exact names. An exact name wins."""
        aliases = self.aliases(record) if aliases is None else aliases
        found: dict[str, Any] = {}
        for alias in filter(aliases.__contains__, record):
            if (name := aliases[alias]) not in record:
                value = record[alias]
                if (first := found.setdefault(name, value)) is not value and first != value:
                    problem = f"{name} is given twice, in different letter case or spacing"
                    raise InvalidApplication("ambiguous_field", name, problem)
        return {**record, **found} if found else record
