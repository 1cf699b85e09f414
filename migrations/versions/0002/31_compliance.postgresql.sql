CREATE TABLE retention_periods (
    seal bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    actor text NOT NULL,
    self_declared boolean NOT NULL,
    months integer NOT NULL CHECK (months BETWEEN 0 AND 1200),
    reason text NOT NULL,
    CONSTRAINT retention_periods_pkey PRIMARY KEY (seal),
    CONSTRAINT retention_periods_seal_fkey FOREIGN KEY (seal) REFERENCES seals (id)
        DEFERRABLE INITIALLY DEFERRED
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON retention_periods
    EXECUTE FUNCTION refuse_change();

-- The database says who acted. It also takes the lock of the chain `compliance`, so that a hold
-- and an erasure are never under way together.
CREATE OR REPLACE FUNCTION stamp_act() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@.take_lock('compliance'::text, false);
    IF NEW.recorded_at NOT BETWEEN transaction_timestamp() AND @schema@.recorded_now() THEN
        RAISE 'a row of % is recorded now, not at another time', TG_TABLE_NAME;
    END IF;
    NEW.actor := session_user;
    NEW.self_declared := false;
    RETURN NEW;
END $$;
CREATE TRIGGER stamp BEFORE INSERT ON retention_periods FOR EACH ROW EXECUTE FUNCTION stamp_act();

-- Workers and every reader of an application depend on these fields being well formed.
CREATE FUNCTION check_override() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (
        NEW.application_id IS NOT NULL AND NEW.decision IS NOT NULL AND NEW.reason IS NOT NULL
        AND NEW.outcome IN ('approve', 'decline', 'counteroffer', 'incomplete', 'withdrawn')
        AND jsonb_typeof(NEW.notice_reasons::jsonb) = 'array'
        AND NOT NEW.notice_reasons::jsonb @? 'strict $[*] ? (@.type() != "string")'
        AND jsonb_typeof(coalesce(NEW.offer, '{}')::jsonb) = 'object'
        AND NOT coalesce(NEW.offer, '{}')::jsonb
            @? 'strict $.* ? (@.type() == "object" || @.type() == "array" || @.abs() > 1e300)'
    ) IS NOT TRUE THEN
        RAISE 'that override is malformed: use `scorestream audit override`';
    END IF;
    -- A batch that was under way would miss the override, and publish the model's word after it.
    IF NOT EXISTS (
        SELECT 1 FROM pg_locks
        WHERE relation = '@schema@.registry_gate'::regclass AND mode = 'ExclusiveLock'
            AND pid = pg_backend_pid()
    ) THEN
        PERFORM @schema@.close_registry_gate();
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER well_formed BEFORE INSERT ON override_records
    FOR EACH ROW EXECUTE FUNCTION check_override();
-- Batches wait only a few seconds for an override, so one that took longer is refused.
CREATE CONSTRAINT TRIGGER in_time AFTER INSERT ON override_records INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_committed_in_time();

CREATE OR REPLACE FUNCTION check_erasure() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    period_months integer := coalesce(
        (SELECT months FROM @schema@.retention_periods ORDER BY seal DESC LIMIT 1), 25
    );
    today date := @schema@.recorded_now() AT TIME ZONE 'UTC';
    applications text[];
    last_activity timestamptz;
BEGIN
    -- An older snapshot could miss a hold that was placed while this transaction waited.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'an erasure runs at the isolation level READ COMMITTED';
    END IF;
    IF EXISTS (
        SELECT erased_by, uuid_send(key) || substr(leaf, 1, 16) FROM emptied
        EXCEPT
        SELECT seal, substr(manifest, start, 32)
        FROM @schema@.erasure_orders, generate_series(1, length(manifest), 32) AS start
        WHERE seal IN (SELECT erased_by FROM emptied)
            -- Made in this transaction, which therefore holds the lock.
            AND erasure_orders.xmin = pg_current_xact_id()::xid
    ) THEN
        RAISE 'no order lists that record: use `scorestream audit erase`';
    END IF;
    IF EXISTS (SELECT 1 FROM @schema@.held WHERE application_id IS NULL AND applicant_id IS NULL)
        OR EXISTS (SELECT 1 FROM former JOIN @schema@.held USING (application_id))
        OR EXISTS (SELECT 1 FROM former JOIN @schema@.held USING (applicant_id))
        -- A hold that this statement emptied no longer shows among the others.
        OR TG_TABLE_NAME = 'holds'
            AND EXISTS (SELECT key FROM former EXCEPT SELECT hold FROM @schema@.releases)
    THEN
        RAISE 'that record is under a legal hold';
    END IF;
    IF TG_TABLE_NAME IN ('holds', 'releases') THEN
        RETURN NULL;
    END IF;

    -- Retention counts from the last thing that happened to the application: among the rows that
    -- were just emptied, and then among those that are left. A second sending does not count.
    IF TG_TABLE_NAME = 'decisions' THEN
        last_activity := (SELECT max(decided_at) FROM former);
    ELSIF TG_TABLE_NAME = 'sendings' THEN
        last_activity := (SELECT min(sent_at) FROM former GROUP BY notice ORDER BY 1 DESC LIMIT 1);
    ELSIF TG_TABLE_NAME IN ('dead_letter_records', 'joint_applicants', 'override_records', 'notice_records') THEN
        last_activity := (SELECT max(recorded_at) FROM former);
    END IF;
    applications := ARRAY(SELECT DISTINCT application_id FROM former);
    -- OFFSET keeps `max` from being planned as a walk along the index of time.
    SELECT greatest(last_activity, max(moment)) INTO last_activity FROM (
        SELECT decided_at FROM @schema@.decisions WHERE application_id = ANY (applications)
        UNION ALL
        SELECT recorded_at FROM @schema@.dead_letter_records WHERE application_id = ANY (applications)
        UNION ALL
        SELECT recorded_at FROM @schema@.override_records WHERE application_id = ANY (applications)
        UNION ALL
        SELECT recorded_at FROM @schema@.notice_records WHERE application_id = ANY (applications)
        UNION ALL
        SELECT min(sent_at) FROM @schema@.sendings WHERE application_id = ANY (applications)
        GROUP BY notice
        OFFSET 0
    ) AS activity (moment);
    IF period_months > 0
        AND (last_activity AT TIME ZONE 'UTC')::date + make_interval(months => period_months) >= today
    THEN
        RAISE 'that record is within the retention period of % months, which only the database''s owner can shorten',
            period_months;
    END IF;
    RETURN NULL;
END $$;

-- Lets a table's rows be emptied under an order, and otherwise only be added. Call it again after
-- adding a column.
CREATE PROCEDURE guard_erasable(table_name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guarded regclass := '@schema@.' || quote_ident(table_name);
    place text;
    content text;
BEGIN
    -- What erasure leaves is what cannot be null: the key, the seal and the time.
    SELECT string_agg(format('NEW.%1$I = OLD.%1$I', attname), ' AND ') FILTER (WHERE attnotnull),
        string_agg(format('NEW.%I', attname), ', ') FILTER (WHERE NOT attnotnull)
    INTO place, content FROM pg_attribute
    WHERE attrelid = guarded AND attnum > 0 AND NOT attisdropped
        AND attname NOT IN ('leaf', 'erased_by');
    EXECUTE format(
        'DROP TRIGGER IF EXISTS only_emptied ON %1$s;
        DROP TRIGGER IF EXISTS only_by_order ON %1$s;
        DROP TRIGGER IF EXISTS append_only ON %1$s;
        CREATE TRIGGER only_emptied BEFORE UPDATE ON %1$s FOR EACH ROW WHEN ((
            OLD.erased_by IS NULL AND length(NEW.leaf) = 32 AND %2$s AND num_nonnulls(%3$s) = 0
        ) IS NOT TRUE) EXECUTE FUNCTION @schema@.refuse_edit();
        CREATE TRIGGER only_by_order AFTER UPDATE ON %1$s
            REFERENCING OLD TABLE AS former NEW TABLE AS emptied
            EXECUTE FUNCTION @schema@.check_erasure();
        CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE ON %1$s
            EXECUTE FUNCTION @schema@.refuse_change()',
        guarded, place, content
    );
END $$;

-- The same for a table of staff actions, whose rows the database also stamps.
CREATE PROCEDURE guard_staff_actions(table_name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CALL @schema@.guard_erasable(table_name);
    EXECUTE format(
        'DROP TRIGGER IF EXISTS stamp ON @schema@.%1$I;
        CREATE TRIGGER stamp BEFORE INSERT ON @schema@.%1$I
            FOR EACH ROW EXECUTE FUNCTION @schema@.stamp_act()',
        table_name
    );
END $$;

CALL guard_erasable('decisions');
CALL guard_erasable('dead_letter_records');
CALL guard_erasable('joint_applicants');
CALL guard_staff_actions('override_records');

CREATE FUNCTION drop_closed_referral() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE entry @schema@.referral_queue;
BEGIN
    SELECT * INTO entry FROM @schema@.referral_queue
    WHERE (decided_at, seal, position) = (NEW.decided_at, NEW.seal, NEW.position);
    IF NOT EXISTS (
        SELECT 1 FROM @schema@.final_decisions_of(ARRAY[entry.application_id])
        WHERE decision = entry.key AND outcome = 'refer'
    ) THEN
        DELETE FROM @schema@.referral_queue
        WHERE (decided_at, seal, position) = (NEW.decided_at, NEW.seal, NEW.position);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER if_closed INSTEAD OF INSERT ON referral_closings
    FOR EACH ROW EXECUTE FUNCTION drop_closed_referral();
