-- Columns are only added, so released rows stay as they were sealed.
ALTER TABLE decisions ADD COLUMN details text;
ALTER TABLE decisions ADD COLUMN applicants integer;
ALTER TABLE decisions ADD COLUMN inputs_changed boolean;
ALTER TABLE decisions ADD COLUMN first_offset bigint;

ALTER TABLE dead_letter_records ADD COLUMN applicants integer;
ALTER TABLE dead_letter_records ADD COLUMN payload_length bigint;
ALTER TABLE dead_letter_records ADD COLUMN first_offset bigint;
CREATE INDEX dead_letter_records_event_id_idx ON dead_letter_records (event_id);

-- seen_features has taken its place.
DROP TABLE feature_names;
