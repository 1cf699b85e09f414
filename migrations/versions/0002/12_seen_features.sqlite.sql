CREATE TABLE seen_features (
    model text NOT NULL,
    name_hash text NOT NULL,
    seen_at DATETIME NOT NULL,
    CONSTRAINT seen_features_pkey PRIMARY KEY (model, name_hash)
);
