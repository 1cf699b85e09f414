-- Tallies are now stored compressed. Those that are waiting stay JSON, and are read as such.
CREATE TABLE waiting_tallies AS SELECT * FROM tallies;
DROP TABLE tallies;
CREATE TABLE tallies (
    seal BIGINT NOT NULL,
    model TEXT NOT NULL,
    version INTEGER NOT NULL,
    decided_at DATETIME NOT NULL,
    tally BLOB NOT NULL,
    volume INTEGER,
    approve INTEGER,
    refer INTEGER,
    decline INTEGER,
    counteroffer INTEGER,
    spread INTEGER,
    CONSTRAINT tallies_pkey PRIMARY KEY (seal, model, version)
);
INSERT INTO tallies
SELECT seal, model, version, decided_at, CAST(tally AS BLOB),
    json_extract(tally, '$.volume'),
    json_extract(tally, '$.outcomes[0]'),
    json_extract(tally, '$.outcomes[1]'),
    json_extract(tally, '$.outcomes[2]'), NULL, NULL
FROM waiting_tallies;
DROP TABLE waiting_tallies;

-- What every role may know of the traffic.
CREATE VIEW version_traffic (model, version, last_at, volume, approve, refer, decline, counteroffer) AS
SELECT model, version, last_at,
    json_extract(tally, '$.volume'),
    json_extract(tally, '$.outcomes[0]'),
    json_extract(tally, '$.outcomes[1]'),
    json_extract(tally, '$.outcomes[2]'),
    coalesce(json_extract(tally, '$.outcomes[3]'), 0)
FROM tally_totals
UNION ALL
SELECT model, version, max(decided_at), coalesce(sum(volume), 0), coalesce(sum(approve), 0),
    coalesce(sum(refer), 0), coalesce(sum(decline), 0), coalesce(sum(counteroffer), 0)
FROM tallies
GROUP BY model, version;
