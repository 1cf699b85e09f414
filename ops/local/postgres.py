"""A PostgreSQL server with password authentication and a login for each role."""

import json
import os
import pwd
import secrets
import shutil
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from ops.local.certificate import write_certificate
from ops.local.process import HOST, NotInstalled, Process, free_ports, run

ROLES = ("maker", "checker", "operator", "worker", "auditor", "underwriter", "privacy")
SUPERUSER = "postgres"
_FILES = Path(__file__).parent.parent / "postgres"


@dataclass(frozen=True)
class Database:
    """One database of a server."""

    server: "Postgres"
    name: str

    @property
    def url(self) -> str:
        """The URL of the owner, who may create tables and roles but is no superuser."""
        return self.url_for("owner")

    def url_for(self, login: str) -> str:
        """Return the URL of one of `ROLES`, of "owner" or of `SUPERUSER`."""
        server = self.server
        url = f"postgresql://{login}:{server.passwords[login]}@{HOST}:{server.port}/{self.name}"
        if server.tls:
            url += f"?sslmode=verify-full&sslrootcert={quote(str(server.certificate))}"
        return url


@dataclass(frozen=True)
class Postgres:
    """A server whose files are all in one folder. It starts with the database `scorestream`."""

    folder: Path
    port: int
    passwords: Mapping[str, str]
    tls: bool

    @classmethod
    def launch(
        cls,
        folder: Path,
        *,
        port: int = 0,
        tls: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> Self:
        """Start an empty server in a new folder, on the port if it is free.

        With `tls` it refuses connections in clear text. `settings` go into postgresql.conf.
        """
        passwords = {login: secrets.token_hex(16) for login in (SUPERUSER, "owner", *ROLES)}
        state: dict[str, Any] = {"port": free_ports([port])[0], "passwords": passwords, "tls": tls}
        server = cls(folder, **state)
        server._initialize(settings or {})
        server.start()
        variables = {f"{login.upper()}_PASSWORD": word for login, word in passwords.items()}
        server.execute((_FILES / "logins.sql").read_text(), variables)
        (folder / "state.json").write_text(json.dumps(state))
        return server

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """Return the server that was launched in the folder, if one was."""
        state = folder / "state.json"
        return cls(folder, **json.loads(state.read_text())) if state.exists() else None

    @property
    def process(self) -> Process:
        return Process(self.folder)

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def database(self) -> Database:
        return Database(self, "scorestream")

    def start(self) -> None:
        """Start the server on the data that it has, and wait until it takes connections."""
        data = self.folder / "data"
        if not self.process.pids():
            # A killed server's lock names a process that may linger as a zombie.
            (data / "postmaster.pid").unlink(missing_ok=True)
        self.process.spawn([binary("postgres"), "-D", data], **unprivileged_account())
        probe = [binary("pg_isready"), "-q", *self._address]
        self.process.wait_until(lambda: subprocess.run(probe).returncode == 0)

    def stop(self) -> None:
        """Shut down cleanly, without waiting for clients to leave."""
        self.process.stop(signal.SIGINT)

    def execute(self, sql: str, environment: Mapping[str, str] | None = None) -> str:
        """Run a psql script as the superuser, and return the rows that it prints."""
        options = ["-X", "-q", "-At", "-v", "ON_ERROR_STOP=1"]
        variables = {"PATH": os.defpath, "PGPASSWORD": self.passwords[SUPERUSER]}
        variables.update(environment or {})
        return run([binary("psql"), *options, *self._address], input=sql, env=variables).strip()

    def create_database(self, options: str = "") -> Database:
        """Return a new, empty database, in which `db upgrade` gives each login its role.

        `options` are those of CREATE DATABASE.
        """
        name = f"scorestream_{secrets.token_hex(6)}"
        grants = ",".join(f"{role}={role}" for role in ROLES)
        self.execute(
            f'CREATE DATABASE {name} OWNER "owner" {options};'
            f"ALTER DATABASE {name} SET scorestream.first_grants = '{grants}';"
        )
        return Database(self, name)

    def drop_database(self, database: Database) -> None:
        """Delete a database, even if clients are connected."""
        self.execute(f"DROP DATABASE IF EXISTS {database.name} WITH (FORCE)")

    @property
    def _address(self) -> list[str]:
        return ["-h", HOST, "-p", str(self.port), "-U", SUPERUSER, "-d", "postgres"]

    def _initialize(self, settings: Mapping[str, object]) -> None:
        initdb = binary("initdb")
        account = unprivileged_account()
        self.folder.mkdir(mode=0o700)
        data = self.folder / "data"
        password = self.folder / "password"
        key = self.folder / "key.pem"
        password.write_text(self.passwords[SUPERUSER])
        chosen = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": ""}
        if self.tls:
            write_certificate(self.certificate, key)
            chosen |= {"ssl": "on", "ssl_cert_file": self.certificate, "ssl_key_file": key}
        if account:
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, account["user"], account["group"])
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        command = [initdb, *options, f"--username={SUPERUSER}", f"--pwfile={password}", str(data)]
        run(command, cwd=self.folder, **account)
        password.unlink()
        connection = "hostssl" if self.tls else "host"
        (data / "pg_hba.conf").write_text(f"{connection} all all {HOST}/32 scram-sha-256\n")
        with (data / "postgresql.conf").open("a") as file:
            file.write((_FILES / "tuning.conf").read_text())
            file.writelines(
                f"{name} = '{value}'\n" for name, value in {**chosen, **settings}.items()
            )


def binary(name: str) -> str:
    """Return the path of one of PostgreSQL's programs, which Debian keeps off the PATH.

    The variable POSTGRES_BIN names the folder of another release's programs.
    """
    if chosen := os.environ.get("POSTGRES_BIN"):
        return str(Path(chosen) / name)
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
    initdb = shutil.which("initdb") or newest
    if initdb is None:
        raise NotInstalled("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    return str(Path(initdb).resolve().with_name(name))


def unprivileged_account() -> dict[str, Any]:
    """Return subprocess options that give up root, as which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
