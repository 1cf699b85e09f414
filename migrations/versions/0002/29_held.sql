-- Whose records must stay. A hold on an applicant reaches every record of their applications.
-- A row with neither id means everybody's.
CREATE OR REPLACE VIEW held AS
WITH standing AS (SELECT application_id, applicant_id FROM legal_holds WHERE released_at IS NULL)
SELECT application_id, applicant_id FROM standing
UNION ALL
SELECT application_id, applicant_id FROM decisions
WHERE applicant_id IN (SELECT applicant_id FROM standing)
UNION ALL
SELECT application_id, applicant_id FROM dead_letter_records
WHERE applicant_id IN (SELECT applicant_id FROM standing)
UNION ALL
SELECT application_id, applicant_id FROM joint_applicants
WHERE applicant_id IN (SELECT applicant_id FROM standing);
