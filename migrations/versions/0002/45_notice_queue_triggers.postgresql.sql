-- What may be waiting at the upgrade.
INSERT INTO notice_queue
SELECT (started_at AT TIME ZONE 'UTC')::date, seal, min(recorded_at), max(recorded_at), count(*)
FROM clock_starts AS record
WHERE NOT EXISTS (
    SELECT 1 FROM notice_records AS letter
    JOIN sendings ON sendings.application_id = letter.application_id AND sendings.notice = letter.key
    WHERE letter.application_id = record.application_id AND letter.about = record.key
) AND NOT EXISTS (
    SELECT 1 FROM override_records AS person
    WHERE person.application_id = record.application_id AND person.decision = record.key
)
GROUP BY 1, 2;

-- It runs as a batch commits, when all of its rows are there. They lie between the seal's time
-- and the microseconds before it that the summary gives as `spread`.
CREATE FUNCTION queue_clock_starts() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
-- Planning takes longer than all else in a small batch, so one plan is kept as the tables grow.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    spread interval := coalesce((NEW.summary::json ->> 'spread')::bigint, 0) * interval '1 microsecond';
    earliest timestamptz := NEW.sealed_at - spread;
BEGIN
    -- A worker records no override, and a plan that looks for one opens every partition.
    IF @schema@.lock_roles(NEW.chain) = ARRAY['worker'] THEN
        INSERT INTO @schema@.notice_queue
        SELECT (started_at AT TIME ZONE 'UTC')::date, NEW.id, earliest, NEW.sealed_at, count(*)
        FROM @schema@.clock_starts
        WHERE seal = NEW.id AND recorded_at BETWEEN earliest AND NEW.sealed_at AND NOT is_override
        GROUP BY 1;
    ELSE
        INSERT INTO @schema@.notice_queue
        SELECT (started_at AT TIME ZONE 'UTC')::date, NEW.id, earliest, NEW.sealed_at, count(*)
        FROM @schema@.clock_starts
        WHERE seal = NEW.id AND recorded_at BETWEEN earliest AND NEW.sealed_at
        GROUP BY 1;
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER queue_clock_starts AFTER INSERT ON seals DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION queue_clock_starts();
