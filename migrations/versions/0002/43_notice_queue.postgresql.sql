CREATE TABLE notice_queue (
    started_on date NOT NULL,
    seal bigint NOT NULL,
    first_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    records integer NOT NULL,
    CONSTRAINT notice_queue_pkey PRIMARY KEY (started_on, seal)
);
