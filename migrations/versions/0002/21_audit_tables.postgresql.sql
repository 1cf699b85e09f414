ALTER TABLE decisions ADD COLUMN override uuid, ADD COLUMN input_layout uuid,
    ADD COLUMN first_failed_at timestamptz;
ALTER TABLE dead_letter_records ADD COLUMN payload_digest bytea,
    ADD COLUMN first_failed_at timestamptz;

-- Says "seen before" for every partition of decisions. Of a key's two halves the first is the
-- short key, unless another key has taken that: then the halves change places.
CREATE TABLE event_keys (
    short_key bigint NOT NULL,
    rest bigint NOT NULL,
    seal bigint NOT NULL,
    decided_at timestamptz NOT NULL
);
INSERT INTO event_keys
SELECT CASE WHEN is_first THEN first_half ELSE second_half END,
    CASE WHEN is_first THEN second_half ELSE first_half END, seal, decided_at
FROM (
    SELECT *, first_half IS DISTINCT FROM lag(first_half) OVER (ORDER BY first_half) AS is_first
    FROM (
        SELECT ('x' || left(encode(uuid_send(key), 'hex'), 16))::bit(64)::bigint AS first_half,
            ('x' || right(encode(uuid_send(key), 'hex'), 16))::bit(64)::bigint AS second_half,
            seal, decided_at
        FROM decisions
    ) AS halves
) AS ranked;
ALTER TABLE event_keys ADD CONSTRAINT event_keys_pkey PRIMARY KEY (short_key);

-- The id is a hash of the names, so a row's seal covers the names of its inputs too.
CREATE TABLE input_layouts (
    id uuid NOT NULL,
    names text NOT NULL,
    CONSTRAINT input_layouts_pkey PRIMARY KEY (id),
    CONSTRAINT input_layouts_id_check
        CHECK (uuid_send(id) = substr(sha256(convert_to(names, 'UTF8')), 1, 16))
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON event_keys
    EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON input_layouts
    EXECUTE FUNCTION refuse_change();

CREATE TABLE joint_applicants (
    key uuid NOT NULL,
    seal bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    salt bytea,
    decision uuid,
    position integer,
    application_id text COLLATE "C",
    applicant_id text COLLATE "C",
    language text,
    credit_report text,
    leaf bytea,
    erased_by bigint,
    CONSTRAINT joint_applicants_pkey PRIMARY KEY (key)
);

CREATE TABLE referral_queue (
    decided_at timestamptz NOT NULL,
    seal bigint NOT NULL,
    position integer NOT NULL,
    key uuid NOT NULL,
    application_id text COLLATE "C" NOT NULL,
    model text NOT NULL,
    CONSTRAINT referral_queue_pkey PRIMARY KEY (decided_at, seal, position)
);

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY,
    added_at timestamptz NOT NULL,
    records integer NOT NULL,
    record_keys bytea NOT NULL,
    CONSTRAINT outbox_pkey PRIMARY KEY (id)
);
-- Keys are random bytes, not worth an attempt at compression.
ALTER TABLE outbox ALTER record_keys SET STORAGE EXTERNAL;

CREATE TABLE decision_partitions (
    number integer NOT NULL,
    opened_at timestamptz NOT NULL,
    is_indexed boolean NOT NULL,
    full_bytes bigint NOT NULL,
    measured_at timestamptz NOT NULL,
    measured_bytes bigint NOT NULL,
    busy_at timestamptz NOT NULL,
    CONSTRAINT decision_partitions_pkey PRIMARY KEY (number)
);

-- Without a replica identity, a publication of all tables would forbid deleting these.
ALTER TABLE shadow_scores REPLICA IDENTITY FULL;
