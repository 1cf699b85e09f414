-- Everything about the partitions of decisions. Partition n holds the seals from n * 10^10 on, so
-- moving the sequence of seal ids forward is all that it takes to start writing to a new one.

-- The released table becomes partition 0, as it lies. Its guards move to the parent.
ALTER TABLE decisions RENAME TO decisions_0;
DROP TRIGGER only_emptied ON decisions_0;
DROP TRIGGER only_by_order ON decisions_0;
DROP TRIGGER append_only ON decisions_0;
CREATE TRIGGER through_parent BEFORE UPDATE OR DELETE OR TRUNCATE ON decisions_0
    EXECUTE FUNCTION refuse_change();
DO $$
DECLARE grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT granted.grantee::regrole::text
        FROM pg_class, aclexplode(relacl) AS granted
        WHERE oid = 'decisions_0'::regclass AND granted.grantee NOT IN (relowner, 0)
    LOOP
        EXECUTE format('REVOKE ALL ON decisions_0 FROM %s', grantee);
    END LOOP;
END $$;

CREATE TABLE decisions (LIKE decisions_0) PARTITION BY RANGE (seal);
ALTER TABLE decisions ATTACH PARTITION decisions_0 FOR VALUES FROM (MINVALUE) TO (10000000000);

CREATE FUNCTION first_seal_of_partition(number bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS 'SELECT number OPERATOR(pg_catalog.*) 10000000000';

-- Ids seldom repeat, so looking for duplicates to merge would only slow the building down.
CREATE FUNCTION create_decision_indexes(number integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE INDEX decisions_%1$s_application_id_idx ON @schema@.decisions_%1$s (application_id)
            WITH (deduplicate_items = off);
        CREATE INDEX decisions_%1$s_applicant_id_idx ON @schema@.decisions_%1$s (applicant_id)
            WITH (deduplicate_items = off) WHERE applicant_id IS NOT NULL',
        number
    );
END $$;

-- A table that is made apart and then attached holds up neither readers nor writers. ANALYZE would
-- spend most of its time sorting the columns that nothing is looked up by.
CREATE FUNCTION create_decision_partition(number integer, is_indexed boolean, full_bytes bigint)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE TABLE @schema@.decisions_%1$s (LIKE @schema@.decisions, PRIMARY KEY (decided_at, key));
        CREATE TRIGGER through_parent BEFORE UPDATE OR DELETE OR TRUNCATE
            ON @schema@.decisions_%1$s EXECUTE FUNCTION @schema@.refuse_change();
        ALTER TABLE @schema@.decisions ATTACH PARTITION @schema@.decisions_%1$s
            FOR VALUES FROM (%2$s) TO (%3$s);
        ALTER TABLE @schema@.decisions_%1$s ALTER salt SET STATISTICS 0, ALTER reasons SET STATISTICS 0,
            ALTER inputs SET STATISTICS 0, ALTER credit_report SET STATISTICS 0,
            ALTER details SET STATISTICS 0',
        number, @schema@.first_seal_of_partition(number), @schema@.first_seal_of_partition(number + 1)
    );
    IF is_indexed THEN
        PERFORM @schema@.create_decision_indexes(number);
    END IF;
    INSERT INTO @schema@.decision_partitions
    VALUES (number, clock_timestamp(), is_indexed, full_bytes, clock_timestamp(), 0, clock_timestamp());
END $$;

-- Workers call this every few seconds, each time in a transaction of its own. It answers 'again'
-- if it has made a partition, and 'index' if one waits for index_decisions().
--
-- In ordinary traffic a partition has its indexes from the start, and stays open for a month.
-- Under a backlog, of about 10,000 decisions a second or more, it gets them once it is closed,
-- which costs a third as much. It is closed when it is full, or after half a quiet minute.
CREATE FUNCTION tend_decisions() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '200ms'
SET default_statistics_target = 10 AS $$
DECLARE
    newest @schema@.decision_partitions;
    moment timestamptz := clock_timestamp();
    last_seal bigint;
    bytes bigint;
    seconds double precision;
    is_busy boolean;
    one_waits boolean;
    may_defer boolean;
BEGIN
    SELECT * INTO newest FROM @schema@.decision_partitions
    WHERE number = (SELECT max(number) FROM @schema@.decision_partitions) FOR UPDATE SKIP LOCKED;
    IF NOT FOUND OR EXISTS (SELECT FROM @schema@.decision_partitions WHERE number > newest.number) THEN
        RETURN NULL;
    END IF;
    one_waits := EXISTS (
        SELECT FROM @schema@.decision_partitions WHERE NOT is_indexed AND number < newest.number
    );

    -- A sequence does not roll back, so it moves only once the partition has been committed.
    SELECT last_value INTO last_seal FROM @schema@.seal_ids;
    IF last_seal < @schema@.first_seal_of_partition(newest.number) THEN
        PERFORM setval('@schema@.seal_ids', @schema@.first_seal_of_partition(newest.number));
        RETURN CASE WHEN one_waits THEN 'index' END;
    END IF;

    seconds := abs(extract(epoch FROM moment - newest.measured_at));
    IF seconds >= 0.5 THEN
        bytes := pg_relation_size(format('@schema@.decisions_%s', newest.number)::regclass);
        is_busy := (bytes - newest.measured_bytes) / seconds >= 3000000;
        UPDATE @schema@.decision_partitions
        SET measured_at = moment, measured_bytes = bytes,
            busy_at = CASE WHEN is_busy THEN moment ELSE busy_at END
        WHERE number = newest.number;
        -- Without statistics the planner expects an id to have thousands of rows, and may read the
        -- whole log to find them. Autovacuum would give them only after a minute.
        IF is_busy AND newest.measured_bytes = 0 THEN
            EXECUTE format('ANALYZE (SKIP_LOCKED) @schema@.decisions_%s', newest.number);
        END IF;

        -- A look-up scans the partitions that have no indexes, so there are at most two. It also
        -- locks every partition and index, so their number must suit the server's lock table.
        may_defer := is_busy AND NOT one_waits
            AND newest.number < 4 * current_setting('max_locks_per_transaction')::integer;
        IF (CASE WHEN newest.is_indexed
            THEN may_defer OR bytes > 0 AND moment > newest.opened_at + interval '1 month'
                OR last_seal > @schema@.first_seal_of_partition(newest.number + 1) - 1000000000
            ELSE bytes >= newest.full_bytes
                OR NOT is_busy AND abs(extract(epoch FROM moment - newest.busy_at)) > 30
        END) THEN
            PERFORM @schema@.create_decision_partition(newest.number + 1, NOT may_defer, newest.full_bytes);
            RETURN 'again';
        END IF;
    END IF;
    RETURN CASE WHEN one_waits THEN 'index' END;
END $$;

-- Builds the indexes of a partition that has been closed. It takes seconds, in which
-- only an erasure has to wait. A small sample for its statistics spares autovacuum a large one.
CREATE FUNCTION index_decisions() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET max_parallel_maintenance_workers = 0 SET default_statistics_target = 10 AS $$
DECLARE closed integer;
BEGIN
    SELECT number INTO closed FROM @schema@.decision_partitions
    WHERE NOT is_indexed
        AND @schema@.first_seal_of_partition(number + 1) <= (SELECT last_value FROM @schema@.seal_ids)
    ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        PERFORM @schema@.create_decision_indexes(closed);
        EXECUTE format('ANALYZE (SKIP_LOCKED) @schema@.decisions_%s', closed);
        UPDATE @schema@.decision_partitions SET is_indexed = true WHERE number = closed;
    END IF;
END $$;

SELECT create_decision_partition(1, true, 64 * 1024 * 1024);
SELECT setval('seal_ids', first_seal_of_partition(1));
