"""What the database vouches for in a transaction: the time, who is acting, and locks."""

import getpass
import zlib
from datetime import UTC, datetime

from sqlalchemy import Connection, Integer, bindparam, func, select

from scorestream_registry.database.connection import is_postgresql

# Advisory locks have two keys. The first says that the lock is ours; triggers use the same one.
_OURS = 0x5C02E
REGISTRY_LOCK = "registry"

_NOW = select(func.clock_timestamp())
_LOCK = select(func.pg_advisory_xact_lock(_OURS, bindparam("number", type_=Integer)))
_LOCK_SHARED = select(func.pg_advisory_xact_lock_shared(_OURS, bindparam("number", type_=Integer)))


def now(connection: Connection) -> datetime:
    """The database's clock at this moment, not at the start of the transaction."""
    if not is_postgresql(connection):
        return datetime.now(UTC)
    moment: datetime = connection.execute(_NOW).scalar_one()
    return moment


def actor(connection: Connection) -> str:
    """The login. SQLite has none, so there it is the operating system's word: only a claim."""
    if not is_postgresql(connection):
        return getpass.getuser()
    return connection.execute(select(func.session_user())).scalar_one()


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. On SQLite a writer is alone already."""
    if is_postgresql(connection):
        number = zlib.crc32(name.encode()) >> 1
        connection.execute(_LOCK_SHARED if shared else _LOCK, {"number": number})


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
