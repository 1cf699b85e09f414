"""Opening a database. PostgreSQL serves production; SQLite is the embedded default.

Nothing rests on a session's state or a server's default: each transaction sets what it needs, so
a pooler may hand the session to another client in between.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError
from sqlalchemy.pool import ConnectionPoolEntry

from scorestream.errors import ScorestreamError
from scorestream_registry.database.errors import DatabaseUnavailable, SignInRefused, translate

if TYPE_CHECKING:
    import psycopg

SCHEMA_REVISION = "0002"
VERSION_TABLE = "scorestream_version"
OLDEST_SQLITE = (3, 35)  # The first with RETURNING.

# Defaults for libpq, which a URL's own parameters override.
_LIBPQ = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "client_encoding": "UTF8",
}
# How values are written as text, and how long to wait. A look-up names many partitions, and
# compiling its plan would take far longer than running it.
_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    "lock_timeout": "20s",
    "jit": "off",
}
# Without these a frozen worker would hold its locks for ever.
_WORKER_SETTINGS = {
    "statement_timeout": "30s",
    "lock_timeout": "10s",
    "idle_in_transaction_session_timeout": "15s",
    "application_name": "scorestream-worker",
}
# A commit must be on disk before its decisions are published. A stricter default is kept.
_DURABLE = (
    "SELECT pg_catalog.set_config('synchronous_commit', 'on', true) "
    "WHERE pg_catalog.current_setting('synchronous_commit') = 'off'"
)
# The schema that holds our tables: the first on the login's search path, or else the only one.
# A database that has none gets them in the first schema of the path.
_FIND_SCHEMA = """
    WITH ours AS (
        SELECT nspname, array_position(current_schemas(false), nspname) AS place
        FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace AS schema ON schema.oid = relnamespace
        WHERE relname = 'model_event_refusals' AND relpersistence = 'p'
    )
    SELECT pg_catalog.pg_backend_pid(), pg_catalog.quote_ident(coalesce(
        (SELECT nspname FROM ours WHERE place IS NOT NULL ORDER BY place LIMIT 1),
        (SELECT min(nspname) FROM ours HAVING count(*) = 1 AND %s),
        current_schema()
    ))
"""
# libpq gives no code for a failure to connect, only words.
_REFUSED_SIGN_IN = re.compile(
    "authentication|pg_hba.conf|not permitted to log in|permission denied"
)
_NOT_ACCEPTED = "the database did not accept that login and password"
_HOST_LIST = re.compile(r"(?P<before>[^/]+://(?:[^/@]*@)?)(?P<hosts>[^/@?]*,[^/@?]*)(?P<after>.*)")
_HOST_AND_PORT = re.compile(r"\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")


def connect(url: str | URL, *, worker: bool = False) -> Engine:
    """Open a database whose schema this release can run on. A worker gets short timeouts."""
    engine = open_database(url, worker=worker)
    try:
        with engine.connect() as connection:
            _check_schema(connection)
    except ScorestreamError:
        engine.dispose()
        raise
    return engine


def connect_as(url: str, login: str, password: str) -> Engine:
    """Open the URL's PostgreSQL database as someone else, who must know their password.

    The URL's own credentials are dropped, and a server that would let the login in without a
    password is not believed. Raises SignInRefused.
    """
    parsed = _parse(url)
    if parsed.get_backend_name() == "sqlite":
        raise ScorestreamError("SQLite has no logins: signing in needs PostgreSQL")
    # Given no password or login, libpq would look for one in its files and the environment.
    if not login or not password or "\0" in login + password:
        raise SignInRefused(_NOT_ACCEPTED)
    personal = (
        parsed.set(username=login, password=password)
        .difference_update_query(["user", "password", "passfile", "sslcert", "sslkey"])
        .update_query_dict({"require_auth": "scram-sha-256,md5,password", "sslcertmode": "disable"})
    )
    with _signing_in():
        return connect(personal)


def sign_in_again(engine: Engine) -> None:
    """Raise SignInRefused if the server would no longer let the engine's login in.

    A connection that is open outlives a new password and NOLOGIN, so this tries a new one.
    """
    pool = engine.pool.recreate()
    try:
        with _signing_in():
            pool.connect().close()
    finally:
        pool.dispose()


@contextmanager
def _signing_in() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        ours = translate(error) or error
        if isinstance(ours, DatabaseUnavailable) and _REFUSED_SIGN_IN.search(str(ours)):
            raise SignInRefused(_NOT_ACCEPTED) from None
        raise ours from None


def open_database(url: str | URL, *, worker: bool = False, create: bool = False) -> Engine:
    """Open a database in any state.

    `create` is for upgrades. It makes a missing SQLite file, and on PostgreSQL it looks for our
    tables only on the login's search path, so that one database can hold several installations.
    """
    parsed = _parse(url) if isinstance(url, str) else url
    if parsed.get_backend_name() == "sqlite":
        engine = _sqlite(parsed, create)
    else:
        settings = _SETTINGS | _WORKER_SETTINGS if worker else _SETTINGS
        engine = _postgresql(parsed, settings, look_off_path=not create)
    event.listen(engine, "handle_error", _raise_ours)
    return engine


@contextmanager
def writing(engine: Engine) -> Iterator[Connection]:
    """A transaction that will write. On SQLite it holds the write lock from the start."""
    with engine.connect().execution_options(writing=True) as connection, connection.begin():
        yield connection


@contextmanager
def reading(engine: Engine) -> Iterator[Connection]:
    """A transaction that sees one unchanging snapshot, and holds up no writer."""
    with engine.connect().execution_options(reading=True) as connection:
        if is_postgresql(connection):
            connection.execution_options(isolation_level="REPEATABLE READ")
        with connection.begin():
            yield connection


def is_postgresql(connection: Connection) -> bool:
    """Whether it is PostgreSQL. Otherwise it is SQLite."""
    return connection.dialect.name == "postgresql"


def transaction_settings(connection: Connection) -> list[str]:
    """The statements that must begin a writing transaction on PostgreSQL.

    SQLAlchemy's transactions run them by themselves. This is for code that uses the driver.
    """
    return [*connection.info["settings"], _DURABLE]


def schema_prefix(connection: Connection) -> str:
    """What goes before a table's name to say its schema, such as `public.`. Empty on SQLite."""
    return f"{connection.info['schema']}." if is_postgresql(connection) else ""


def run_script(connection: Connection, script: str) -> None:
    """Run SQL that has no parameters, so that `%` and `:` in it mean nothing to the driver."""
    connection.exec_driver_sql(script, execution_options={"no_parameters": True})


def schema_revision(connection: Connection) -> str | None:
    """The last migration that was applied, or None if the database has no scorestream schema."""
    tables = inspect(connection)
    if tables.has_table(VERSION_TABLE):
        revision: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
        return revision
    # Schema 0001 kept its number in `alembic_version`, which may be another application's.
    return "0001" if tables.has_table("model_event_refusals") else None


def _check_schema(connection: Connection) -> None:
    found = schema_revision(connection)
    if found is None or found < SCHEMA_REVISION:
        state = "no scorestream schema" if found is None else f"the old schema {found}"
        raise ScorestreamError(
            f"the database has {state}: run `scorestream db upgrade` as its owner"
        )
    if found > SCHEMA_REVISION:
        oldest = connection.scalar(text("SELECT oldest_revision FROM schema_compatibility"))
        if oldest > SCHEMA_REVISION:
            raise ScorestreamError(
                f"the database has the newer schema {found}: upgrade scorestream"
            )


def _parse(url: str) -> URL:
    try:
        parsed = _parse_host_list(url) or make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    known = parsed and parsed.get_backend_name() in ("sqlite", "postgresql", "postgres")
    # A stray "@" in the host is part of a password, which a connection error would print.
    if parsed is None or not known or "@" in (parsed.host or ""):
        raise ScorestreamError(
            "the database URL must be postgresql://LOGIN:PASSWORD@HOST/DATABASE, with special "
            "characters percent-encoded, or sqlite:///FILE"
        )
    return parsed


def _parse_host_list(url: str) -> URL | None:
    """libpq's `host1:5432,host2:5432`, which SQLAlchemy takes only as parameters."""
    parts = _HOST_LIST.fullmatch(url)
    if parts is None or "@" in parts["after"].partition("?")[0]:
        return None
    servers = [m for each in parts["hosts"].split(",") if (m := _HOST_AND_PORT.fullmatch(each))]
    hosts = ",".join(server["host"] for server in servers)
    ports = ",".join(server["port"] or "5432" for server in servers)
    without_hosts = make_url(parts["before"] + parts["after"])
    return without_hosts.update_query_dict({"host": hosts, "port": ports})


def _postgresql(url: URL, settings: dict[str, str], *, look_off_path: bool) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_LIBPQ, **url.query})
    engine = create_engine(
        url,
        hide_parameters=True,
        isolation_level="READ COMMITTED",
        connect_args={"prepare_threshold": None},
        use_native_hstore=False,
    )

    @event.listens_for(engine, "connect")
    def examine(connection: DBAPIConnection, record: ConnectionPoolEntry) -> None:
        driver = cast("psycopg.Connection[tuple[int, str | None]]", connection)
        encoding = driver.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            raise ScorestreamError(
                f"the database's encoding is {encoding}, which cannot hold every name: use a "
                "database that was created with ENCODING 'UTF8'"
            )
        [(server_process, schema)] = driver.execute(_FIND_SCHEMA, [look_off_path]).fetchall()
        driver.rollback()
        if schema is None:
            raise ScorestreamError(
                "this login's search_path names no schema that it may use: set one, or ask the "
                "database's owner for `scorestream db grant LOGIN ROLE`"
            )
        # A pooler makes up a process number of its own, and may lose prepared statements.
        if server_process == driver.info.backend_pid:
            driver.prepare_threshold = 5
        record.info["schema"] = schema
        record.info["settings"] = [
            f"SET LOCAL search_path = {schema}, pg_temp",
            *(f"SET LOCAL {name} = '{value}'" for name, value in settings.items()),
        ]

    @event.listens_for(engine, "begin")
    def configure(connection: Connection) -> None:
        options = connection.get_execution_options()
        if options.get("isolation_level") == "AUTOCOMMIT":
            return
        # A reader may be about to import a snapshot, which no query may come before.
        reads = options.get("reading")
        statements = connection.info["settings"] if reads else transaction_settings(connection)
        connection.exec_driver_sql("; ".join(statements), execution_options={"no_parameters": True})

    return engine


def _sqlite(url: URL, create: bool) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise ScorestreamError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and scorestream needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later: use a newer Python, or PostgreSQL"
        )
    if url.database in (None, "", ":memory:"):
        raise ScorestreamError("an audit log cannot be kept in memory: use sqlite:///FILE")
    path = Path(str(url.database))
    if not path.exists():
        if not create:
            raise ScorestreamError(
                f"there is no database at {path}: run `scorestream db upgrade` to create it, "
                "or set SCORESTREAM_DATABASE_URL"
            )
        path.touch(mode=0o600)
    engine = create_engine(
        url, hide_parameters=True, connect_args={"timeout": 20, "isolation_level": None}
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = ON; PRAGMA cache_size = -32000"
        )

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _raise_ours(context: ExceptionContext) -> None:
    if ours := translate(context.original_exception, context.statement):
        raise ours from None
