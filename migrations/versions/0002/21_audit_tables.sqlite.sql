ALTER TABLE decisions ADD COLUMN override CHAR(32);
ALTER TABLE decisions ADD COLUMN input_layout CHAR(32);
ALTER TABLE decisions ADD COLUMN first_failed_at DATETIME;
ALTER TABLE dead_letter_records ADD COLUMN payload_digest BLOB;
ALTER TABLE dead_letter_records ADD COLUMN first_failed_at DATETIME;

-- SQLite keeps decisions in one table, with a primary key and inputs as objects. So these three
-- stay empty.
CREATE TABLE event_keys (
    short_key BIGINT NOT NULL,
    rest BIGINT NOT NULL,
    seal BIGINT NOT NULL,
    decided_at DATETIME NOT NULL,
    CONSTRAINT event_keys_pkey PRIMARY KEY (short_key)
);
CREATE TABLE input_layouts (
    id CHAR(32) NOT NULL,
    names TEXT NOT NULL,
    CONSTRAINT input_layouts_pkey PRIMARY KEY (id)
);
CREATE TABLE decision_partitions (
    number INTEGER NOT NULL,
    opened_at DATETIME NOT NULL,
    is_indexed BOOLEAN NOT NULL,
    full_bytes BIGINT NOT NULL,
    measured_at DATETIME NOT NULL,
    measured_bytes BIGINT NOT NULL,
    busy_at DATETIME NOT NULL,
    CONSTRAINT decision_partitions_pkey PRIMARY KEY (number)
);

CREATE TABLE joint_applicants (
    key CHAR(32) NOT NULL,
    seal BIGINT NOT NULL,
    recorded_at DATETIME NOT NULL,
    salt BLOB,
    decision CHAR(32),
    position INTEGER,
    application_id TEXT,
    applicant_id TEXT,
    language TEXT,
    credit_report TEXT,
    leaf BLOB,
    erased_by BIGINT,
    CONSTRAINT joint_applicants_pkey PRIMARY KEY (key)
);

CREATE TABLE referral_queue (
    decided_at DATETIME NOT NULL,
    seal BIGINT NOT NULL,
    position INTEGER NOT NULL,
    key CHAR(32) NOT NULL,
    application_id TEXT NOT NULL,
    model TEXT NOT NULL,
    CONSTRAINT referral_queue_pkey PRIMARY KEY (decided_at, seal, position)
);

CREATE TABLE outbox (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    added_at DATETIME NOT NULL,
    records INTEGER NOT NULL,
    record_keys BLOB NOT NULL
);
