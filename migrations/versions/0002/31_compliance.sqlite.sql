CREATE TABLE retention_periods (
    seal BIGINT NOT NULL,
    recorded_at DATETIME NOT NULL,
    actor TEXT NOT NULL,
    self_declared BOOLEAN NOT NULL,
    months INTEGER NOT NULL CHECK (months BETWEEN 0 AND 1200),
    reason TEXT NOT NULL,
    CONSTRAINT retention_periods_pkey PRIMARY KEY (seal),
    CONSTRAINT retention_periods_seal_fkey FOREIGN KEY (seal) REFERENCES seals (id)
        DEFERRABLE INITIALLY DEFERRED
);
CREATE TRIGGER retention_periods_no_update BEFORE UPDATE ON retention_periods
BEGIN SELECT RAISE(ABORT, 'rows of retention_periods are only ever added'); END;
CREATE TRIGGER retention_periods_no_delete BEFORE DELETE ON retention_periods
BEGIN SELECT RAISE(ABORT, 'rows of retention_periods are only ever added'); END;

DROP TRIGGER override_records_only_erased;
CREATE TRIGGER override_records_only_erased BEFORE UPDATE ON override_records BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.decision, NEW.model, NEW.outcome, NEW.reason, NEW.notice_reasons, NEW.offer,
            NEW.notice_language),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;

-- Whoever can write to the file can delete from the queue, so this checks nothing.
CREATE TRIGGER referral_closings_apply INSTEAD OF INSERT ON referral_closings BEGIN
    DELETE FROM referral_queue
    WHERE (decided_at, seal, position) = (NEW.decided_at, NEW.seal, NEW.position);
END;
