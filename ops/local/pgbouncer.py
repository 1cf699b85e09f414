"""PgBouncer in transaction mode, before a local PostgreSQL server."""

import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ops.local.postgres import Database, Postgres, unprivileged_account
from ops.local.process import HOST, NotInstalled, Process, free_ports


@dataclass(frozen=True)
class PgBouncer:
    """A pooler for every database and login of one server."""

    folder: Path
    port: int

    @classmethod
    def launch(cls, folder: Path, server: Postgres, *, pool_size: int = 2) -> Self:
        """Start it in a new folder. Each transaction may get another of the server's sessions."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if program is None:
            raise NotInstalled("PgBouncer is not installed (on Debian: apt-get install pgbouncer)")
        pooler = cls(folder, free_ports([0])[0])
        folder.mkdir(mode=0o700)
        logins = folder / "logins.txt"
        logins.write_text(
            "".join(f'"{name}" "{word}"\n' for name, word in server.passwords.items())
        )
        settings = folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host={HOST} port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {pooler.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {logins}\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\nserver_round_robin = 1\n"
        )
        account = unprivileged_account()
        for path in (folder, logins, settings) if account else ():
            os.chown(path, account["user"], account["group"])
        pooler.process.spawn([program, settings], **account)
        pooler.process.wait_until(pooler._listens)
        return pooler

    @property
    def process(self) -> Process:
        return Process(self.folder)

    def url_for(self, database: Database, login: str) -> str:
        """Return a login's URL through the pooler."""
        password = database.server.passwords[login]
        return f"postgresql://{login}:{password}@{HOST}:{self.port}/{database.name}"

    def stop(self) -> None:
        """End it, without waiting for its clients."""
        self.process.kill()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0
