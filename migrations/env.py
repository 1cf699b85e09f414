"""Runs the migrations in the transaction that `scorestream db upgrade` has opened."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="scorestream_version",
    transactional_ddl=True,
)
context.run_migrations()
