-- The database says who acted. It also takes the lock of the chain `compliance`, so that a hold
-- and an erasure are never under way together.
CREATE FUNCTION stamp_act() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(376878, 1382350569);
    IF NEW.recorded_at NOT BETWEEN transaction_timestamp() AND clock_timestamp() THEN
        RAISE 'a row of % is recorded now, not at another time', TG_TABLE_NAME;
    END IF;
    NEW.actor := session_user;
    NEW.self_declared := false;
    RETURN NEW;
END $$;

CREATE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a record of % can be erased, but never changed', TG_TABLE_NAME;
END $$;

CREATE FUNCTION check_erasure() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- An older snapshot could miss a hold that was placed while this transaction waited.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'an erasure runs at the isolation level READ COMMITTED';
    END IF;
    IF EXISTS (
        SELECT erased_by, uuid_send(key) || substr(leaf, 1, 16) FROM emptied
        EXCEPT
        SELECT seal, substr(manifest, start, 32)
        FROM erasure_orders, generate_series(1, length(manifest), 32) AS start
        WHERE seal IN (SELECT erased_by FROM emptied)
            -- Made in this transaction, which therefore holds the lock.
            AND erasure_orders.xmin = pg_current_xact_id()::xid
    ) THEN
        RAISE 'no order lists that record: use `scorestream audit erase`';
    END IF;
    IF EXISTS (SELECT 1 FROM held WHERE application_id IS NULL AND applicant_id IS NULL)
        OR EXISTS (SELECT 1 FROM former JOIN held USING (application_id))
        OR EXISTS (SELECT 1 FROM former JOIN held USING (applicant_id))
        -- A hold that this statement emptied no longer shows among the others.
        OR TG_TABLE_NAME = 'holds'
            AND EXISTS (SELECT key FROM former EXCEPT SELECT hold FROM releases)
    THEN
        RAISE 'that record is under a legal hold';
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
    place text;
    content text;
BEGIN
    FOREACH name IN ARRAY '{override_records,notice_records,sendings,holds,releases,erasure_orders}'::text[] LOOP
        EXECUTE format(
            'CREATE TRIGGER stamp BEFORE INSERT ON %I FOR EACH ROW EXECUTE FUNCTION stamp_act()', name
        );
    END LOOP;
    FOREACH name IN ARRAY '{decisions,dead_letter_records,override_records,notice_records,sendings,holds,releases}'::text[] LOOP
        -- What erasure leaves is what cannot be null: the key, the seal and the time.
        SELECT string_agg(format('NEW.%1$I = OLD.%1$I', attname), ' AND ') FILTER (WHERE attnotnull),
            string_agg(format('NEW.%I', attname), ', ') FILTER (WHERE NOT attnotnull)
        INTO place, content FROM pg_attribute
        WHERE attrelid = name::regclass AND attnum > 0 AND attname NOT IN ('leaf', 'erased_by');
        EXECUTE format(
            'CREATE TRIGGER only_emptied BEFORE UPDATE ON %1$I FOR EACH ROW WHEN ((
                OLD.erased_by IS NULL AND length(NEW.leaf) = 32 AND %2$s AND num_nonnulls(%3$s) = 0
            ) IS NOT TRUE) EXECUTE FUNCTION refuse_edit();
            CREATE TRIGGER only_by_order AFTER UPDATE ON %1$I
                REFERENCING OLD TABLE AS former NEW TABLE AS emptied EXECUTE FUNCTION check_erasure();
            CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON %1$I
                EXECUTE FUNCTION refuse_change();
            GRANT UPDATE ON %1$I TO scorestream_privacy',
            name, place, content
        );
    END LOOP;
END $$;

-- A manifest is random bytes, and is read a slice at a time.
ALTER TABLE erasure_orders ALTER manifest SET STORAGE EXTERNAL;

GRANT SELECT ON override_records, notice_records, sendings, holds, releases, erasure_orders,
    overrides, notices, legal_holds, held, erasures TO scorestream_auditor, scorestream_privacy;
GRANT INSERT ON override_records, notice_records, sendings, holds, releases, erasure_orders, seals
    TO scorestream_privacy;
GRANT USAGE ON seal_ids TO scorestream_privacy;
GRANT DELETE ON shadow_scores TO scorestream_privacy;
-- `redrive` leaves out what an underwriter has decided since.
GRANT SELECT (application_id, model, recorded_at) ON override_records TO scorestream_worker;
