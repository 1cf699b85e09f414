CREATE OR REPLACE VIEW notices AS
SELECT letter.application_id, decisions.event_id, letter.applicant_id, letter.model,
    letter.recorded_at AS issued_at, letter.actor, letter.due_on,
    (
        SELECT min(sent_at) FROM sendings
        WHERE sendings.application_id = letter.application_id AND sendings.notice = letter.key
    ) AS sent_at,
    letter.language, letter.reasons, letter.text, letter.html,
    'L-' || substr(digits, 1, 4) || '-' || substr(digits, 5, 4)
        || '-' || substr(digits, 9, 4) || '-' || substr(digits, 13, 4) AS letter_id,
    coalesce(override_records.outcome, decisions.outcome) AS kind
FROM (
    SELECT notice_records.*, upper(replace(CAST(key AS text), '-', '')) AS digits
    FROM notice_records WHERE erased_by IS NULL
) AS letter
LEFT JOIN decisions
    ON decisions.application_id = letter.application_id AND decisions.key = letter.decision
LEFT JOIN override_records ON override_records.key = letter.about;
