-- Every batch moves a position, so a login that could lock one could hold scoring up. `topics
-- resume` therefore only adds a row here, which locks nothing, and the next worker applies it.
CREATE TABLE position_resets (
    id bigint GENERATED ALWAYS AS IDENTITY,
    consumer_group text NOT NULL,
    topic text NOT NULL,
    topic_id text NOT NULL,
    partition integer NOT NULL,
    from_offset bigint,
    next_offset bigint NOT NULL,
    CONSTRAINT position_resets_pkey PRIMARY KEY (id)
);

CREATE FUNCTION reset_position(
    group_name text, topic_name text, id_of_topic text, partition_number integer, new_offset bigint
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', '5s', true);
    IF EXISTS (
        SELECT FROM @schema@.workers
        WHERE consumer_group = group_name AND partitions::jsonb @> to_jsonb(partition_number)
            AND seen_at > @schema@.recorded_now() - interval '30 seconds'
    ) THEN
        RAISE 'group % could not be moved: stop its workers, wait for their sessions to end, and try again',
            group_name;
    END IF;
    INSERT INTO @schema@.position_resets
        (consumer_group, topic, topic_id, partition, from_offset, next_offset)
    VALUES (group_name, topic_name, id_of_topic, partition_number, (
        SELECT next_offset FROM @schema@.positions
        WHERE (consumer_group, topic, topic_id, partition)
            = (group_name, topic_name, id_of_topic, partition_number)
    ), new_offset);
END $$;
