CREATE VIEW decision_records AS
SELECT key, seal, decided_at, received_at, submitted_at, score, raw_score, bad_probability,
    source_offset, source_partition, version, model, event_id, application_id, applicant_id,
    outcome, grade, reasons, inputs, language, credit_report, details, applicants, inputs_changed,
    override, first_failed_at, first_offset, erased_by
FROM decisions;

-- A joint application shows its primary applicant. Each branch can use an index on applicant_id.
DROP VIEW audit_log;
CREATE VIEW audit_log AS
SELECT event_id, application_id, applicant_id, model, version, decided_at, score, raw_score,
    bad_probability, grade, outcome, inputs, submitted_at, received_at, language,
    credit_report, source_partition AS partition, source_offset AS "offset", seal
FROM decisions
WHERE erased_by IS NULL AND applicants IS NULL
UNION ALL
SELECT event_id, decided.application_id, person.applicant_id, model, version, decided_at, score,
    raw_score, bad_probability, grade, outcome, inputs, submitted_at, received_at,
    person.language, person.credit_report, source_partition, source_offset, decided.seal
FROM decisions AS decided
LEFT JOIN joint_applicants AS person ON person.application_id = decided.application_id
    AND person.decision = decided.key AND person.position = 0
WHERE decided.erased_by IS NULL AND applicants IS NOT NULL;

DROP VIEW dead_letters;
CREATE VIEW dead_letters AS
SELECT letter.application_id, event_id, coalesce(letter.applicant_id, person.applicant_id) AS applicant_id,
    model, version, code, field, message, received_at, letter.recorded_at, source_topic AS topic,
    source_partition AS partition, source_offset AS "offset", letter.seal
FROM dead_letter_records AS letter
LEFT JOIN joint_applicants AS person ON person.decision = letter.key AND person.position = 0
WHERE letter.erased_by IS NULL;
