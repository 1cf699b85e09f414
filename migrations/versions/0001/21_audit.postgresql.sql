-- JSON is stored as text, byte for byte as it was hashed.
CREATE VIEW audit_log AS
SELECT event_id, application_id, applicant_id, model, version, decided_at, score, raw_score,
    bad_probability, grade, outcome, inputs::jsonb AS inputs, submitted_at, received_at, language,
    credit_report::jsonb AS credit_report, source_partition AS partition, source_offset AS "offset", seal
FROM decisions
WHERE erased_by IS NULL;

CREATE VIEW adverse_action_reasons AS
SELECT application_id, event_id, decisions.model, decisions.version, decided_at,
    reason.rank::integer AS rank, code, text, (reason.pair ->> 1)::double precision AS points
FROM decisions
CROSS JOIN json_array_elements(reasons::json) WITH ORDINALITY AS reason (pair, rank)
JOIN reason_texts ON (reason_texts.model, reason_texts.version, number)
    = (decisions.model, decisions.version, (reason.pair ->> 0)::integer)
WHERE outcome = 'decline';

-- Marks are random bytes, not worth an attempt at compression.
ALTER TABLE seals ALTER marks SET STORAGE EXTERNAL;

GRANT SELECT ON installation TO scorestream_worker;
GRANT SELECT, INSERT ON decisions, dead_letter_records TO scorestream_worker;
GRANT INSERT ON shadow_scores, tallies TO scorestream_worker;
GRANT INSERT, UPDATE ON positions TO scorestream_worker, scorestream_operator;
GRANT INSERT, UPDATE, DELETE ON workers, feature_names TO scorestream_worker;
GRANT SELECT ON decisions, dead_letter_records, shadow_scores, tallies, audit_log,
    adverse_action_reasons, dead_letters TO scorestream_auditor, scorestream_privacy;
