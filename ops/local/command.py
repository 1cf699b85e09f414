"""The `ops/services` command."""

import argparse
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from ops.local import folder
from ops.local.kafka import Kafka
from ops.local.postgres import ROLES, Postgres
from ops.local.process import ServiceError

# A link to the folder of the servers that this checkout has started.
_RUNNING = Path(__file__).parent.parent.parent / ".services"
_HELP = """\
start  starts an empty Kafka and PostgreSQL, in place of those it started before, and
       prints the shell lines that point scorestream at them
stop   stops them and deletes their data

Example:
  eval "$(ops/services start)"
  scorestream db upgrade && scorestream topics create
  SCORESTREAM_DATABASE_URL=$WORKER_DATABASE_URL scorestream worker
"""


def variables(postgres: Postgres, kafka: Kafka) -> dict[str, str]:
    """Return the environment variables that name the servers and each role's login."""
    return {
        "SCORESTREAM_DATABASE_URL": postgres.database.url,
        "SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS": kafka.bootstrap_servers,
        **{f"{role.upper()}_DATABASE_URL": postgres.database.url_for(role) for role in ROLES},
    }


def start() -> None:
    stop()
    home = folder.create()
    _RUNNING.symlink_to(home)
    try:
        print("Starting PostgreSQL", file=sys.stderr)
        postgres = Postgres.launch(home / "postgres", port=5432)
        print("Starting Kafka", file=sys.stderr)
        kafka = Kafka.launch(home / "kafka", port=9092)
    except BaseException:
        # `eval "$(...)"` drops our exit status, and takes that of what we print.
        print("false")
        # A failure to clear up must not hide the cause.
        with suppress(ServiceError, OSError):
            stop()
        raise
    for name, value in variables(postgres, kafka).items():
        print(f"export {name}={shlex.quote(value)}")
    print(f"Ready, with data and logs in {home}. End with: ops/services stop", file=sys.stderr)


def stop() -> None:
    if _RUNNING.is_symlink():
        folder.remove(_RUNNING.readlink())
        _RUNNING.unlink()
        print("Stopped Kafka and PostgreSQL, and deleted their data", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="ops/services",
        description="Real Kafka and PostgreSQL on loopback, without Docker.",
        epilog=_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    actions = {"start": start, "stop": stop}
    parser.add_argument("action", choices=actions)
    try:
        actions[parser.parse_args().action]()
    except (ServiceError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0
