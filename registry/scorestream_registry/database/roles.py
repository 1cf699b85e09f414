"""Giving logins their roles. A grant holds in one database, and is a row of `role_grants`.

PostgreSQL's own roles belong to a whole server, so privileges go straight to each login.
"""

from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, text

from scorestream.errors import ScorestreamError
from scorestream_registry.database.connection import is_postgresql, run_script
from scorestream_registry.database.errors import NotPermitted
from scorestream_registry.database.schema.access import role_grants
from scorestream_registry.database.schema.privileges import PRIVILEGES, Role
from scorestream_registry.database.session import actor


class RoleGrant(NamedTuple):
    login: str
    role: Role
    login_exists: bool


# The setting `scorestream.leaver` names a login that may just have lost its last role.
_APPLY = """\
-- Each login in role_grants gets the privileges of its roles, and no others on these objects.
DO $apply$
DECLARE
    declared text[] := ARRAY[  -- Actions, object, roles.
{declared}
    ];
    privilege text[];
    grantee text;
    grantees text;
BEGIN
    SELECT concat_ws(', ', 'PUBLIC', string_agg(quote_ident(rolname), ', ')) INTO grantees
    FROM pg_roles
    WHERE oid <> (SELECT relowner FROM pg_class WHERE oid = 'role_grants'::regclass) AND (
        rolname IN (SELECT login FROM role_grants)
        OR rolname = current_setting('scorestream.leaver', true)
    );
    FOREACH privilege SLICE 1 IN ARRAY declared LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', privilege[2], grantees);
    END LOOP;
    FOREACH privilege SLICE 1 IN ARRAY declared LOOP
        SELECT string_agg(DISTINCT quote_ident(rolname), ', ') INTO grantees
        FROM role_grants JOIN pg_roles ON rolname = login
        WHERE role = ANY (string_to_array(privilege[3], ' '));
        IF grantees IS NOT NULL THEN
            EXECUTE format('GRANT %s ON %s TO %s', privilege[1], privilege[2], grantees);
        END IF;
    END LOOP;
    FOR grantee IN SELECT DISTINCT rolname FROM role_grants JOIN pg_roles ON rolname = login LOOP
        IF NOT has_schema_privilege(grantee::name, current_schema()::text, 'USAGE') THEN
            EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), grantee);
        END IF;
        IF NOT has_database_privilege(grantee::name, current_database()::text, 'CONNECT') THEN
            EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), grantee);
        END IF;
    END LOOP;
END $apply$;
"""

_GROUPS_WITH_ROLE = text(
    "SELECT login FROM role_grants JOIN pg_roles AS granted ON granted.rolname = login "
    "JOIN pg_roles AS member ON member.rolname = :login AND NOT member.rolsuper "
    "WHERE role = :role AND pg_has_role(member.oid, granted.oid, 'MEMBER')"
)


def privileges_script() -> str:
    """The SQL that makes PostgreSQL's privileges agree with `role_grants` and this release."""
    rows = [
        f"        ['{each.actions}', '{each.kind} {each.name}', '{' '.join(each.roles)}']"
        for each in PRIVILEGES
    ]
    return _APPLY.format(declared=",\n".join(rows))


def grant(connection: Connection, login: str, role: Role) -> bool:
    """Give a login, or a group of logins, a role. Returns False if it had the role already."""
    _require_owner(connection, "db grant")
    if not _exists(connection, login):
        raise ScorestreamError(f"there is no login {login}: create it first, with `createuser -P`")
    known = select(role_grants).filter_by(login=login, role=role)
    is_new = connection.execute(known).first() is None
    if is_new:
        connection.execute(insert(role_grants).values(login=login, role=role))
    run_script(connection, privileges_script())
    return is_new


def revoke(connection: Connection, login: str, role: Role) -> bool:
    """Take a role away, from open sessions too. Returns False if it had not been granted."""
    _require_owner(connection, "db revoke")
    removed = connection.execute(delete(role_grants).filter_by(login=login, role=role)).rowcount
    if not removed and not _exists(connection, login):
        raise ScorestreamError(f"there is no login {login}: see `scorestream db roles`")
    connection.execute(select(func.set_config("scorestream.leaver", login, True)))
    run_script(connection, privileges_script())
    if groups := connection.scalars(_GROUPS_WITH_ROLE, {"login": login, "role": role}).all():
        raise ScorestreamError(
            f"{login} holds the {role} role as a member of {', '.join(groups)}: first take it out "
            "of that group, with PostgreSQL's REVOKE"
        )
    return bool(removed)


def list_grants(connection: Connection) -> list[RoleGrant]:
    """Every grant of this database, by login. Empty on SQLite."""
    rows = connection.execute(select(role_grants).order_by(*role_grants.c)).all()
    return [RoleGrant(row.login, Role(row.role), _exists(connection, row.login)) for row in rows]


def held_roles(connection: Connection) -> frozenset[Role]:
    """The roles of this connection's login. The owner, and anyone on SQLite, holds them all."""
    if not is_postgresql(connection):
        return frozenset(Role)
    query = text("SELECT role FROM unnest(CAST(:roles AS text[])) AS role WHERE holds_role(role)")
    return frozenset(map(Role, connection.scalars(query, {"roles": [role.value for role in Role]})))


def require_role(connection: Connection, act: str, *roles: Role) -> None:
    """Refuse an act, naming the roles, unless the login holds one of them.

    The database refuses anyway. This says so before any work is done, and in plainer words.
    """
    if held_roles(connection).isdisjoint(roles):
        raise NotPermitted.for_roles(act, roles, actor(connection))


def _require_owner(connection: Connection, command: str) -> None:
    if not is_postgresql(connection):
        raise ScorestreamError("SQLite has no logins: roles need PostgreSQL")
    if not connection.scalar(text("SELECT has_table_privilege('role_grants', 'INSERT')")):
        raise NotPermitted(f"`scorestream {command}` needs the login of the database's owner")
    # Two sessions that change the same privileges at once would fail.
    connection.execute(text("LOCK TABLE role_grants IN SHARE ROW EXCLUSIVE MODE"))


def _exists(connection: Connection, login: str) -> bool:
    found = text("SELECT 1 FROM pg_roles WHERE rolname = :login")
    return connection.scalar(found, {"login": login}) is not None
