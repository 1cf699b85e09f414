-- One row: the oldest schema whose release can still run on this database. A migration that only
-- adds leaves it as it is, and running workers can then be replaced one at a time.
CREATE TABLE schema_compatibility (
    oldest_revision text NOT NULL,
    CONSTRAINT schema_compatibility_pkey PRIMARY KEY (oldest_revision)
);
INSERT INTO schema_compatibility VALUES ('0002');

-- Who holds which role in this database. SQLite has no logins, so there it stays empty.
CREATE TABLE role_grants (
    login text NOT NULL,
    role text NOT NULL,
    CONSTRAINT role_grants_pkey PRIMARY KEY (login, role)
);

-- A row for each lock that `take_lock` has been asked for. SQLite has one writer, and needs none.
CREATE TABLE locks (
    name text NOT NULL,
    CONSTRAINT locks_pkey PRIMARY KEY (name)
);

-- Finds the latest time on record, which recorded time never falls behind.
CREATE INDEX seals_sealed_at_idx ON seals (sealed_at);

-- Has no rows. Its table lock orders changes of what is live against batches of decisions.
CREATE TABLE registry_gate (
    unused text NOT NULL,
    CONSTRAINT registry_gate_pkey PRIMARY KEY (unused)
);
