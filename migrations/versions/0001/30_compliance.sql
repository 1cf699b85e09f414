CREATE VIEW overrides AS
SELECT acts.application_id, decisions.event_id, acts.applicant_id, acts.model, decisions.version,
    decisions.score, decisions.outcome AS model_outcome, acts.outcome, acts.recorded_at, acts.actor,
    acts.reason, acts.notice_reasons
FROM override_records AS acts
LEFT JOIN decisions ON decisions.key = acts.decision
WHERE acts.erased_by IS NULL;

CREATE VIEW notices AS
SELECT acts.application_id, decisions.event_id, acts.applicant_id, acts.model,
    acts.recorded_at AS issued_at, acts.actor, acts.due_on,
    (
        SELECT min(sent_at) FROM sendings
        WHERE sendings.application_id = acts.application_id AND sendings.notice = acts.key
    ) AS sent_at,
    acts.language, acts.reasons, acts.text, acts.html
FROM notice_records AS acts
LEFT JOIN decisions ON decisions.key = acts.decision
WHERE acts.erased_by IS NULL;

CREATE VIEW legal_holds AS
SELECT holds.key, holds.application_id, holds.applicant_id, holds.recorded_at AS placed_at,
    holds.actor AS placed_by, holds.reason, releases.recorded_at AS released_at,
    releases.actor AS released_by, releases.reason AS release_reason
FROM holds
LEFT JOIN releases ON releases.hold = holds.key
WHERE holds.erased_by IS NULL;

-- Whose records must stay. A hold on an applicant reaches every record of their applications.
-- A row with neither id means everybody's.
CREATE VIEW held AS
WITH standing AS (SELECT application_id, applicant_id FROM legal_holds WHERE released_at IS NULL)
SELECT application_id, applicant_id FROM standing
UNION ALL
SELECT application_id, applicant_id FROM decisions
WHERE applicant_id IN (SELECT applicant_id FROM standing)
UNION ALL
SELECT application_id, applicant_id FROM dead_letter_records
WHERE applicant_id IN (SELECT applicant_id FROM standing);

CREATE VIEW erasures AS
SELECT seal, kind, recorded_at, actor, reason, retention_months, length(manifest) / 32 AS records
FROM erasure_orders;
