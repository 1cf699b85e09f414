-- The time to record now: the clock's, but always after the latest seal's and model event's. A
-- seal that is dated over a year ahead is a forgery or a broken clock, and is not followed.
CREATE FUNCTION recorded_now() RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE horizon timestamptz := clock_timestamp() + interval '365 days';
BEGIN
    RETURN greatest(
        clock_timestamp(),
        (SELECT max(sealed_at) FROM @schema@.seals WHERE sealed_at < horizon) + interval '1 microsecond',
        (SELECT recorded_at FROM @schema@.model_events ORDER BY id DESC LIMIT 1) + interval '1 microsecond'
    );
END $$;

-- Holds a named lock until the transaction ends. Any login can take an advisory lock, so these
-- are locks on rows, which only the roles that need them can reach.
CREATE FUNCTION take_lock(lock_name text, shared boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM @schema@.require_role('that'::text, VARIADIC @schema@.lock_roles(lock_name));
    -- A transaction that is left open would keep a rollback waiting.
    IF lock_name = 'registry' THEN
        PERFORM set_config('idle_in_transaction_session_timeout', '10s', true);
    END IF;
    INSERT INTO @schema@.locks VALUES (lock_name) ON CONFLICT DO NOTHING;
    IF shared THEN
        PERFORM FROM @schema@.locks WHERE name = lock_name FOR SHARE;
    ELSE
        PERFORM FROM @schema@.locks WHERE name = lock_name FOR UPDATE;
    END IF;
END $$;

-- The gate orders changes of what is live against batches of decisions. Batches share the lock
-- of registry_gate, and a change holds it alone.
-- The sequence says when the latest change began, in
-- milliseconds since 1970: unlike a row, it can be read before the change commits.
CREATE SEQUENCE registry_gate_closed_at;

CREATE FUNCTION close_registry_gate() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE closed_at regclass := '@schema@.registry_gate_closed_at';
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', '10s', true);
    -- Batches queue from the moment of asking, and the change's own time starts when it is alone.
    PERFORM setval(closed_at, (extract(epoch FROM clock_timestamp()) * 1000)::bigint);
    LOCK TABLE @schema@.registry_gate IN EXCLUSIVE MODE;
    PERFORM setval(closed_at, (extract(epoch FROM clock_timestamp()) * 1000)::bigint);
END $$;

CREATE FUNCTION registry_gate_closed_ms() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT abs((extract(epoch FROM clock_timestamp()) * 1000)::bigint - last_value)
        FROM @schema@.registry_gate_closed_at
    );
END $$;

-- A batch calls this before it reads the registry, and null means that nothing changes until it
-- commits. A change has five seconds. After that the batch goes on, and is told who is in the way.
CREATE FUNCTION pass_registry_gate() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    waited_ms bigint := 0;
    patience_ms bigint;
BEGIN
    LOOP
        patience_ms := 5000 - greatest(@schema@.registry_gate_closed_ms(), waited_ms);
        BEGIN
            IF patience_ms > 0 THEN
                PERFORM set_config('lock_timeout', patience_ms::text, true);
                LOCK TABLE @schema@.registry_gate IN ROW SHARE MODE;
            ELSE
                LOCK TABLE @schema@.registry_gate IN ROW SHARE MODE NOWAIT;
            END IF;
            RETURN NULL;
        EXCEPTION WHEN lock_not_available THEN
            EXIT WHEN patience_ms <= 0 AND (waited_ms > 0 OR @schema@.registry_gate_closed_ms() >= 5000);
            waited_ms := waited_ms + greatest(patience_ms, 0);
        END;
    END LOOP;
    RETURN coalesce((
        SELECT string_agg(format('login %s, process %s', usename, pid), '; ')
        FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE relation = '@schema@.registry_gate'::regclass AND datname = current_database()
            AND mode IN ('ExclusiveLock', 'AccessExclusiveLock')
    ), 'a session that has now ended');
END $$;
