-- The table of decisions in scorestream's first release, with its indexes. The JVM and Python
-- peers write to it, because it is quicker than the table with jsonb that a team would write.
CREATE TABLE decisions (
    key uuid PRIMARY KEY,
    seal bigint NOT NULL,
    decided_at timestamptz NOT NULL,
    received_at timestamptz,
    submitted_at timestamptz,
    score double precision,
    raw_score double precision,
    bad_probability double precision,
    source_offset bigint,
    source_partition integer,
    version integer,
    salt bytea,
    model text,
    event_id text COLLATE "C",
    application_id text COLLATE "C",
    applicant_id text COLLATE "C",
    outcome text,
    grade text,
    reasons text,
    inputs text,
    language text,
    credit_report text,
    leaf bytea,
    erased_by bigint
);
CREATE INDEX decisions_applicant_id_idx ON decisions (applicant_id) WHERE applicant_id IS NOT NULL;
CREATE INDEX decisions_application_id_idx ON decisions USING hash (application_id);
CREATE INDEX decisions_decided_at_idx ON decisions (decided_at);
GRANT SELECT, INSERT ON decisions TO worker;
