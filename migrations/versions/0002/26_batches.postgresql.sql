-- Lets a batch be recorded with one wait for the database. The worker has decided it on what it remembers, and
-- sends this call ahead of the rows. If anything that it assumed is no longer true, the call
-- fails, nothing is stored, and the worker decides the batch again on what it then reads.
--
-- Times are microseconds since 2000. `stream` is the consumer group, topic and topic id, and
-- `moves` has each partition with the offsets at which the batch starts and after which it ends.
CREATE FUNCTION begin_batch(
    chain text, seal bigint, decided_microseconds bigint, registry_event integer,
    application_ids text, stream json, moves json,
    OUT next_seal bigint, OUT began_microseconds bigint, OUT blocker text
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- Plans are kept. One that was made while a table was small must still be good when it is large.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    origin CONSTANT timestamptz := '2000-01-01 00:00:00+00';
    decided_at timestamptz := origin + decided_microseconds * interval '1 microsecond';
    latest timestamptz;
    move json;
BEGIN
    began_microseconds := extract(epoch FROM statement_timestamp() - origin) * 1000000;
    PERFORM set_config('lock_timeout', '10s', true), set_config('statement_timeout', '30s', true),
        set_config('idle_in_transaction_session_timeout', '15s', true),
        set_config('application_name', 'scorestream-worker', true),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END;

    PERFORM FROM @schema@.locks
    WHERE name = chain AND @schema@.lock_roles(chain) = ARRAY['worker'] FOR UPDATE;
    -- The gate is nearly always open, and trying it costs a fraction of preparing to wait.
    BEGIN
        LOCK TABLE @schema@.registry_gate IN ROW SHARE MODE NOWAIT;
    EXCEPTION WHEN lock_not_available THEN
        blocker := @schema@.pass_registry_gate();
    END;

    IF NOT coalesce((
        SELECT id = registry_event AND recorded_at < decided_at
        FROM @schema@.model_events ORDER BY id DESC LIMIT 1
    ), false) THEN
        RAISE 'the batch will be decided again: the registry has changed';
    END IF;

    latest := @schema@.recorded_now();
    IF latest > clock_timestamp() + interval '2 ms'
        OR decided_at NOT BETWEEN latest - interval '1 second' AND clock_timestamp() + interval '1 ms'
    THEN
        RAISE 'the batch will be decided again: its time is not the database''s';
    END IF;

    next_seal := nextval('@schema@.seal_ids');
    IF next_seal / @schema@.first_seal_of_partition(1) <> seal / @schema@.first_seal_of_partition(1) THEN
        RAISE 'the batch will be decided again: its partition is closed';
    END IF;

    IF EXISTS (SELECT FROM @schema@.override_records) THEN
        PERFORM FROM json_array_elements_text(application_ids::json) AS sent (id)
        WHERE (SELECT true FROM @schema@.override_records WHERE application_id = sent.id LIMIT 1);
        IF FOUND THEN
            RAISE 'the batch will be decided again: an underwriter has decided one of its applications';
        END IF;
    END IF;

    FOR move IN SELECT json_array_elements(moves) LOOP
        UPDATE @schema@.positions AS own SET next_offset = (move ->> 2)::bigint
        WHERE (consumer_group, topic, topic_id) = (stream ->> 0, stream ->> 1, stream ->> 2)
            AND (partition, next_offset) = ((move ->> 0)::integer, (move ->> 1)::bigint)
            AND NOT EXISTS (
                SELECT FROM @schema@.positions AS other
                WHERE (other.topic, other.topic_id, other.partition) = (own.topic, own.topic_id, own.partition)
                    AND other.next_offset > own.next_offset
            );
        IF NOT FOUND THEN
            RAISE 'the batch will be decided again: it does not start where the log ends';
        END IF;
    END LOOP;
END $$;
