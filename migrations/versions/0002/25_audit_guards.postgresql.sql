-- A seal can only continue a chain that its login's role writes to, with an id that was handed
-- out and a time that is now. So a forged one is a finding, but cannot hold a chain up.
CREATE FUNCTION check_seal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    roles text[] := @schema@.lock_roles(NEW.chain);
    -- Several decisions on one application in a batch are a microsecond apart.
    lead interval := CASE WHEN roles = ARRAY['worker'] THEN '100 ms' ELSE '0' END;
BEGIN
    PERFORM @schema@.require_role('adding to that chain'::text, VARIADIC roles);
    IF NEW.format < 2 THEN
        RAISE 'this database has been upgraded: upgrade scorestream too';
    ELSIF NEW.id NOT BETWEEN 1 AND (SELECT last_value FROM @schema@.seal_ids) THEN
        RAISE 'a seal takes its id from the sequence seal_ids';
    ELSIF NEW.sealed_at NOT BETWEEN transaction_timestamp() - interval '5 seconds'
        AND @schema@.recorded_now() + lead
    THEN
        RAISE 'a seal is made now, not at another time';
    ELSIF NEW.sequence - 1 <> coalesce((
        SELECT sequence FROM @schema@.seals WHERE chain = NEW.chain ORDER BY sequence DESC LIMIT 1
    ), 0) THEN
        RAISE 'a seal must follow the last of its chain';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER rules BEFORE INSERT ON seals FOR EACH ROW EXECUTE FUNCTION check_seal();

-- What is kept beside a record goes when the record is erased.
CREATE FUNCTION forget_copies() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM @schema@.outbox WHERE record IN (SELECT key FROM emptied);
    IF TG_TABLE_NAME = 'decisions' THEN
        DELETE FROM @schema@.shadow_scores
        WHERE (decided_at, key) IN (SELECT decided_at, key FROM emptied);
        DELETE FROM @schema@.referral_queue
        WHERE (decided_at, seal, key) IN (SELECT decided_at, seal, key FROM emptied);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER forget_copies AFTER UPDATE ON decisions REFERENCING NEW TABLE AS emptied
    EXECUTE FUNCTION forget_copies();
CREATE TRIGGER forget_copies AFTER UPDATE ON override_records REFERENCING NEW TABLE AS emptied
    EXECUTE FUNCTION forget_copies();
CREATE INDEX outbox_record_idx ON outbox (record);

-- One worker at a time publishes the outbox, and the others do not wait for it.
INSERT INTO locks VALUES ('outbox');
CREATE FUNCTION claim_outbox() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM @schema@.locks WHERE name = 'outbox' FOR UPDATE SKIP LOCKED;
    RETURN FOUND;
END $$;
