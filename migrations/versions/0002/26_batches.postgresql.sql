-- Lets a batch be recorded with one wait for the database. The worker has decided it on what it remembers, and
-- sends this call ahead of the rows. If anything that it assumed is no longer true, the call
-- fails, nothing is stored, and the worker decides the batch again on what it then reads.
--
-- Times are microseconds since 2000. `stream` is the consumer group, topic and topic id. For each of
-- `partitions`, the batch starts at an offset of `starts`, and the next will at one of `ends`.
CREATE FUNCTION begin_batch(
    chain text, seal bigint, decided_microseconds bigint, registry_event integer,
    application_ids text, stream json, partitions integer[], starts bigint[], ends bigint[],
    OUT next_seal bigint, OUT began_microseconds bigint, OUT blocker text
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- Plans are kept. One that was made while a table was small must still be good when it is large.
-- An index scan also locks positions in the order of their partitions, as every writer does.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    origin CONSTANT timestamptz := '2000-01-01 00:00:00+00';
    per_partition CONSTANT bigint := @schema@.first_seal_of_partition(1);
    decided_at timestamptz := origin + decided_microseconds * interval '1 microsecond';
    latest timestamptz;
    moved integer;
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
    -- The partition that has just been closed takes a batch until its indexes are being built.
    IF next_seal / per_partition <> seal / per_partition THEN
        BEGIN
            EXECUTE format('LOCK @schema@.decisions_%s IN ROW EXCLUSIVE MODE NOWAIT', seal / per_partition);
        EXCEPTION WHEN lock_not_available THEN
            RAISE 'the batch will be decided again: its partition is closed';
        END;
    END IF;

    IF EXISTS (SELECT FROM @schema@.override_records) THEN
        PERFORM FROM json_array_elements_text(application_ids::json) AS sent (id)
        WHERE (SELECT true FROM @schema@.override_records WHERE application_id = sent.id LIMIT 1);
        IF FOUND THEN
            RAISE 'the batch will be decided again: an underwriter has decided one of its applications';
        END IF;
    END IF;

    IF cardinality(partitions) > 0 THEN
        UPDATE @schema@.positions AS own SET next_offset = ends[array_position(partitions, partition)]
        WHERE (consumer_group, topic, topic_id) = (stream ->> 0, stream ->> 1, stream ->> 2)
            AND partition = ANY (partitions) AND next_offset = starts[array_position(partitions, partition)]
            AND NOT EXISTS (
                SELECT FROM @schema@.positions AS other
                WHERE (other.topic, other.topic_id, other.partition) = (own.topic, own.topic_id, own.partition)
                    AND other.consumer_group <> own.consumer_group AND other.next_offset > own.next_offset
            );
        GET DIAGNOSTICS moved = ROW_COUNT;
        IF moved < cardinality(partitions) THEN
            RAISE 'the batch will be decided again: it does not start where the log ends';
        END IF;
    END IF;
END $$;

-- A new decision that is really a repeat runs into its key. A dead letter adds no key, so the batch
-- names the events of its dead letters here: one may have been decided, or erased, before.
CREATE FUNCTION require_new_events(short_keys bigint[], own_seal bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM @schema@.event_keys WHERE short_key = ANY (short_keys) AND seal <> own_seal;
    IF FOUND THEN
        RAISE 'the batch will be decided again: one of its events is already on record';
    END IF;
END $$;
