-- An insert here drops that entry of the queue. PostgreSQL keeps one under which anyone waits.
-- Staff need no right to delete, with which they could hide a notice or lock the workers out.
CREATE VIEW notice_queue_closings AS SELECT started_on, seal FROM notice_queue WHERE false;

-- Every record that can leave an applicant waiting, with the time at which its own clock started.
-- `covers_one` says that one sent letter to `applicant_id` settles it.
CREATE VIEW clock_starts AS
SELECT seal, decided_at AS recorded_at, key, application_id, applicant_id, model, version,
    applicants IS NULL AS covers_one,
    CASE WHEN coalesce(submitted_at, received_at) < decided_at
        THEN coalesce(submitted_at, received_at) ELSE decided_at END AS started_at,
    false AS is_override
FROM decisions
WHERE outcome IN ('decline', 'refer', 'counteroffer') OR override IS NOT NULL
UNION ALL
SELECT seal, recorded_at, key, application_id, applicant_id, model, version, false,
    CASE WHEN coalesce(submitted_at, received_at) < recorded_at
        THEN coalesce(submitted_at, received_at) ELSE recorded_at END,
    false
FROM dead_letter_records
WHERE application_id IS NOT NULL
UNION ALL
SELECT seal, recorded_at, key, application_id, applicant_id, model, NULL, false,
    coalesce((
        SELECT min(coalesce(submitted_at, received_at, decided_at)) FROM decisions
        WHERE decisions.application_id = person.application_id AND decisions.key = person.decision
            AND coalesce(submitted_at, received_at, decided_at) < person.recorded_at
    ), (
        SELECT min(coalesce(submitted_at, received_at, recorded_at)) FROM dead_letter_records
        WHERE dead_letter_records.key = person.decision
            AND coalesce(submitted_at, received_at, recorded_at) < person.recorded_at
    ), recorded_at),
    true
FROM override_records AS person
WHERE outcome IN ('decline', 'counteroffer', 'incomplete');
