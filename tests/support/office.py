"""A compliance office for a test: decisions on record, and commands that run in this process."""

import json
import shlex
from contextlib import chdir

from click.testing import CliRunner
from sqlalchemy import text

from scorestream.errors import ScorestreamError
from scorestream_cli.main import scorestream
from scorestream_registry.database.schema import metadata
from tests.support.desk import Desk
from tests.support.estate import Estate

LENDER = """
[lender]
name = "Example Lending"
address = "1 Main Street\\nSpringfield, IL 62701"
agency_name = "Federal Trade Commission, Consumer Response Center"
agency_address = "600 Pennsylvania Avenue NW, Washington, DC 20580"
"""
REPORT = {
    "bureau": {"name": "Example Bureau", "address": "PO Box 9, Allen, TX", "phone": "800-555-0100"},
    "score": 612,
    "score_range": [300, 850],
    "date": "2026-12-01",
    "provider": "Example Scores",
    "key_factors": ["Late payments", "High balances"],
}
APPROVED = {"income": 50_000, "home": "own"}
REFERRED = {"income": 20_000, "home": "own"}

_WRITING = ("override", "hold", "erase", "purge", "issue", "sent")


class Office(Estate):
    def __init__(self, folder, database=None):
        super().__init__(folder, database)
        self.configure(LENDER)

    def configure(self, settings):
        (self.folder / "scorestream.toml").write_text(settings)

    def decide(self, *messages, partition=0):
        """Record one batch as a worker does, without Kafka."""
        desk = Desk(self)
        try:
            return desk.decide(*messages, partition=partition)
        finally:
            desk.close()

    def __call__(self, command, *more, status=0, role=None):
        """Run a command under the least role that the manual gives for it."""
        arguments = [*shlex.split(command), *map(str, more)]
        role = role or ("privacy" if arguments[1] in _WRITING else "auditor")
        with chdir(self.folder):
            result = CliRunner().invoke(scorestream, arguments, env=self.env(role))
        if isinstance(result.exception, ScorestreamError):
            result.exit_code = 2
            result.stderr_bytes += str(result.exception).encode()
        elif not isinstance(result.exception, SystemExit | None):
            raise result.exception
        assert result.exit_code == status, result.stdout + result.stderr
        return result

    def json(self, command, *more, status=0):
        return json.loads(self(command, *more, "--json", status=status).stdout)

    def notify(self, application_id):
        self("notice issue", application_id)
        self("notice sent", application_id)

    def tamper(self, *statements, **parameters):
        """Run statements as an administrator who has first switched every guard off."""
        if self.database is None:
            guards = self.sql("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            off = [f"DROP TRIGGER {name}" for (name,) in guards]
        else:
            off = ["SET LOCAL session_replication_role = replica"]
        with self.transaction("postgres") as connection:
            for statement in off:
                connection.exec_driver_sql(statement)
            for statement in statements:
                connection.execute(text(statement), parameters)

    def everything_stored(self):
        """Every value of every table, as text."""
        with self.transaction() as connection:
            rows = [connection.execute(table.select()).all() for table in metadata.tables.values()]
        return " ".join(repr(value) for table in rows for row in table for value in row)
