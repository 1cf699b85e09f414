"""Whatever happens, a consumer who follows the manual, `final_decisions` and `notice due` agree.

Each is also held to what the manual's rules give, worked out here without the product.
"""

import json
import random
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count

import pytest

from scorestream_registry.audit import outbox
from scorestream_registry.database.connection import connect
from scorestream_registry.models.catalog import Catalog
from tests.support.cards import application, card
from tests.support.desk import Desk

STEPS = 90
APPLICATIONS = 6
SCORES = {(20_000, "rent"): 530, (20_000, "own"): 550, (50_000, "rent"): 570, (50_000, "own"): 590}
CUTOFFS = {1: 540, 2: 560}
WITH_NOTICE = ("decline", "counteroffer", "incomplete")


class Crash(Exception):
    pass


@dataclass
class Expected:
    """One application by the manual."""

    inputs: tuple
    outcome: str = ""
    version: int = 0
    decided_by: str = "model"
    persons: tuple | None = None
    """The outcome that an underwriter last gave, and the inputs that they saw."""

    def score(self, inputs, version):
        self.inputs = inputs
        self.version = version
        self.decided_by = "model"
        above = SCORES[inputs] - CUTOFFS[version]
        self.outcome = "decline" if above <= 0 else "refer" if above <= 15 else "approve"
        if self.persons and self.persons[1] == inputs:
            self.override(self.persons[0])
        elif self.persons:
            self.outcome = "refer"

    def override(self, outcome):
        self.outcome = outcome
        self.decided_by = "underwriter"
        self.persons = (outcome, self.inputs)

    def owed(self):
        if self.outcome != "refer":
            return {"notice"} if self.outcome in WITH_NOTICE else set()
        stays_owed = self.persons and self.persons[0] in ("decline", "counteroffer")
        return {"underwriter", "notice"} if stays_owed else {"underwriter"}


class Lender:
    """Random acts on a real database. The topic is a list, which a crash repeats or delays."""

    def __init__(self, office, log, redecider, desk, engine, seed):
        self.office = office
        self.log = log
        self.redecider = redecider
        self.desk = desk
        self.engine = engine
        self.random = random.Random(seed)
        self.events = count()
        self.live = 1
        self.expected = {}
        self.sent = []
        self.unpublished = []
        self.topic = []

    def apply(self):
        """New applications, the same inputs under new event_ids, and corrections, in one batch."""
        batch = []
        for _ in range(self.random.randint(1, 3)):
            number = self.random.randrange(APPLICATIONS)
            inputs = self.random.choice(list(SCORES))
            known = self.expected.setdefault(f"A{number}", Expected(inputs))
            known.score(self.random.choice([known.inputs, inputs]), self.live)
            people = [{"applicant_id": f"P{number}-{n}"} for n in range(number % 3)]
            event = f"e{next(self.events)}"
            batch.append(
                application(number, *known.inputs, event_id=event, applicants=people or None)
            )
        self.sent += batch
        self.deliver(batch)

    def resend(self):
        if self.sent:
            self.deliver(self.random.sample(self.sent, min(2, len(self.sent))))

    def deliver(self, batch):
        recorded = self.desk.decide(*batch, partition=self.random.randrange(2))
        if self.random.random() < 0.2:
            self.unpublished.append(batch)
        else:
            self.topic += recorded.messages

    def restart(self):
        """What was recorded but not published is read again."""
        while self.unpublished:
            self.topic += self.desk.decide(*self.unpublished.pop()).messages

    def override(self):
        if not self.expected:
            return
        id = self.random.choice(sorted(self.expected))
        outcome = self.random.choice(["approve", "withdrawn", *WITH_NOTICE])
        self.log.override(
            id,
            outcome,
            f"Case {next(self.events)}",
            notice_reasons=["Unable to verify income"] if outcome in WITH_NOTICE else [],
            terms={"limit": 1_000} if outcome == "counteroffer" else {},
        )
        self.expected[id].override(outcome)

    def publish_outbox(self, crash_rate=0.4):
        with suppress(Crash), outbox.claimed(self.engine, Catalog(), 1_000) as claim:
            self.topic += [each.message for each in claim.messages]
            if self.random.random() < crash_rate:
                raise Crash

    def change_version_and_redecide(self):
        faulty = self.live
        self.live = 3 - faulty
        self.office.deploy(f"loan@{self.live}")
        list(self.redecider.redecide(f"loan@{faulty}", "Incident"))
        for each in self.expected.values():
            if each.version == faulty and not each.persons and each.outcome != "approve":
                each.score(each.inputs, self.live)

    def check(self):
        self.restart()
        self.publish_outbox(crash_rate=0)
        expected = {id: (each.outcome, each.decided_by) for id, each in self.expected.items()}
        assert consume(self.topic) == expected
        assert {(id, stands) for (id, _), stands in self.office.final().items()} == {
            *expected.items()
        }
        due = {
            (each["application_id"], each["waiting_for"]) for each in self.office.json("notice due")
        }
        assert due == {(id, step) for id, each in self.expected.items() for step in each.owed()}
        queue = sorted(each.application_id for each in self.log.referrals().items)
        assert queue == sorted(id for id, (outcome, _) in expected.items() if outcome == "refer")


def consume(topic):
    """The manual's consumer: it drops duplicates, and keeps the latest `decided_at`."""
    seen = set()
    latest = {}
    for message in map(json.loads, topic):
        if (event := (message["model"], message["event_id"])) not in seen:
            seen.add(event)
            known = latest.get(message["application_id"])
            if known is None or message["decided_at"] > known["decided_at"]:
                latest[message["application_id"]] = message
    return {id: (message["outcome"], message["decided_by"]) for id, message in latest.items()}


@pytest.mark.parametrize("seed", range(2))
def test_the_topic_sql_and_the_notice_clock_agree(office, seed):
    office.register("loan", card(cutoff=CUTOFFS[2]))
    engine = connect(office.url("worker"))
    with (
        office.audit_log("underwriter") as log,
        office.audit_log("worker") as redecider,
        closing(Desk(office)) as desk,
    ):
        lender = Lender(office, log, redecider, desk, engine, seed)
        acts = {
            lender.apply: 10,
            lender.resend: 3,
            lender.override: 2,
            lender.restart: 1,
            lender.publish_outbox: 2,
            lender.change_version_and_redecide: 2,
            lender.check: 3,
        }
        for act in lender.random.choices(list(acts), list(acts.values()), k=STEPS):
            act()
        lender.check()
    engine.dispose()
    office("audit verify")
