-- A seal can only continue a chain that its login's role writes to, with an id that was handed
-- out and a time that is now. So a forged one is a finding, but cannot hold a chain up.
CREATE FUNCTION check_seal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    roles text[] := @schema@.lock_roles(NEW.chain);
    -- Several decisions on one application in a batch are a microsecond apart.
    lead interval := CASE WHEN roles = ARRAY['worker'] THEN '100 ms' ELSE '0' END;
BEGIN
    -- Every batch comes this way, so nothing is called that the usual case can do without.
    IF NOT @schema@.holds_role(VARIADIC roles) THEN
        PERFORM @schema@.require_role('adding to that chain'::text, VARIADIC roles);
    END IF;
    IF NEW.format < 2 THEN
        RAISE 'this database has been upgraded: upgrade scorestream too';
    ELSIF NEW.id NOT BETWEEN 1 AND (SELECT last_value FROM @schema@.seal_ids) THEN
        RAISE 'a seal takes its id from the sequence seal_ids';
    -- A batch would wait for an open transaction that had taken its id.
    ELSIF (CASE WHEN roles <> ARRAY['worker'] THEN NEW.id <> currval('@schema@.seal_ids') END) THEN
        RAISE 'a seal takes the id that its session last drew from the sequence seal_ids';
    ELSIF NEW.sealed_at < transaction_timestamp() - interval '5 seconds'
        OR NEW.sealed_at > clock_timestamp() + lead AND NEW.sealed_at > @schema@.recorded_now() + lead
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
    DELETE FROM @schema@.shadow_scores
    WHERE (decided_at, key) IN (SELECT decided_at, key FROM emptied);
    DELETE FROM @schema@.referral_queue
    WHERE (decided_at, seal, key) IN (SELECT decided_at, seal, key FROM emptied);
    RETURN NULL;
END $$;

CREATE TRIGGER forget_copies AFTER UPDATE ON decisions REFERENCING NEW TABLE AS emptied
    EXECUTE FUNCTION forget_copies();

-- One worker at a time publishes the outbox, and the others do not wait for it.
INSERT INTO locks VALUES ('outbox');
CREATE FUNCTION claim_outbox() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM @schema@.locks WHERE name = 'outbox' FOR UPDATE SKIP LOCKED;
    RETURN FOUND;
END $$;

-- Staff can have nothing published but the override that they are recording.
CREATE FUNCTION check_outbox() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Anything but one key fails as it is cast.
    PERFORM FROM @schema@.override_records
    WHERE key = encode(NEW.record_keys, 'hex')::uuid AND xmin = pg_current_xact_id()::xid;
    IF NOT FOUND OR NEW.records <> 1 THEN
        RAISE 'only a decision that is on record is published: use `scorestream audit override`';
    END IF;
    RETURN NEW;
END $$;

-- Only workers may clear the outbox, and asking that costs each batch less than holds_role would.
CREATE TRIGGER on_record BEFORE INSERT ON outbox FOR EACH ROW
    WHEN (NOT pg_catalog.has_table_privilege('outbox'::regclass, 'DELETE'))
    EXECUTE FUNCTION check_outbox();
