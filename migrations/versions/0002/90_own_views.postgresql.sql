-- The released table of decisions is now their first partition, and whatever was built on it has
-- followed it there. It would go on working, and silently miss every new decision.
DO $$
DECLARE left_behind text := (
    SELECT string_agg(name, ', ' ORDER BY name) FROM (
        SELECT 'view ' || ev_class::regclass
        FROM pg_catalog.pg_depend JOIN pg_catalog.pg_rewrite ON pg_rewrite.oid = objid
        WHERE classid = 'pg_catalog.pg_rewrite'::regclass AND refobjid = 'decisions_0'::regclass
        UNION
        SELECT 'publication ' || pubname
        FROM pg_catalog.pg_publication_rel JOIN pg_catalog.pg_publication ON pg_publication.oid = prpubid
        WHERE prrelid = 'decisions_0'::regclass
    ) AS built (name)
);
BEGIN
    IF left_behind IS NOT NULL THEN
        RAISE 'nothing was changed, because these read the table decisions itself, and would miss every new decision: %. Build a view on audit_log instead. Take the table out of a publication, and add it again after the upgrade',
            left_behind;
    END IF;
END $$;
