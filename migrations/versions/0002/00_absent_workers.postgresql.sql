-- A worker of the earlier release cannot record on this schema. One that stops removes its row,
-- and one that was killed is taken for gone after thirty seconds, as in `status`.
DO $$
DECLARE running text := (
    SELECT string_agg(name, ', ' ORDER BY name) FROM workers
    WHERE seen_at BETWEEN clock_timestamp() - interval '30 seconds' AND clock_timestamp()
);
BEGIN
    IF running IS NOT NULL THEN
        RAISE 'nothing was changed, because workers are running (%): stop them and the monitor, and try again. One that was killed counts for 30 seconds more',
            running;
    END IF;
END $$;
