"""Creating the schema, and bringing an older one up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import open_database, schema_revision, writing
from scorestream_registry.database.session import lock


def upgrade(url: str) -> str | None:
    """Apply every missing migration in one transaction, and return the revision found."""
    config = Config()
    config.set_main_option("script_location", str(_migrations()).replace("%", "%%"))
    engine = open_database(url, create=True)
    try:
        with writing(engine) as connection:
            lock(connection, "upgrade")
            found = schema_revision(connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError:
        raise ScorestreamError(
            f"this release does not know the database's schema {found}: upgrade scorestream"
        ) from None
    finally:
        engine.dispose()
    return found


def _migrations() -> Path:
    """The scripts lie beside this package when installed, and at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "migrations"
    return installed if installed.is_dir() else package.parents[2] / "migrations"
