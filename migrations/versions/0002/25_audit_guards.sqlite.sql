-- A worker of the earlier release that is still running knows nothing of this schema's rules.
CREATE TRIGGER seals_of_this_format BEFORE INSERT ON seals WHEN NEW.format < 2
BEGIN SELECT RAISE(ABORT, 'this database has been upgraded: upgrade scorestream too'); END;

-- An erasure must empty the new columns too.
DROP TRIGGER decisions_only_erased;
CREATE TRIGGER decisions_only_erased BEFORE UPDATE ON decisions BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.decided_at) = (OLD.key, OLD.seal, OLD.decided_at),
        coalesce(NEW.received_at, NEW.submitted_at, NEW.score, NEW.raw_score, NEW.bad_probability,
            NEW.source_offset, NEW.source_partition, NEW.version, NEW.salt, NEW.model, NEW.event_id,
            NEW.application_id, NEW.applicant_id, NEW.outcome, NEW.grade, NEW.reasons, NEW.inputs,
            NEW.language, NEW.credit_report, NEW.details, NEW.applicants, NEW.inputs_changed,
            NEW.override, NEW.input_layout, NEW.first_failed_at, NEW.first_offset),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;

DROP TRIGGER dead_letter_records_only_erased;
CREATE TRIGGER dead_letter_records_only_erased BEFORE UPDATE ON dead_letter_records BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.received_at, NEW.source_offset, NEW.source_partition, NEW.version,
            NEW.source_topic, NEW.salt, NEW.model, NEW.event_id, NEW.application_id,
            NEW.applicant_id, NEW.submitted_at, NEW.language, NEW.credit_report, NEW.code, NEW.field,
            NEW.message, NEW.payload, NEW.applicants, NEW.payload_length, NEW.payload_digest,
            NEW.first_failed_at, NEW.first_offset),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;

CREATE TRIGGER joint_applicants_only_erased BEFORE UPDATE ON joint_applicants BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.decision, NEW.position, NEW.application_id, NEW.applicant_id,
            NEW.language, NEW.credit_report),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER joint_applicants_no_delete BEFORE DELETE ON joint_applicants
BEGIN SELECT RAISE(ABORT, 'rows of joint_applicants are only ever added'); END;

-- What is kept beside a record goes when the record is erased.
CREATE TRIGGER decisions_forget_copies AFTER UPDATE ON decisions BEGIN
    DELETE FROM shadow_scores WHERE (decided_at, key) = (OLD.decided_at, OLD.key);
    DELETE FROM referral_queue WHERE (decided_at, seal, key) = (OLD.decided_at, OLD.seal, OLD.key);
END;
