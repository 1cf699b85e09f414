-- The roles that may take a named lock. A chain of seals has a lock of the same name.
-- Every batch calls this, and PL/pgSQL keeps its plan where a function in SQL would not.
CREATE FUNCTION lock_roles(lock_name text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN lock_name = 'registry' THEN ARRAY['maker', 'checker', 'operator']
        WHEN lock_name = 'compliance' THEN ARRAY['privacy', 'underwriter']
        WHEN lock_name = 'resumptions' THEN ARRAY['operator', 'worker']
        WHEN lock_name IN ('monitor', 'loan outcomes') THEN ARRAY['worker', 'privacy']
        ELSE ARRAY['worker']
    END;
END $$;
