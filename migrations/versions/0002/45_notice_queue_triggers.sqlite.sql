-- What may be waiting at the upgrade.
INSERT INTO notice_queue
SELECT date(started_at), seal, min(recorded_at), max(recorded_at), count(*)
FROM clock_starts AS record
WHERE NOT EXISTS (
    SELECT 1 FROM notice_records AS letter
    JOIN sendings ON sendings.application_id = letter.application_id AND sendings.notice = letter.key
    WHERE letter.application_id = record.application_id AND letter.about = record.key
) AND NOT EXISTS (
    SELECT 1 FROM override_records AS person
    WHERE person.application_id = record.application_id AND person.decision = record.key
)
GROUP BY 1, 2;

-- SQLite has no trigger functions. An insert into this view stands in for one.
CREATE VIEW new_records (application_id, key) AS SELECT NULL, NULL WHERE false;
CREATE TRIGGER queue_clock_start INSTEAD OF INSERT ON new_records BEGIN
    INSERT INTO notice_queue
    SELECT date(started_at), seal, recorded_at, recorded_at, 1 FROM clock_starts
    WHERE application_id = NEW.application_id AND key = NEW.key
    ON CONFLICT (started_on, seal) DO UPDATE SET first_at = min(first_at, excluded.first_at),
        last_at = max(last_at, excluded.last_at), records = records + 1;
END;
CREATE TRIGGER decisions_queued AFTER INSERT ON decisions
BEGIN INSERT INTO new_records VALUES (NEW.application_id, NEW.key); END;
CREATE TRIGGER dead_letter_records_queued AFTER INSERT ON dead_letter_records
BEGIN INSERT INTO new_records VALUES (NEW.application_id, NEW.key); END;
CREATE TRIGGER override_records_queued AFTER INSERT ON override_records
BEGIN INSERT INTO new_records VALUES (NEW.application_id, NEW.key); END;

CREATE TRIGGER drop_notice_queue_entry INSTEAD OF INSERT ON notice_queue_closings
BEGIN DELETE FROM notice_queue WHERE (started_on, seal) = (NEW.started_on, NEW.seal); END;
