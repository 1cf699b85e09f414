"""Opening a database. PostgreSQL serves production; SQLite is the embedded default."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError

from scorestream.errors import ScorestreamError
from scorestream_registry.database.errors import translate

SCHEMA_REVISION = "0001"

# Defaults for libpq, which a URL's own parameters override.
_LIBPQ = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "client_encoding": "UTF8",
}
# A commit must be on disk before its decisions are published, whatever the server's default.
_SESSION = """
    SELECT set_config('TimeZone', 'UTC', false), set_config('lock_timeout', '20s', false),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""
# Without these a frozen worker would hold its locks for ever.
_WORKER_SESSION = """
    SELECT set_config('statement_timeout', '30s', false), set_config('lock_timeout', '10s', false),
        set_config('idle_in_transaction_session_timeout', '15s', false),
        set_config('application_name', 'scorestream-worker', false)
"""


def connect(url: str, *, worker: bool = False) -> Engine:
    """Open a database that has this release's schema. A worker's sessions get short timeouts."""
    engine = open_database(url, worker=worker)
    with engine.connect() as connection:
        found = schema_revision(connection)
    if found == SCHEMA_REVISION:
        return engine
    engine.dispose()
    if found is not None and found > SCHEMA_REVISION:
        raise ScorestreamError(f"the database has the newer schema {found}: upgrade scorestream")
    state = "no scorestream schema" if found is None else f"the old schema {found}"
    raise ScorestreamError(f"the database has {state}: run `scorestream db upgrade` as its owner")


def open_database(url: str, *, worker: bool = False, create: bool = False) -> Engine:
    """Open a database in any state. Only `create` makes a missing SQLite file."""
    parsed = _parse(url)
    if parsed.get_backend_name() == "sqlite":
        engine = _sqlite(parsed, create)
    else:
        engine = _postgresql(parsed, [_SESSION, _WORKER_SESSION] if worker else [_SESSION])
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
    with engine.connect() as connection:
        if is_postgresql(connection):
            connection.execution_options(isolation_level="REPEATABLE READ")
        with connection.begin():
            yield connection


def is_postgresql(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def schema_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    # A stray "@" in the host is part of a password, which a connection error would print.
    known = parsed and parsed.get_backend_name() in ("sqlite", "postgresql", "postgres")
    if parsed is None or not known or "@" in (parsed.host or ""):
        raise ScorestreamError(
            "the database URL must be postgresql://LOGIN:PASSWORD@HOST/DATABASE, with special "
            "characters percent-encoded, or sqlite:///FILE"
        )
    return parsed


def _postgresql(url: URL, session: list[str]) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_LIBPQ, **url.query})
    engine = create_engine(url, hide_parameters=True, isolation_level="READ COMMITTED")

    @event.listens_for(engine, "connect")
    def configure(connection: DBAPIConnection, _: object) -> None:
        for statement in session:
            connection.cursor().execute(statement)
        connection.commit()

    return engine


def _sqlite(url: URL, create: bool) -> Engine:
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
    if ours := translate(context.original_exception):
        raise ours from None
