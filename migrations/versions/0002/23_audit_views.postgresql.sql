-- Decisions with their inputs as JSON objects, however they are stored. In an array of inputs,
-- {} stands for a field that was not sent.
CREATE VIEW decision_records AS
SELECT key, seal, decided_at, received_at, submitted_at, score, raw_score, bad_probability,
    source_offset, source_partition, version, model, event_id, application_id, applicant_id,
    outcome, grade, reasons,
    CASE WHEN input_layout IS NULL THEN inputs ELSE (
        SELECT '{' || coalesce(string_agg(pair.name::text || ':' || pair.value::text, ','), '') || '}'
        FROM input_layouts AS layout,
            ROWS FROM (json_array_elements(layout.names::json), json_array_elements(inputs::json))
                AS pair (name, value)
        WHERE layout.id = input_layout AND pair.value::text <> '{}'
    ) END AS inputs,
    language, credit_report, details, applicants, inputs_changed, override, first_failed_at,
    first_offset, erased_by
FROM decisions;

-- A joint application shows its primary applicant. Each branch can use an index on applicant_id.
CREATE OR REPLACE VIEW audit_log AS
SELECT event_id, application_id, applicant_id, model, version, decided_at, score, raw_score,
    bad_probability, grade, outcome, inputs::jsonb AS inputs, submitted_at, received_at, language,
    credit_report::jsonb AS credit_report, source_partition AS partition, source_offset AS "offset", seal
FROM decision_records
WHERE erased_by IS NULL AND applicants IS NULL
UNION ALL
SELECT event_id, decided.application_id, person.applicant_id, model, version, decided_at, score,
    raw_score, bad_probability, grade, outcome, inputs::jsonb, submitted_at, received_at,
    person.language, person.credit_report::jsonb, source_partition, source_offset, decided.seal
FROM decision_records AS decided
LEFT JOIN joint_applicants AS person ON person.application_id = decided.application_id
    AND person.decision = decided.key AND person.position = 0
WHERE decided.erased_by IS NULL AND applicants IS NOT NULL;

-- A view follows a table that is renamed, so these must be pointed at the parent. So must
-- `notices`, which is replaced further on.
CREATE OR REPLACE VIEW adverse_action_reasons AS
SELECT application_id, event_id, decisions.model, decisions.version, decided_at,
    reason.rank::integer AS rank, code, text, (reason.pair ->> 1)::double precision AS points
FROM decisions
CROSS JOIN json_array_elements(reasons::json) WITH ORDINALITY AS reason (pair, rank)
JOIN reason_texts ON (reason_texts.model, reason_texts.version, number)
    = (decisions.model, decisions.version, (reason.pair ->> 0)::integer)
WHERE outcome = 'decline';

CREATE OR REPLACE VIEW dead_letters AS
SELECT letter.application_id, event_id, coalesce(letter.applicant_id, person.applicant_id) AS applicant_id,
    model, version, code, field, message, received_at, letter.recorded_at, source_topic AS topic,
    source_partition AS partition, source_offset AS "offset", letter.seal
FROM dead_letter_records AS letter
LEFT JOIN joint_applicants AS person ON person.decision = letter.key AND person.position = 0
WHERE letter.erased_by IS NULL;

CREATE OR REPLACE VIEW overrides AS
SELECT acts.application_id, decisions.event_id, acts.applicant_id, acts.model, decisions.version,
    decisions.score, decisions.outcome AS model_outcome, acts.outcome, acts.recorded_at, acts.actor,
    acts.reason, acts.notice_reasons
FROM override_records AS acts
LEFT JOIN decisions ON (decisions.application_id, decisions.key) = (acts.application_id, acts.decision)
WHERE acts.erased_by IS NULL;
