"""What the database vouches for in a transaction: the time, who is acting, and locks."""

import getpass
import time
from datetime import UTC, datetime, timedelta

from sqlalchemy import (
    Boolean,
    Connection,
    Engine,
    Text,
    bindparam,
    column,
    func,
    select,
    table,
    text,
)

from scorestream_registry.database.connection import is_postgresql, reading
from scorestream_registry.database.schema.columns import Time

REGISTRY_LOCK = "registry"

# A seal that is dated further ahead is a forgery or a broken clock, and is not followed.
_HORIZON = timedelta(days=365)
_TICK = timedelta(microseconds=1)

_NOW = select(func.recorded_now())
_SEALED_AT = table("seals", column("sealed_at", Time)).c.sealed_at
_LATEST_SEAL = select(func.max(_SEALED_AT)).where(bindparam("horizon", type_=Time) > _SEALED_AT)
_LOCK = select(func.take_lock(bindparam("name", type_=Text), bindparam("shared", type_=Boolean)))
_GATE = select(func.pass_registry_gate())
_BATCHES_UNDER_WAY = text(
    "SELECT virtualtransaction FROM pg_locks JOIN pg_database ON pg_database.oid = database "
    "WHERE granted AND mode = 'RowShareLock' AND relation = CAST('registry_gate' AS regclass) "
    "AND datname = current_database()"
)
_POLL_SECONDS = 0.02
_LONGEST_BATCH_SECONDS = 60
_LOCK_HOLDERS = text(
    "SELECT DISTINCT format('login %s, process %s', usename, pid) "
    "FROM pg_locks JOIN pg_stat_activity USING (pid) JOIN pg_class ON pg_class.oid = relation "
    "WHERE granted AND mode <> 'AccessShareLock' AND pid <> pg_backend_pid() "
    "AND datname = current_database() AND application_name <> 'scorestream-worker' "
    "AND relnamespace = CAST(quote_ident(current_schema()) AS regnamespace)"
)


def now(connection: Connection) -> datetime:
    """The time to record: the database's clock at this moment, but always after the latest seal.

    So recorded time does not run backwards when the clock does.
    """
    if is_postgresql(connection):
        moment: datetime = connection.execute(_NOW).scalar_one()
        return moment
    clock = datetime.now(UTC)
    latest: datetime | None = connection.scalar(_LATEST_SEAL, {"horizon": clock + _HORIZON})
    return clock if latest is None else max(clock, latest + _TICK)


def has_logins(connection: Connection) -> bool:
    """Whether the database knows who is acting, and records that by itself."""
    return is_postgresql(connection)


def actor(connection: Connection) -> str:
    """The login. SQLite has none, so there it is the operating system's word: only a claim."""
    if not is_postgresql(connection):
        return getpass.getuser()
    return connection.execute(select(func.session_user())).scalar_one()


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. On SQLite a writer is alone already.

    Only the roles that the SQL function `lock_roles` gives for the name may take it.
    """
    if is_postgresql(connection):
        connection.execute(_LOCK, {"name": name, "shared": shared})


def pass_registry_gate(connection: Connection) -> str | None:
    """Wait for any change of what is live, and keep the next one waiting until this commits.

    A change that has taken over five seconds is not waited for, and cannot commit. The result
    then names its session, for the log. Otherwise it is None.
    """
    if not is_postgresql(connection):
        return None
    blocker: str | None = connection.scalar(_GATE)
    return blocker


def close_registry_gate(connection: Connection) -> None:
    """Wait for the batches under way, and keep new ones waiting for up to five seconds.

    Take any named lock first, and commit within four seconds.
    """
    if is_postgresql(connection):
        connection.execute(select(func.close_registry_gate()))


def wait_for_batches(engine: Engine) -> None:
    """Return once the batches that are now being recorded have ended. It holds up no others.

    It gives up on one that has outlived the timeouts by which the database ends a stalled batch.
    """
    deadline = time.monotonic() + _LONGEST_BATCH_SECONDS
    with reading(engine) as connection:
        under_way = set(connection.scalars(_BATCHES_UNDER_WAY) if is_postgresql(connection) else ())
        while under_way and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            under_way &= set(connection.scalars(_BATCHES_UNDER_WAY))


def blockers(connection: Connection) -> list[str]:
    """The sessions, other than workers', that are in the middle of writing to our tables."""
    return list(connection.scalars(_LOCK_HOLDERS)) if is_postgresql(connection) else []


def wait_briefly(connection: Connection) -> None:
    """For work that scoring must not wait on: fail at a lock, and commit without a flush."""
    if is_postgresql(connection):
        connection.exec_driver_sql(
            "SELECT set_config('lock_timeout', '50ms', true), "
            "set_config('synchronous_commit', 'off', true)"
        )


def end_frozen_workers(connection: Connection) -> int:
    """End the sessions of this login's workers that fell silent while holding locks.

    No timeout of PostgreSQL 16 or older fires while a COPY waits for its client.
    """
    if not is_postgresql(connection):
        return 0
    ended = connection.exec_driver_sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE (datname, usename, application_name) "
        "= (current_database(), session_user, 'scorestream-worker') "
        "AND wait_event_type = 'Client' AND xact_start IS NOT NULL "
        "AND state_change < clock_timestamp() - interval '15 seconds'"
    )
    return len(ended.all())
