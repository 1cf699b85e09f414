-- Workers now refuse a version that fails `model check`. These were stored before, and decide on.
CREATE TABLE grandfathered_versions (
    model text NOT NULL,
    version integer NOT NULL,
    CONSTRAINT grandfathered_versions_pkey PRIMARY KEY (model, version)
);
INSERT INTO grandfathered_versions SELECT model, version FROM versions;

-- The name of a feature can be personal data, so seen_features keeps only a keyed hash of it.
DELETE FROM feature_names;
