"""Recording what the compliance staff do. Their acts form one chain, and so take turns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Table

from scorestream.errors import ScorestreamError
from scorestream_registry.database.bulk import to_arrow
from scorestream_registry.database.connection import is_postgresql
from scorestream_registry.database.session import actor
from scorestream_registry.seals.fields import SEALED_FIELDS
from scorestream_registry.seals.sealing import OpenSeal

CHAIN = "compliance"


class ActionLog:
    """While it lasts, nobody else overrides, issues, holds or erases. Read only after taking it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.seal = OpenSeal(connection, CHAIN)
        self.time = self.seal.time
        self.has_acted = False
        self.stamp: dict[str, Any] = {
            "recorded_at": self.time,
            "actor": actor(connection),
            "self_declared": not is_postgresql(connection),
        }

    def add(self, table: Table, acts: Sequence[Mapping[str, Any]]) -> None:
        """Insert acts with their time and actor. A field that is not given is null."""
        names = [name for name in SEALED_FIELDS[table.name] if name != "seal"]
        stamped = ({"key": uuid4(), "salt": os.urandom(16), **self.stamp, **act} for act in acts)
        rows = [[act.get(name) for name in names] for act in stamped]
        self.seal.add_many(table, to_arrow((table.c[name] for name in names), rows))
        self.has_acted |= bool(rows)


@contextmanager
def locked_action_log(connection: Connection) -> Iterator[ActionLog]:
    log = ActionLog(connection)
    yield log
    if log.has_acted:
        log.seal.close()


def require_reason(reason: str) -> str:
    """A reason for the permanent record, which must say something."""
    if not reason.strip():
        raise ScorestreamError("the reason is empty: say why with --reason")
    return reason.strip()
