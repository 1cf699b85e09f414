"""A compliance office for a test: decisions on record, and commands that run in this process."""

import binascii
import json
import re
import shlex
import subprocess
from contextlib import contextmanager

from ops.local.postgres import binary
from scorestream_registry.audit_log import AuditLog
from scorestream_registry.database.connection import connect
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

# The least role that the manual gives for a command, by its first or second word.
_ROLES = {
    **dict.fromkeys(["hold", "erase", "purge", "issue", "sent"], "privacy"),
    **dict.fromkeys(["override", "referrals"], "underwriter"),
    **dict.fromkeys(["redecide", "worker"], "worker"),
    "rollback": "operator",
}
OWNER = "owner"


class Office(Estate):
    def __init__(self, folder, database=None, **kafka):
        super().__init__(folder, database, **kafka)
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
        role = role or next((_ROLES[word] for word in arguments[:2] if word in _ROLES), "auditor")
        return self.command(*arguments, role=None if role == OWNER else role, status=status)

    def json(self, command, *more, status=0):
        return json.loads(self(command, *more, "--json", status=status).stdout)

    def notify(self, application_id):
        self("notice issue", application_id)
        self("notice sent", application_id)

    def lift_retention(self):
        """Let today's records be erased. PostgreSQL allows that only on its owner's word."""
        self("audit retention --months 0 --reason Test", role=OWNER)

    @contextmanager
    def audit_log(self, role):
        engine = connect(self.url(role))
        try:
            yield AuditLog(engine)
        finally:
            engine.dispose()

    def final(self):
        """`final_decisions`, as {(application_id, applicant_id): (outcome, decided_by)}."""
        query = "SELECT application_id, applicant_id, outcome, decided_by FROM final_decisions"
        rows = self.sql(query, "auditor")
        found = {tuple(row[:2]): tuple(row[2:]) for row in rows}
        assert len(found) == len(rows)
        return found

    def outbox(self):
        """The messages that wait to be published, in order."""
        return list(map(json.loads, self.unpublished()))

    def dump(self):
        """All that is stored, as bytes: the whole of `pg_dump`, or SQLite's files."""
        if self.database is None:
            return b"".join(file.read_bytes() for file in self.folder.glob("scorestream.db*"))
        command = [binary("pg_dump"), self.url()]
        dump = subprocess.run(command, capture_output=True, check=True).stdout
        # It writes bytea in hex.
        return dump + b"".join(map(binascii.unhexlify, re.findall(rb"\\x((?:[0-9a-f]{2})+)", dump)))
