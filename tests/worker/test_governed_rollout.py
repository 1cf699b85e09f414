"""From registration to rollback, under separate logins, while applications keep arriving."""

import json
import threading
from datetime import UTC, datetime, timedelta

from scorestream_registry.models.versions import VersionId
from tests.support import cards
from tests.support.estate import wait_until

# The version that the history gives a decision: the challenger's share is worked out in SQL too.
MISATTRIBUTED = r"""
    SELECT event_id FROM audit_log WHERE version IS DISTINCT FROM (
        SELECT version FROM deployment_history AS live
        WHERE effective_at <= decided_at AND coalesce(decided_at < ended_at, true) AND (
            role = 'champion' OR role = 'challenger' AND percent / 100 > (
                'x' || left(encode(sha256(
                    'loan'::bytea || '\x00'::bytea || applicant_id::bytea), 'hex'), 15)
            )::bit(60)::bigint / 2 ^ 60
        )
        ORDER BY role LIMIT 1
    )
"""


def test_each_decision_is_made_by_the_version_that_the_history_says(lender):
    (lender.folder / "model.pmml").write_bytes(cards.pmml(high_income_points=60))
    (lender.folder / "model.toml").write_text(cards.toml(cutoff=520))
    sent, done = [], threading.Event()

    def flow():
        while not done.wait(0.05):
            numbers = range(len(sent), len(sent) + 20)
            sent.extend(cards.application(n, applicant_id=f"P{n % 500}") for n in numbers)
            lender.send(sent[-20:])

    def step(role, *arguments):
        lender.run("model", *arguments, "--reason", "Planned", role=role)
        enough = lender.count() + 200
        wait_until(lambda: lender.count() > enough)

    def in_use():
        workers = json.loads(lender.run("status", "--json", role="operator").stdout)["workers"]
        return [[(v["role"], v["version"]) for v in worker["versions"]] for worker in workers]

    producer = threading.Thread(target=flow)
    with lender.worker("--processes", 2):
        producer.start()
        try:
            step("maker", "register", "loan", "model.pmml", "--config", "model.toml")
            step("checker", "approve", "loan@2")
            step("operator", "deploy", "loan@2", "--as", "shadow")
            wait_until(lambda: in_use() == [[("champion", 1), ("shadow", 2)]] * 2)
            step("operator", "deploy", "loan@2", "--as", "challenger", "--percent", "10")
            promotion = datetime.now(UTC) + timedelta(seconds=3)
            lender.deploy(VersionId("loan", 2), at=promotion)
            later = "SELECT 1 FROM audit_log WHERE decided_at > :at LIMIT 1"
            wait_until(lambda: lender.sql(later, at=promotion))
            step("operator", "rollback", "loan")
        finally:
            done.set()
            producer.join()
    lender.drain()

    assert lender.sql(MISATTRIBUTED, role="auditor") == []
    history = lender.sql(
        "SELECT version, role, actor FROM deployment_history ORDER BY effective_at"
    )
    roles = [(1, "champion"), (2, "shadow"), (2, "challenger"), (2, "champion"), (1, "champion")]
    assert history == [(*role, "operator") for role in roles]
    recorded = dict(lender.sql("SELECT event_id, version FROM audit_log"))
    assert {d["event_id"]: d["version"] for d in lender.read("decisions")} == recorded
    assert recorded.keys() == {application["event_id"] for application in sent}

    evidence = lender.run("model", "backtest", "loan@2", "--recorded", "--json", role="auditor")
    backtest = json.loads(evidence.stdout)
    early = "SELECT count(*) FROM audit_log WHERE version = 2 AND decided_at < :at"
    [(challenged,)] = lender.sql(early, at=promotion)
    assert min(challenged, lender.count("shadow_scores")) > 0
    assert backtest["swaps"]["decline"]["refer"] == challenged + lender.count("shadow_scores")
