CREATE TABLE seen_features (
    model text NOT NULL,
    name_hash text NOT NULL,
    seen_at timestamptz NOT NULL,
    CONSTRAINT seen_features_pkey PRIMARY KEY (model, name_hash)
);

-- Which of these names no recent application of the model had. None, if it has had no application.
CREATE FUNCTION unseen_features(model_name text, names text[]) RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT name FROM unnest(names) AS name, @schema@.installation
    WHERE EXISTS (SELECT FROM @schema@.seen_features WHERE model = model_name) AND NOT EXISTS (
        SELECT FROM @schema@.seen_features
        WHERE model = model_name
            AND name_hash = encode(sha256(convert_to(name, 'UTF8') || secret), 'hex')
    )
$$;
