"""Giving a login one of the roles that the migrations define."""

from sqlalchemy import Connection, text

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import is_postgresql


def grant(connection: Connection, login: str, role: str) -> None:
    if not is_postgresql(connection):
        raise ScorestreamError("SQLite has no logins: roles need PostgreSQL")
    statement = connection.scalar(
        text(
            "SELECT format('GRANT %I TO %I', CAST(:role AS text), rolname) FROM pg_roles "
            "WHERE rolname = :login"
        ),
        {"role": f"scorestream_{role}", "login": login},
    )
    if statement is None:
        raise ScorestreamError(f"there is no login {login}: create it first, with `createuser -P`")
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
