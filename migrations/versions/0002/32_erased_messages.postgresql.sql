-- Keyed hashes of the event and of the bytes of each erased dead letter, by which it is known if a
-- producer sends it again. The database makes them, since a login that erases lacks the secret.
CREATE TABLE erased_messages (
    key uuid NOT NULL,
    CONSTRAINT erased_messages_pkey PRIMARY KEY (key)
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON erased_messages
    EXECUTE FUNCTION refuse_change();

-- Only a login that may read the secret can call this.
CREATE FUNCTION keyed_hash(identity bytea) RETURNS uuid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT encode(substr(sha256(secret || identity), 1, 16), 'hex')::uuid FROM @schema@.installation
$$;

CREATE FUNCTION remember_erased_messages() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE events uuid[] := ARRAY(
    SELECT @schema@.keyed_hash(
        convert_to(model, 'UTF8') || decode('00', 'hex') || convert_to(event_id, 'UTF8')
    )
    FROM former WHERE model IS NOT NULL AND event_id IS NOT NULL
);
BEGIN
    INSERT INTO @schema@.erased_messages
    SELECT unnest(events)
    UNION
    SELECT @schema@.keyed_hash(coalesce(payload_digest, sha256(payload))) FROM former
    WHERE payload IS NOT NULL AND num_nonnulls(event_id, application_id, applicant_id, applicants) > 0
    ON CONFLICT DO NOTHING;
    -- An ordinary batch looks nothing up. It runs into this key, and is decided again.
    INSERT INTO @schema@.event_keys
    SELECT ('x' || left(hex, 16))::bit(64)::bigint, ('x' || right(hex, 16))::bit(64)::bigint,
        0, '2000-01-01 00:00:00+00'
    FROM unnest(events) AS event, encode(uuid_send(event), 'hex') AS hex
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER remember_erased AFTER UPDATE ON dead_letter_records REFERENCING OLD TABLE AS former
    EXECUTE FUNCTION remember_erased_messages();

-- This has an ordinary batch decided again in the same way.
CREATE FUNCTION refuse_erased_messages() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE contents uuid[];
BEGIN
    IF EXISTS (SELECT FROM @schema@.erased_messages) THEN
        contents := ARRAY(
            SELECT @schema@.keyed_hash(coalesce(payload_digest, sha256(payload))) FROM added
        );
        IF EXISTS (SELECT FROM @schema@.erased_messages WHERE key = ANY (contents)) THEN
            RAISE unique_violation USING MESSAGE = 'that message has been erased';
        END IF;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER not_erased AFTER INSERT ON dead_letter_records REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION refuse_erased_messages();
