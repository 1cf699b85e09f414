CREATE TABLE printings (
    "key" CHAR(32) NOT NULL,
    seal BIGINT NOT NULL,
    recorded_at DATETIME NOT NULL,
    salt BLOB,
    actor TEXT,
    self_declared BOOLEAN,
    application_id TEXT,
    applicant_id TEXT,
    notice CHAR(32),
    addressee TEXT,
    locked BOOLEAN,
    pages INTEGER,
    pdf BLOB,
    leaf BLOB,
    erased_by BIGINT,
    CONSTRAINT printings_pkey PRIMARY KEY ("key"),
    CONSTRAINT printings_seal_fkey FOREIGN KEY (seal) REFERENCES seals (id)
        DEFERRABLE INITIALLY DEFERRED
);

CREATE TRIGGER printings_only_erased BEFORE UPDATE ON printings BEGIN
    INSERT INTO erasure_rules VALUES (
        OLD.erased_by IS NULL,
        (NEW.key, NEW.seal, NEW.recorded_at) = (OLD.key, OLD.seal, OLD.recorded_at),
        coalesce(NEW.salt, NEW.actor, NEW.self_declared, NEW.application_id, NEW.applicant_id,
            NEW.notice, NEW.addressee, NEW.locked, NEW.pages, NEW.pdf),
        NEW.leaf, NEW.erased_by, OLD.application_id, OLD.applicant_id
    );
END;
CREATE TRIGGER printings_no_delete BEFORE DELETE ON printings
BEGIN SELECT RAISE(ABORT, 'rows of printings are only ever added'); END;
