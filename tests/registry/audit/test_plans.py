"""How much of the log PostgreSQL reads for a look-up. Rows are counted, never timed."""

import pytest

from tests.support.cards import application

PARTITIONS = 60
UNINDEXED = (PARTITIONS - 1, PARTITIONS)

_COPY_THE_FIRST = """
    INSERT INTO decisions
    SELECT (jsonb_populate_record(first, jsonb_build_object(
        'seal', first_seal_of_partition(:number), 'key', gen_random_uuid(),
        'application_id', md5('A' || id), 'applicant_id', md5('P' || id)
    ))).*
    FROM decisions_1 AS first, generate_series(:number * 1500, :number * 1500 + 1499) AS id
"""


def scanned(plan):
    """The partitions that a plan really reads from end to end."""
    is_scan = plan["Node Type"] == "Seq Scan" and plan["Actual Loops"]
    own = {plan["Relation Name"]} if is_scan else set()
    return own.union(*map(scanned, plan.get("Plans", [])))


@pytest.fixture
def backlog(served):
    """A long log whose last two partitions have no indexes yet."""
    served.decide(application(1, applicant_id="P1"))
    for number in range(2, PARTITIONS + 1):
        served.sql(f"SELECT create_decision_partition({number}, {number not in UNINDEXED}, 1)")
        served.tamper(_COPY_THE_FIRST, number=number)
    served.sql("ANALYZE decisions")
    return served


def test_a_look_up_in_a_backlog_scans_no_partition_that_has_indexes(backlog):
    indexed = {f"decisions_{number}" for number in range(2, UNINDEXED[0])}
    for condition in ("applicant_id = md5('P9000')", "application_id = md5('A9000')"):
        query = f"SELECT outcome FROM final_decisions WHERE {condition}"
        [([explained],)] = backlog.sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", role="auditor")
        assert explained["Plan"]["Actual Rows"] == 1
        assert not scanned(explained["Plan"]) & indexed, condition
