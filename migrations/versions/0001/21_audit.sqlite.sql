CREATE VIEW audit_log AS
SELECT event_id, application_id, applicant_id, model, version, decided_at, score, raw_score,
    bad_probability, grade, outcome, inputs, submitted_at, received_at, language,
    credit_report, source_partition AS partition, source_offset AS "offset", seal
FROM decisions
WHERE erased_by IS NULL;

CREATE VIEW adverse_action_reasons AS
SELECT application_id, event_id, decisions.model, decisions.version, decided_at,
    reason.key + 1 AS rank, code, text, CAST(json_extract(reason.value, '$[1]') AS REAL) AS points
FROM decisions
CROSS JOIN json_each(reasons) AS reason
JOIN reason_texts ON (reason_texts.model, reason_texts.version, number)
    = (decisions.model, decisions.version, json_extract(reason.value, '$[0]'))
WHERE outcome = 'decline';
