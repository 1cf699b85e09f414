CREATE TABLE printings (
    key uuid NOT NULL,
    seal bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    salt bytea,
    actor text,
    self_declared boolean,
    application_id text COLLATE "C",
    applicant_id text COLLATE "C",
    notice uuid,
    addressee text,
    locked boolean,
    pages integer,
    pdf bytea,
    leaf bytea,
    erased_by bigint,
    CONSTRAINT printings_pkey PRIMARY KEY (key),
    CONSTRAINT printings_seal_fkey FOREIGN KEY (seal) REFERENCES seals (id)
        DEFERRABLE INITIALLY DEFERRED
);
-- A PDF is compressed already.
ALTER TABLE printings ALTER COLUMN pdf SET STORAGE EXTERNAL;
CALL guard_staff_actions('printings');
