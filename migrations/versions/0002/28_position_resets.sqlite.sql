-- SQLite has no logins, so its positions are reset in place, and this stays empty.
CREATE TABLE position_resets (
    id INTEGER NOT NULL PRIMARY KEY,
    consumer_group TEXT NOT NULL,
    topic TEXT NOT NULL,
    topic_id TEXT NOT NULL,
    partition INTEGER NOT NULL,
    from_offset BIGINT,
    next_offset BIGINT NOT NULL
);
