-- Every batch writes its position. An operator who sets one, and leaves the transaction open,
-- would keep that partition waiting.
CREATE FUNCTION limit_idling() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', '5s', true);
    RETURN NULL;
END $$;

CREATE TRIGGER brief BEFORE INSERT OR UPDATE ON positions
    WHEN (NOT has_table_privilege('@schema@.workers'::text, 'INSERT'::text))
    EXECUTE FUNCTION limit_idling();
