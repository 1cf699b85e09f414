"""Runs the migrations in the transaction that `db upgrade` has opened, or prints them."""

from alembic import context
from alembic.ddl.impl import DefaultImpl
from sqlalchemy import TextClause

VERSION_TABLE = "scorestream_version"


class PrintedConnection:
    """What a migration gets from `op.get_bind()` under `--sql`: it prints, and runs nothing."""

    def __init__(self, output: DefaultImpl) -> None:
        self.dialect = output.dialect
        self._output = output

    def exec_driver_sql(self, statement: str, execution_options: object = None) -> None:
        statement = statement.strip()
        self._output.static_output(statement if statement.endswith(";") else f"{statement}\n;")

    def execute(self, statement: TextClause, parameters: object) -> None:
        """The one parameter of any migration is a secret, which the database then draws itself."""
        on_sqlite = self.dialect.name == "sqlite"
        secret = "randomblob(16)" if on_sqlite else "uuid_send(gen_random_uuid())"
        self.exec_driver_sql(statement.text.replace(":secret", secret))


connection = context.config.attributes["connection"]
if context.is_offline_mode():
    context.configure(
        dialect_name=connection.dialect.name, version_table=VERSION_TABLE, literal_binds=True
    )
    output = context.get_context().impl
    output.connection = PrintedConnection(output)  # type: ignore[assignment]
else:
    context.configure(connection=connection, version_table=VERSION_TABLE, transactional_ddl=True)
context.run_migrations()
