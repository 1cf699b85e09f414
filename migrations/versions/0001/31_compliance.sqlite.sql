-- SQLite has no trigger functions. An insert into this view stands in for one: it stores nothing,
-- and refuses a change that is not an erasure, has no order, or goes against a hold.
CREATE VIEW erasure_rules (unerased, same_place, content, leaf, erased_by, application_id, applicant_id)
AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE false;

CREATE TRIGGER erasure_rules_apply INSTEAD OF INSERT ON erasure_rules BEGIN
    SELECT RAISE(ABORT, 'a record can be erased, but never changed')
    WHERE NOT (NEW.unerased AND NEW.same_place AND NEW.content IS NULL);
    SELECT RAISE(ABORT, 'no order lists that record: use `scorestream audit erase`')
    WHERE NOT EXISTS (
        SELECT 1 FROM erasure_orders
        WHERE seal = NEW.erased_by AND length(NEW.leaf) = 32 AND instr(manifest, substr(NEW.leaf, 1, 16))
    );
    SELECT RAISE(ABORT, 'that record is under a legal hold')
    WHERE EXISTS (
        SELECT 1 FROM held
        WHERE application_id = NEW.application_id OR applicant_id = NEW.applicant_id
            OR coalesce(application_id, applicant_id) IS NULL
    );
END;

CREATE TRIGGER decisions_only_erased BEFORE UPDATE ON decisions BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.decided_at) = (OLD.key, OLD.seal, OLD.decided_at),
        coalesce(NEW.received_at, NEW.submitted_at, NEW.score, NEW.raw_score, NEW.bad_probability,
            NEW.source_offset, NEW.source_partition, NEW.version, NEW.salt, NEW.model, NEW.event_id,
            NEW.application_id, NEW.applicant_id, NEW.outcome, NEW.grade, NEW.reasons, NEW.inputs,
            NEW.language, NEW.credit_report),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER decisions_no_delete BEFORE DELETE ON decisions
BEGIN SELECT RAISE(ABORT, 'rows of decisions are only ever added'); END;

CREATE TRIGGER dead_letter_records_only_erased BEFORE UPDATE ON dead_letter_records BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.received_at, NEW.source_offset, NEW.source_partition, NEW.version,
            NEW.source_topic, NEW.salt, NEW.model, NEW.event_id, NEW.application_id,
            NEW.applicant_id, NEW.submitted_at, NEW.language, NEW.credit_report, NEW.code, NEW.field,
            NEW.message, NEW.payload),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER dead_letter_records_no_delete BEFORE DELETE ON dead_letter_records
BEGIN SELECT RAISE(ABORT, 'rows of dead_letter_records are only ever added'); END;

CREATE TRIGGER override_records_only_erased BEFORE UPDATE ON override_records BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.decision, NEW.model, NEW.outcome, NEW.reason, NEW.notice_reasons),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER override_records_no_delete BEFORE DELETE ON override_records
BEGIN SELECT RAISE(ABORT, 'rows of override_records are only ever added'); END;

CREATE TRIGGER notice_records_only_erased BEFORE UPDATE ON notice_records BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.decision, NEW.about, NEW.model, NEW.due_on, NEW.language, NEW.reasons, NEW.text,
            NEW.html),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER notice_records_no_delete BEFORE DELETE ON notice_records
BEGIN SELECT RAISE(ABORT, 'rows of notice_records are only ever added'); END;

CREATE TRIGGER sendings_only_erased BEFORE UPDATE ON sendings BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.notice, NEW.sent_at, NEW.channel),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER sendings_no_delete BEFORE DELETE ON sendings
BEGIN SELECT RAISE(ABORT, 'rows of sendings are only ever added'); END;

CREATE TRIGGER holds_only_erased BEFORE UPDATE ON holds BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.reason),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER holds_no_delete BEFORE DELETE ON holds
BEGIN SELECT RAISE(ABORT, 'rows of holds are only ever added'); END;

CREATE TRIGGER releases_only_erased BEFORE UPDATE ON releases BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.hold, NEW.reason),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER releases_no_delete BEFORE DELETE ON releases
BEGIN SELECT RAISE(ABORT, 'rows of releases are only ever added'); END;
