"""Recording what staff do. Their actions form one chain, and so happen one at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from uuid import uuid4

from sqlalchemy import Connection, Table

from scorestream.errors import ScorestreamError
from scorestream_registry.database.session import actor, has_logins
from scorestream_registry.seals.sealing import OpenSeal

CHAIN = "compliance"


class ActionLog:
    """The next seal of the chain of staff actions.

    Until its transaction ends, nobody else overrides, issues, holds or erases. Read the records
    that an action depends on only after opening it.
    """

    def __init__(self, connection: Connection, *, pause_decisions: bool = False) -> None:
        self.connection = connection
        self.seal = OpenSeal(connection, CHAIN, pause_decisions=pause_decisions)
        self.time = self.seal.time
        self.has_actions = False
        self.stamp: dict[str, object] = {
            "recorded_at": self.time,
            "actor": actor(connection),
            "self_declared": not has_logins(connection),
        }

    def add(self, table: Table, actions: Sequence[Mapping[str, object]]) -> None:
        """Insert actions with their time and actor. A field that is not given is null."""
        stamped = [
            {"key": uuid4(), "salt": os.urandom(16), **self.stamp, **action} for action in actions
        ]
        self.seal.add_many(table, stamped)
        self.has_actions |= bool(stamped)


@contextmanager
def locked_action_log(
    connection: Connection, *, pause_decisions: bool = False
) -> Iterator[ActionLog]:
    """Open the action log, and seal whatever was added to it.

    With `pause_decisions`, no batch is being recorded until the transaction ends.
    """
    log = ActionLog(connection, pause_decisions=pause_decisions)
    yield log
    if log.has_actions:
        log.seal.close()


def require_reason(reason: str) -> str:
    """A reason for the permanent record, which must say something."""
    if not reason.strip():
        raise ScorestreamError("the reason is empty: say why with --reason")
    return reason.strip()
