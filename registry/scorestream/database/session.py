"""What the database vouches for in a transaction: the time, who is acting, and locks."""

import getpass
import zlib
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from scorestream.database.connection import is_postgresql

# Advisory locks have two keys. The first says that the lock is ours; triggers use the same one.
_OURS = 0x5C02E
REGISTRY_LOCK = "registry"


def now(connection: Connection) -> datetime:
    """The database's clock at this moment, not at the start of the transaction."""
    if not is_postgresql(connection):
        return datetime.now(UTC)
    moment: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return moment


def actor(connection: Connection) -> str:
    """The login. SQLite has none, so there it is the operating system's word: only a claim."""
    if not is_postgresql(connection):
        return getpass.getuser()
    return connection.execute(select(func.session_user())).scalar_one()


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. On SQLite a writer is alone already."""
    if is_postgresql(connection):
        take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(take(_OURS, zlib.crc32(name.encode()) >> 1)))


def wait_briefly(connection: Connection) -> None:
    """For work that scoring must not wait on: fail at a lock, and commit without a flush."""
    if is_postgresql(connection):
        connection.exec_driver_sql(
            "SELECT set_config('lock_timeout', '50ms', true), "
            "set_config('synchronous_commit', 'off', true)"
        )
