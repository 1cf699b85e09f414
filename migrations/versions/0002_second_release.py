"""The second release's schema: the SQL files of the folder `0002`, in the order of their names.

`NAME.sql` is for both databases, and `NAME.DIALECT.sql` for one. `@schema@.` in a file stands for
the schema that holds scorestream's tables, and for nothing on SQLite. SQLite cannot replace a view,
so there `CREATE OR REPLACE VIEW` drops it first.
"""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from alembic import context, op

revision = "0002"
down_revision = "0001"

_REPLACED_VIEW = re.compile(r"^CREATE OR REPLACE VIEW (\w+)", re.MULTILINE)


def upgrade() -> None:
    connection = op.get_bind()
    dialect = connection.dialect.name
    schema_prefix = context.config.attributes["schema_prefix"]
    for path in sorted((Path(__file__).parent / revision).glob("*.sql")):
        if path.suffixes[:-1] not in ([], [f".{dialect}"]):
            continue
        script = path.read_text(encoding="utf-8").replace("@schema@.", schema_prefix)
        for statement in _sqlite_statements(script) if dialect == "sqlite" else [script]:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def _sqlite_statements(script: str) -> Iterator[str]:
    """SQLite takes one statement at a time."""
    script = _REPLACED_VIEW.sub(r"DROP VIEW \1;\nCREATE VIEW \1", script)
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    if statement.strip():
        yield statement
