"""Decisions as a flat table, with a column for each reason and each input."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from sqlalchemy import Connection, select

from scorestream_registry.audit.search import FIELDS, Selection
from scorestream_registry.database.schema.audit import decisions
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId, version_states

_PLAIN = [name for name in FIELDS if name not in ("reasons", "inputs")]
_NO_REASON = {"code": None, "text": None, "points": None}


class FlatLayout:
    """A decision holds the inputs of all its model's live versions, so every version counts."""

    def __init__(self, connection: Connection, selection: Selection) -> None:
        names = set(connection.scalars(select(decisions.c.model).where(*selection).distinct()))
        catalog = Catalog()
        self._width = 0
        self._inputs: dict[str, str] = {}
        for state in version_states(connection):
            if state.model in names and state.approved_at:
                model = catalog.version(connection, VersionId(state.model, state.version)).model
                self._width = max(self._width, model.reason_width)
                self._inputs |= {_folded(name): name for name in model.stored_fields}

    @property
    def columns(self) -> list[str]:
        ranks = range(1, self._width + 1)
        own = _PLAIN + [f"reason_{n}{part}" for n in ranks for part in ("", "_text", "_points")]
        return own + [
            f"inputs.{name}" if folded in own else name for folded, name in self._inputs.items()
        ]

    def rows(self, records: Iterable[dict[str, Any]]) -> Iterator[list[Any]]:
        for record in records:
            row = [record[name] for name in _PLAIN]
            for reason in record["reasons"] + [_NO_REASON] * (self._width - len(record["reasons"])):
                row += reason.values()
            given = {_folded(k): v for k, v in record["inputs"].items() if v is not None}
            yield [*row, *map(given.get, self._inputs)]


@cache
def _folded(name: str) -> str:
    return name.strip().casefold()
