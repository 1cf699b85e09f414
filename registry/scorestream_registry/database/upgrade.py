"""Creating the schema, bringing an older one up to date, and repairing privileges."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, event, text

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import (
    SCHEMA_REVISION,
    VERSION_TABLE,
    is_postgresql,
    open_database,
    run_script,
    schema_prefix,
    schema_revision,
    transaction_settings,
    writing,
)
from scorestream_registry.database.errors import NotPermitted
from scorestream_registry.database.roles import RoleGrant, list_grants, privileges_script

# Otherwise the server would finish a killed upgrade's statement, with the log locked for minutes.
# A server on Windows cannot watch its client.
_STOP_WITH_CLIENT = (
    "DO $$ BEGIN SET LOCAL client_connection_check_interval = '1s'; "
    "EXCEPTION WHEN invalid_parameter_value OR undefined_object THEN NULL; END $$"
)
# One upgrade at a time, for as long as it takes.
_ALONE = [
    "SET LOCAL statement_timeout = 0",
    _STOP_WITH_CLIENT,
    "SELECT pg_catalog.pg_advisory_xact_lock(376878, 2)",
]

# Schema 0001 kept its number in `alembic_version`, where its release now finds a later one.
_LEAVE_ALEMBIC_VERSION = [
    f"CREATE TABLE {VERSION_TABLE} (version_num varchar(32) NOT NULL PRIMARY KEY)",
    f"INSERT INTO {VERSION_TABLE} VALUES ('0001')",
    "UPDATE alembic_version SET version_num = '0002' WHERE version_num = '0001'",
]
_OWNER = text(
    "SELECT pg_get_userbyid(relowner) FROM pg_class "
    "WHERE oid = to_regclass('model_events') AND pg_get_userbyid(relowner) <> current_user"
)
_OPEN_SCHEMA = text(
    "SELECT current_schema() WHERE has_schema_privilege('public', current_schema(), 'CREATE')"
)


@dataclass(frozen=True)
class Upgrade:
    """What an upgrade found, and what its owner should look at."""

    found: str | None
    """The schema before the upgrade, or None if there was none."""
    grants: list[RoleGrant]
    open_schema: str | None
    """The name of our schema, if every login may create objects in it."""

    @property
    def inherited_grants(self) -> bool:
        """Whether the grants came from server-wide roles, and so may be another database's."""
        return self.found == "0001" and bool(self.grants)


def upgrade(url: str) -> Upgrade:
    """Apply every missing migration and repair every privilege, all in one transaction."""
    with _transaction(url) as connection:
        on_postgresql = is_postgresql(connection)
        for statement in _ALONE if on_postgresql else []:
            run_script(connection, statement)
        found = _known_revision(connection)
        for statement in _preparation(connection, found):
            run_script(connection, statement)
        if found is None:
            event.listen(connection, "before_cursor_execute", _rename_in_statement, retval=True)
        command.upgrade(_config(connection), "head")
        if not on_postgresql:
            return Upgrade(found, [], None)
        run_script(connection, privileges_script())
        return Upgrade(found, list_grants(connection), connection.scalar(_OPEN_SCHEMA))


def upgrade_script(url: str) -> str:
    """The SQL that `upgrade` would run on this database, as one transaction. Nothing is changed."""
    migrations = io.StringIO()
    with _transaction(url) as connection:
        on_postgresql = is_postgresql(connection)
        found = _known_revision(connection)
        opening = [*transaction_settings(connection), *_ALONE] if on_postgresql else []
        opening += _preparation(connection, found)
        config = _config(connection)
        config.output_buffer = migrations
        command.upgrade(config, f"{found}:head" if found else "head", sql=True)
    parts = [
        f"-- Brings scorestream's schema from {found or 'nothing'} to {SCHEMA_REVISION}.",
        "BEGIN;",
        *(f"{statement};" for statement in opening),
        "",
        migrations.getvalue() if found else _with_own_version_table(migrations.getvalue()),
        privileges_script() if on_postgresql else "",
        "COMMIT;\n",
    ]
    return "\n".join(parts)


@contextmanager
def _transaction(url: str) -> Iterator[Connection]:
    engine = open_database(url, create=True)
    try:
        with writing(engine) as connection:
            yield connection
    finally:
        engine.dispose()


def _known_revision(connection: Connection) -> str | None:
    found = schema_revision(connection)
    if found is not None and not "0001" <= found <= SCHEMA_REVISION:
        raise ScorestreamError(
            f"this release does not know the database's schema {found}: upgrade scorestream"
        )
    return found


def _preparation(connection: Connection, found: str | None) -> list[str]:
    """What comes before the migrations."""
    statements = []
    # Whoever runs it, everything must end up with one owner, as whom our functions run.
    if is_postgresql(connection) and (owner := connection.scalar(_OWNER)):
        if not connection.scalar(text("SELECT pg_has_role(:owner, 'MEMBER')"), {"owner": owner}):
            raise NotPermitted(f"`scorestream db upgrade` needs the login of the owner, {owner}")
        quoted = connection.scalar(text("SELECT quote_ident(:owner)"), {"owner": owner})
        statements.append(f"SET LOCAL ROLE {quoted}")
    return statements + _LEAVE_ALEMBIC_VERSION if found == "0001" else statements


def _config(connection: Connection) -> Config:
    config = Config()
    config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    config.attributes["connection"] = connection
    config.attributes["schema_prefix"] = schema_prefix(connection)
    return config


def _with_own_version_table(sql: str) -> str:
    """Migration 0001 names `alembic_version`, which may be another application's."""
    return sql.replace("alembic_version", VERSION_TABLE)


def _rename_in_statement(
    _connection: object, _cursor: object, statement: str, parameters: object, *_: object
) -> tuple[str, object]:
    return _with_own_version_table(statement), parameters


def _migrations() -> Path:
    """The scripts lie beside this package when installed, and at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "migrations"
    return installed if installed.is_dir() else package.parents[2] / "migrations"
