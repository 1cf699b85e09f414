"""Who was waiting under the first release still waits after the upgrade, and nobody else does."""

from tests.registry.database.test_released import RELEASES, restore, run_sql
from tests.support.office import Office

# Unsealed copies of the referral A2, which an underwriter has decided.
COPY = """
INSERT INTO decisions (key, seal, decided_at, model, version, event_id, application_id,
    applicant_id, score, outcome, reasons, inputs)
SELECT '{number:016x}{number:016x}', seal, '2027-01-01 09:00:0{number}.000000',
    model, version, 'copy-{number}',
    '{application}', '{person}', score, '{outcome}', reasons, inputs
FROM decisions WHERE application_id = 'A2';
"""


def test_the_open_referrals_are_queued(tmp_path, database):
    restore(RELEASES[0], tmp_path, database)
    decided = [
        ("open", "P1", "refer"),
        ("corrected", "P1", "refer"),
        ("corrected", "P1", "approve"),
        ("shared", "P1", "refer"),
        ("shared", "P2", "approve"),
    ]
    copies = [
        COPY.format(number=number, application=application, person=person, outcome=outcome)
        for number, (application, person, outcome) in enumerate(decided)
    ]
    run_sql("".join(copies), tmp_path, database)

    office = Office(tmp_path, database)

    queued = office.sql("SELECT application_id FROM referral_queue ORDER BY 1")
    assert queued == [("open",), ("shared",)]
    with office.audit_log(None) as log:
        assert [each.application_id for each in log.referrals().items] == ["open", "shared"]
