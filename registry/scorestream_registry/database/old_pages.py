"""Removing the copies of erased rows that a database keeps for itself."""

from sqlalchemy import Engine

from scorestream_registry.database.connection import is_postgresql


def drop_old_pages(engine: Engine) -> None:
    """SQLite overwrites what is deleted, but its write-ahead log still has the pages of before.

    PostgreSQL's old row versions go only with a vacuum.
    """
    with engine.connect() as connection:
        if not is_postgresql(connection):
            connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
