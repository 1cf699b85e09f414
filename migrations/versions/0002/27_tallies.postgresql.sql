-- Tallies are now stored compressed. Those that are waiting stay JSON, and are read as such.
ALTER TABLE tallies
    ADD COLUMN volume integer,
    ADD COLUMN approve integer,
    ADD COLUMN refer integer,
    ADD COLUMN decline integer,
    ADD COLUMN counteroffer integer,
    ADD COLUMN spread integer;
ALTER TABLE tallies
    ALTER volume TYPE integer USING (tally::json ->> 'volume')::bigint,
    ALTER approve TYPE integer USING (tally::json #>> '{outcomes,0}')::bigint,
    ALTER refer TYPE integer USING (tally::json #>> '{outcomes,1}')::bigint,
    ALTER decline TYPE integer USING (tally::json #>> '{outcomes,2}')::bigint,
    ALTER tally TYPE bytea USING convert_to(tally, 'UTF8');

-- What every role may know of the traffic.
CREATE VIEW version_traffic (model, version, last_at, volume, approve, refer, decline, counteroffer) AS
SELECT model, version, last_at,
    (tally::json ->> 'volume')::bigint,
    (tally::json #>> '{outcomes,0}')::bigint,
    (tally::json #>> '{outcomes,1}')::bigint,
    (tally::json #>> '{outcomes,2}')::bigint,
    coalesce((tally::json #>> '{outcomes,3}')::bigint, 0)
FROM tally_totals
UNION ALL
SELECT model, version, max(decided_at), coalesce(sum(volume), 0), coalesce(sum(approve), 0),
    coalesce(sum(refer), 0), coalesce(sum(decline), 0), coalesce(sum(counteroffer), 0)
FROM tallies
GROUP BY model, version;

-- Whoever rolls tallies up needs no DELETE, which would let them lock the table against workers.
CREATE FUNCTION take_tallies(seals integer) RETURNS SETOF tallies
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM @schema@.tallies
    WHERE seal = ANY (ARRAY(SELECT seal FROM @schema@.tallies ORDER BY seal LIMIT seals))
    RETURNING *
$$;
