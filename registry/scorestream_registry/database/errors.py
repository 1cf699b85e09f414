"""The database's errors as ours. A driver's own text can quote a row, so little of it is kept."""

import sqlite3
import sys
from typing import TYPE_CHECKING

from scorestream.errors import Outage, ScorestreamError

if TYPE_CHECKING:
    import psycopg


class DatabaseUnavailable(Outage):
    """The server is down, full, read-only or busy."""


class AlreadyStored(ScorestreamError):
    """A unique key refused a row."""


# Classes of SQLSTATE: connection, invalid transaction state (a standby, or a session ended for
# idling), deadlock, resources, lock timeout, shutdown or statement timeout, I/O.
_PASSING = ("08", "25", "40", "53", "55P03", "57", "58")
_SQLITE_PASSING = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_SQLITE_DUPLICATE = {sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE}


def translate(error: BaseException) -> ScorestreamError | None:
    """Return the error to raise in place of a driver's, or None if it is not a driver's."""
    # The driver is slow to import, and a process that has not done so has met none of its errors.
    if (driver := sys.modules.get("psycopg")) and isinstance(error, driver.Error):
        return _from_postgresql(error)
    if isinstance(error, sqlite3.Error):
        return _from_sqlite(error)
    return None


def _from_postgresql(error: "psycopg.Error") -> ScorestreamError:
    import psycopg

    state, message = error.sqlstate or "", error.diag.message_primary
    if state.startswith(_PASSING) or (not state and isinstance(error, psycopg.OperationalError)):
        cause = message or str(error).partition("\n")[0]
        return DatabaseUnavailable(
            f"the database is unavailable: {cause}. Check the server, and SCORESTREAM_DATABASE_URL"
        )
    if isinstance(error, psycopg.errors.UniqueViolation):
        return AlreadyStored(message)
    if isinstance(error, psycopg.errors.RaiseException):
        return ScorestreamError(message)
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return ScorestreamError(
            f"{message}: this login lacks the role for that. Use another login, or ask the "
            "database's owner for `scorestream db grant LOGIN ROLE`"
        )
    detail = message if state[:2] == "42" else type(error).__name__
    return ScorestreamError(f"the database refused a statement: {detail} (SQLSTATE {state})")


def _from_sqlite(error: sqlite3.Error) -> ScorestreamError:
    code = getattr(error, "sqlite_errorcode", 0)
    if code & 0xFF in _SQLITE_PASSING:
        return DatabaseUnavailable(f"the database is unavailable: {error}")
    if code in _SQLITE_DUPLICATE:
        return AlreadyStored(str(error))
    return ScorestreamError(f"the database refused a statement: {error}")
