"""`scorestream db`."""

import click

from scorestream_cli.common.options import database_option, transaction
from scorestream_cli.common.output import say
from scorestream_registry.database.schema.privileges import Role


@click.group()
def db() -> None:
    """Create or upgrade the database, and grant roles.

    \b
    Example:
      scorestream db upgrade
    """


@db.command()
@database_option
def upgrade() -> None:
    """Create the schema, or bring it up to date. Run it as the database's owner.

    \b
    Example:
      scorestream db upgrade --database-url postgresql://owner@localhost/scorestream
    """
    from scorestream_cli.common.settings import database_url
    from scorestream_registry.database import upgrade as schema
    from scorestream_registry.database.connection import SCHEMA_REVISION

    found = schema.upgrade(database_url())
    say(f"The schema is {'already' if found == SCHEMA_REVISION else 'now'} at {SCHEMA_REVISION}.")


@db.command()
@click.argument("login")
@click.argument("role", type=click.Choice(Role, case_sensitive=False))
@database_option
def grant(login: str, role: Role) -> None:
    """Give an existing PostgreSQL login a role. Run it as the database's owner.

    \b
    Example:
      scorestream db grant model_risk checker
    """
    from scorestream_registry.database import roles

    with transaction(write=True) as connection:
        roles.grant(connection, login, role)
    say(f"{login} now has the {role} role.")
