"""`scorestream db`."""

from collections.abc import Sequence

import click

from scorestream_cli.common.options import database_option, registry, transaction
from scorestream_cli.common.output import json_option, print_json, print_table, say
from scorestream_cli.common.settings import database_url
from scorestream_cli.model.show import warn_of_missing_fixes
from scorestream_registry.database import roles
from scorestream_registry.database.connection import SCHEMA_REVISION
from scorestream_registry.database.schema.privileges import Role
from scorestream_registry.database.upgrade import upgrade, upgrade_script

role_argument = click.argument("role", type=click.Choice(Role, case_sensitive=False))


@click.group()
def db() -> None:
    """Create or upgrade the database, and grant roles.

    \b
    Example:
      scorestream db upgrade
    """


@db.command("upgrade")
@click.option("--sql", is_flag=True, help="Print the SQL for review, and change nothing.")
@database_option
def upgrade_schema(sql: bool) -> None:
    """Create the schema or bring it up to date, and repair privileges. Run it as the owner.

    \b
    Example:
      scorestream db upgrade
      scorestream db upgrade --sql > upgrade.sql
    """
    if sql:
        click.echo(upgrade_script(database_url()), nl=False)
        return
    done = upgrade(database_url())
    state = "already" if done.found == SCHEMA_REVISION else "now"
    say(f"The schema is {state} at {SCHEMA_REVISION}.")
    if done.inherited_grants:
        say(
            "Roles now hold in one database. These logins had theirs on the whole server, and "
            "keep them here. Review them, and remove any that belongs to another database with "
            "`scorestream db revoke LOGIN ROLE`:"
        )
        for each in done.grants:
            say(f"  {each.login}: {each.role}")
    _warn_of_missing_logins(done.grants)
    if done.open_schema:
        say(
            f"Warning: every login may create objects in the schema {done.open_schema}, where "
            "other people's queries could pick them up. To close it: REVOKE CREATE ON SCHEMA "
            f"{done.open_schema} FROM PUBLIC"
        )
    with registry() as models:
        warn_of_missing_fixes(models.status().versions)


@db.command()
@click.argument("login")
@role_argument
@database_option
def grant(login: str, role: Role) -> None:
    """Give a PostgreSQL login, or a group, a role in this database. Run it as the owner.

    \b
    Example:
      scorestream db grant model_risk checker
    """
    with transaction(write=True) as connection:
        is_new = roles.grant(connection, login, role)
    say(f"{login} {'now' if is_new else 'already'} has the {role} role.")


@db.command()
@click.argument("login")
@role_argument
@database_option
def revoke(login: str, role: Role) -> None:
    """Take a role away, also from sessions that are open. Run it as the owner.

    \b
    Example:
      scorestream db revoke model_risk checker
    """
    with transaction(write=True) as connection:
        was_granted = roles.revoke(connection, login, role)
    say(f"{login} {'no longer has' if was_granted else 'does not have'} the {role} role.")


@db.command("roles")
@json_option
@database_option
def list_roles(as_json: bool) -> None:
    """List who holds which role in this database.

    \b
    Example:
      scorestream db roles
    """
    with transaction() as connection:
        grants = roles.list_grants(connection)
    if as_json:
        print_json([each._asdict() for each in grants])
    elif grants:
        print_table(["Login", "Role"], [(each.login, each.role) for each in grants])
    else:
        say("No login has a role. On PostgreSQL: scorestream db grant LOGIN ROLE")
    _warn_of_missing_logins(grants)


def _warn_of_missing_logins(grants: Sequence[roles.RoleGrant]) -> None:
    for each in grants:
        if not each.login_exists:
            say(
                f"Warning: {each.login} has the {each.role} role, but this server has no such "
                "login. Create it and run `scorestream db upgrade`, or `scorestream db revoke` it."
            )
