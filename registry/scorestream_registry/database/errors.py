"""The database's errors as ours. A driver's own text can quote a row, so little of it is kept."""

import re
import sqlite3
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.database.schema.privileges import PRIVILEGES, Role

if TYPE_CHECKING:
    import psycopg


class DatabaseUnavailable(Outage):
    """The server is down, full, read-only or busy."""


class LockTimeout(DatabaseUnavailable):
    """Another session held a lock for too long."""


class SignInRefused(ScorestreamError):
    """The server did not accept a login and password."""


class AlreadyStored(ScorestreamError):
    """A unique key refused a row."""


class NotPermitted(ScorestreamError):
    """The login lacks the role that an act needs."""

    @classmethod
    def for_roles(cls, act: str, roles: Sequence[str], login: str = "LOGIN") -> "NotPermitted":
        return cls(
            f"{act} needs the {' or '.join(roles)} role: use another login, or ask the "
            f"database's owner for `scorestream db grant {login} {roles[0]}`"
        )


# Classes of SQLSTATE: connection, invalid transaction state (a standby, or a session ended for
# idling), deadlock, resources, shutdown or statement timeout, I/O.
_PASSING = ("08", "25", "40", "53", "57", "58")
_SQLITE_PASSING = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_SQLITE_DUPLICATE = {sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE}


def translate(error: BaseException, statement: str | None = None) -> ScorestreamError | None:
    """Return the error to raise in place of a driver's, or None if it is not a driver's.

    Given the statement that failed, a refusal names the roles that may run it.
    """
    # The driver is slow to import, and a process that has not done so has met none of its errors.
    if (driver := sys.modules.get("psycopg")) and isinstance(error, driver.Error):
        return _from_postgresql(error, statement or "")
    if isinstance(error, sqlite3.Error):
        return _from_sqlite(error)
    return None


def _from_postgresql(error: "psycopg.Error", statement: str) -> ScorestreamError:
    import psycopg

    state = error.sqlstate or ""
    message = error.diag.message_primary or ""
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return LockTimeout(f"the database is unavailable: {message}. See `scorestream status`")
    if state.startswith(_PASSING) or (not state and isinstance(error, psycopg.OperationalError)):
        cause = message or str(error).partition("\n")[0]
        return DatabaseUnavailable(
            f"the database is unavailable: {cause}. Check the server, and SCORESTREAM_DATABASE_URL"
        )
    if isinstance(error, psycopg.errors.UniqueViolation):
        return AlreadyStored(message)
    if isinstance(error, psycopg.errors.RaiseException):
        for_a_role = "`scorestream db grant " in message
        return NotPermitted(message) if for_a_role else ScorestreamError(message)
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return _refusal(message, statement)
    detail = message if state[:2] == "42" else type(error).__name__
    return ScorestreamError(f"the database refused a statement: {detail} (SQLSTATE {state})")


def _refusal(message: str, statement: str) -> NotPermitted:
    """PostgreSQL's "permission denied for table T", with the roles that would have been allowed."""
    words = set(re.findall(r"\w+", message))
    declared = [each for each in PRIVILEGES if each.name.partition("(")[0] in words]
    verb = statement.lstrip().partition(" ")[0].upper()
    action = {"COPY": "INSERT", "WITH": "SELECT"}.get(verb, verb)
    whole = [each for each in declared if action in each.actions.split(", ")]
    allowed = {role for each in whole or declared for role in each.roles}
    if 0 < len(allowed) < len(Role):
        # The role that only reads is the least that would do.
        roles = sorted(allowed, key=lambda role: (role != Role.AUDITOR, list(Role).index(role)))
        return NotPermitted.for_roles(f"{message}: that", roles)
    return NotPermitted(
        f"{message}: this login has no role for that in this database. Ask its owner for "
        "`scorestream db grant LOGIN ROLE`, or for `scorestream db upgrade` after a restore"
    )


def _from_sqlite(error: sqlite3.Error) -> ScorestreamError:
    code = getattr(error, "sqlite_errorcode", 0)
    if code & 0xFF in _SQLITE_PASSING:
        return DatabaseUnavailable(f"the database is unavailable: {error}")
    if code in _SQLITE_DUPLICATE:
        return AlreadyStored(str(error))
    return ScorestreamError(f"the database refused a statement: {error}")
