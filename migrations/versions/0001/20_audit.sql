CREATE VIEW dead_letters AS
SELECT application_id, event_id, applicant_id, model, version, code, field, message, received_at,
    recorded_at, source_topic AS topic, source_partition AS partition, source_offset AS "offset", seal
FROM dead_letter_records
WHERE erased_by IS NULL;
