"""Creating the schema, and bringing an older one up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import event

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import (
    VERSION_TABLE,
    is_postgresql,
    open_database,
    run_script,
    schema_prefix,
    schema_revision,
    writing,
)
from scorestream_registry.database.roles import privileges_script

# Schema 0001 kept its number in `alembic_version`, where its release now finds a later one.
_LEAVE_ALEMBIC_VERSION = [
    f"CREATE TABLE {VERSION_TABLE} (version_num varchar(32) NOT NULL PRIMARY KEY)",
    f"INSERT INTO {VERSION_TABLE} VALUES ('0001')",
    "UPDATE alembic_version SET version_num = '0002' WHERE version_num = '0001'",
]


def upgrade(url: str) -> str | None:
    """Apply every missing migration in one transaction, and return the revision found."""
    config = Config()
    config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    engine = open_database(url, create=True)
    try:
        with writing(engine) as connection:
            if is_postgresql(connection):
                run_script(connection, "SELECT pg_advisory_xact_lock(376878, 2)")
            found = schema_revision(connection)
            if found == "0001":
                for statement in _LEAVE_ALEMBIC_VERSION:
                    run_script(connection, statement)
            if found is None:
                event.listen(connection, "before_cursor_execute", _own_version_table, retval=True)
            config.attributes["connection"] = connection
            config.attributes["schema_prefix"] = schema_prefix(connection)
            command.upgrade(config, "head")
            if is_postgresql(connection):
                run_script(connection, privileges_script())
    except CommandError:
        raise ScorestreamError(
            f"this release does not know the database's schema {found}: upgrade scorestream"
        ) from None
    finally:
        engine.dispose()
    return found


def _own_version_table(
    _connection: object, _cursor: object, statement: str, parameters: object, *_: object
) -> tuple[str, object]:
    """Migration 0001 names `alembic_version`, which may be another application's."""
    return statement.replace("alembic_version", VERSION_TABLE), parameters


def _migrations() -> Path:
    """The scripts lie beside this package when installed, and at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "migrations"
    return installed if installed.is_dir() else package.parents[2] / "migrations"
